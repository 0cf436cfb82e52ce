#pragma once

#include <cstdint>
#include <rdmasio/memory_slice.hpp>

struct ibv_mr;

namespace rdmasio {

class protection_domain;

/// What peers may do to a region. Flags combine with `|`.
enum class remote_access : std::uint8_t { none = 0, read = 1, write = 2, atomic = 4 };

constexpr remote_access operator|(remote_access a, remote_access b) noexcept {
  return static_cast<remote_access>(static_cast<unsigned>(a) | static_cast<unsigned>(b));
}
constexpr remote_access operator&(remote_access a, remote_access b) noexcept {
  return static_cast<remote_access>(static_cast<unsigned>(a) & static_cast<unsigned>(b));
}

/// Shared ownership of registered memory, made by a `protection_domain`. It stays registered until
/// its last copy, slice and posted transfer have gone. Safe to use from any thread.
class memory_region {
 public:
  /// No memory.
  memory_region() = default;

  [[nodiscard]] std::byte* data() const noexcept { return whole_.data(); }
  [[nodiscard]] std::size_t size() const noexcept { return whole_.size(); }
  [[nodiscard]] boost::asio::mutable_buffer buffer() const noexcept { return whole_.buffer(); }

  /// Throws `out_of_range`.
  [[nodiscard]] memory_slice slice(std::size_t offset, std::size_t length) const {
    return whole_.slice(offset, length);
  }
  operator const memory_slice&() const noexcept { return whole_; }

  /// See `memory_slice::remote`.
  [[nodiscard]] remote_buffer remote() const { return whole_.remote(); }

  [[nodiscard]] protection_domain domain() const;

  /// Null for no memory, and once the device is removed.
  [[nodiscard]] ibv_mr* native_handle() const;

 private:
  friend detail::internals;
  explicit memory_region(memory_slice whole) noexcept : whole_(std::move(whole)) {}

  memory_slice whole_;
};

}  // namespace rdmasio
