#pragma once

#include <cstdint>
#include <rdmasio/memory_slice.hpp>
#include <variant>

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

struct memory_options {
  remote_access access = remote_access::none;

  /// The device fetches pages as it needs them, so none is locked. Needs
  /// `capabilities::on_demand_paging`.
  bool on_demand = false;

  /// Lets the device reorder its writes, so that only a completion says that data is there. A
  /// device that cannot do so ignores this.
  bool relaxed_ordering = false;

  /// For new memory: whole huge pages, from those reserved by the sysctl `vm.nr_hugepages`.
  bool huge_pages = false;

  /// For your own memory: the CPU cannot reach it, as with a GPU pointer that a peer-memory module
  /// registers. The library then treats it as it does a `dma_buf`, and never copies it.
  bool device_memory = false;
};

/// A range of another device's memory, such as a GPU's, exported as a dma-buf. The descriptor is
/// needed only until registering has finished.
struct dma_buf {
  int fd = -1;
  std::uint64_t offset = 0;
  std::size_t size = 0;
};

/// What can be registered. Constant memory is read-only: it can be sent, and read by peers.
class user_memory {
 public:
  user_memory(boost::asio::mutable_buffer memory) noexcept : state_(memory) {}
  user_memory(boost::asio::const_buffer memory) noexcept : state_(memory) {}
  user_memory(void* data, std::size_t size) noexcept
      : state_(boost::asio::mutable_buffer(data, size)) {}
  /// The CPU cannot reach the bytes: touching the region's `data()` is a segmentation fault.
  user_memory(dma_buf memory) noexcept : state_(memory) {}

 private:
  friend detail::internals;

  std::variant<boost::asio::mutable_buffer, boost::asio::const_buffer, dma_buf> state_;
};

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
