#pragma once

#include <atomic>
#include <boost/asio/buffer.hpp>
#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <cstddef>
#include <cstdint>
#include <rdmasio/remote_buffer.hpp>
#include <utility>

namespace rdmasio {

namespace detail {

class domain_state;
struct internals;

/// The part of a registration that slices and the data path read.
struct registration {
  registration() = default;
  registration(const registration&) = delete;
  registration& operator=(const registration&) = delete;
  virtual ~registration() = default;

  friend void intrusive_ptr_add_ref(const registration* self) noexcept {
    self->references.fetch_add(1, std::memory_order_relaxed);
  }
  friend void intrusive_ptr_release(const registration* self) noexcept {
    if (self->references.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      destroy(self);
    }
  }
  static void destroy(const registration* self) noexcept;

  /// Called when the last reference is dropped, on any thread and perhaps under an engine's lock.
  virtual void retire() const noexcept = 0;
  /// The whole region: this object, unless it represents a part of a region.
  [[nodiscard]] virtual const registration& whole() const noexcept = 0;

  mutable std::atomic<std::size_t> references = 0;
  const domain_state* domain = nullptr;
  std::uint32_t local_key = 0;
  std::uint32_t remote_key = 0;
  bool is_host_memory = true;  ///< The CPU can reach it.
  bool is_writable = true;
  bool is_borrowed = false;  ///< The application owns the memory, so a reference does not keep it.
};

[[noreturn]] void throw_out_of_range(std::uint64_t offset, std::uint64_t length,
                                     std::uint64_t size);

}  // namespace detail

/// A range of registered memory. It keeps its region alive, and is cheap to copy.
class memory_slice {
 public:
  memory_slice() = default;
  memory_slice(const memory_slice&) = default;
  memory_slice& operator=(const memory_slice&) = default;
  memory_slice(memory_slice&& other) noexcept
      : region_(std::move(other.region_)),
        data_(other.data_),
        size_(std::exchange(other.size_, 0)) {}
  memory_slice& operator=(memory_slice&& other) noexcept {
    region_ = std::move(other.region_);
    data_ = other.data_;
    size_ = std::exchange(other.size_, 0);
    return *this;
  }
  ~memory_slice() = default;

  [[nodiscard]] std::byte* data() const noexcept { return data_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  /// The same bytes, for Asio's buffer functions.
  [[nodiscard]] boost::asio::mutable_buffer buffer() const noexcept { return {data_, size_}; }

  /// Throws `out_of_range`.
  [[nodiscard]] memory_slice slice(std::size_t offset, std::size_t length) const {
    if (offset > size_ || length > size_ - offset) {
      detail::throw_out_of_range(offset, length, size_);
    }
    return {region_, data_ + offset, length};
  }

  /// What a peer needs to reach these bytes. Its key opens the whole region, not only this slice.
  /// Throws `remote_access_denied` if the region was registered without remote access.
  [[nodiscard]] remote_buffer remote() const;

 private:
  friend detail::internals;
  memory_slice(boost::intrusive_ptr<const detail::registration> region, std::byte* data,
               std::size_t size) noexcept
      : region_(std::move(region)), data_(data), size_(size) {}

  boost::intrusive_ptr<const detail::registration> region_;
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace rdmasio
