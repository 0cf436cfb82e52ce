// Maps and pins pages.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "core/deferred_release.hpp"
#include "verbs/device_state.hpp"
#include "verbs/pinning_errors.hpp"

namespace rdmasio::detail {

enum class page_kind : std::uint8_t { normal, huge, inaccessible };

/// Throws `not_supported` if the kernel has no huge pages.
std::size_t page_size(page_kind kind);

/// `size`, rounded up to whole pages. If that would overflow, `size` itself, which is too large to
/// map.
std::size_t in_whole_pages(std::size_t size, page_kind kind);

/// New, zeroed pages for `size` bytes.
std::shared_ptr<void> map_pages(std::size_t size, page_kind kind, const device_state& device);

/// Calls `create`, which pins memory and returns null with `errno` set if it cannot. `ENOMEM` may
/// be due to memory that helper threads have yet to release, so in that case this waits for them
/// and tries once more.
template <class Create>
auto pin(const device_state& device, Create create) {
  auto* created = create();
  if (created == nullptr && errno == ENOMEM && device.traits().commands_sleep) {
    finish_releases();
    created = create();
  }
  return created;
}

/// Whether `code` says that locked or ordinary memory has run out.
bool is_shortage(const error_code& code) noexcept;

}  // namespace rdmasio::detail
