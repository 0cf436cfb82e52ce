#pragma once

#include "raw/handles.hpp"

#include <infiniband/verbs.h>
#include <unistd.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace rdmasio::bench::raw {

// What a peer needs to reach registered memory. Both ends have the same byte order.
struct remote_memory {
  std::uint64_t address = 0;
  std::uint32_t key = 0;
  std::uint32_t size = 0;
};

// Zeroed, and aligned to a page: the soft devices copy page by page.
class registered_memory {
 public:
  registered_memory(ibv_pd* domain, std::size_t size, unsigned access)
      : storage_(size + page_size()),
        bytes_(aligned_part(storage_, size)),
        region_(require_object(ibv_reg_mr(domain, bytes_.data(), size, access), "ibv_reg_mr")) {}

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }

  [[nodiscard]] ibv_sge element(std::size_t offset, std::uint32_t size) const {
    return {.addr = address() + offset, .length = size, .lkey = region_->lkey};
  }

  [[nodiscard]] remote_memory for_peer() const {
    return {.address = address(),
            .key = region_->rkey,
            .size = static_cast<std::uint32_t>(bytes_.size())};
  }

 private:
  static std::size_t page_size() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

  static std::span<std::byte> aligned_part(std::span<std::byte> storage, std::size_t size) {
    void* start = storage.data();
    std::size_t space = storage.size();
    return {static_cast<std::byte*>(std::align(page_size(), size, start, space)), size};
  }

  [[nodiscard]] std::uint64_t address() const {
    return std::bit_cast<std::uintptr_t>(bytes_.data());
  }

  std::vector<std::byte> storage_;
  std::span<std::byte> bytes_;
  handle<ibv_mr, ibv_dereg_mr> region_;
};

}  // namespace rdmasio::bench::raw
