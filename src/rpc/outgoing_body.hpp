#pragma once

#include <boost/container/small_vector.hpp>
#include <rdmasio/detail/body_view.hpp>

#include "verbs/region_state.hpp"

namespace rdmasio::detail::calls {

using piece_list = boost::container::small_vector<asio::const_buffer, 4>;

/// Throws unless the processor can reach `slice`.
inline void require_host_memory(const memory_slice& slice, std::string_view step) {
  if (!is_host_memory(slice)) {
    fail(error::not_supported, step, {},
         "a call's bytes may have to be copied, and device memory, such as a dma-buf, cannot be");
  }
}

/// The application's memory of a request or a reply that this side sends.
class outgoing_body {
 public:
  void assign(const body_view& from, std::string_view step) {
    clear();
    for (const memory_slice& each : from.slices) {
      require_host_memory(each, step);
      if (each.size() != 0) {
        slices_.push_back(each);
        add(each.buffer());
      }
    }
    for (const asio::const_buffer& each : from.buffers) {
      add(each);
    }
  }

  void clear() noexcept {
    pieces_.clear();
    slices_.clear();
    left_ = next_ = 0;
  }

  [[nodiscard]] std::size_t left() const noexcept { return left_; }

  /// Empty unless it is registered.
  [[nodiscard]] std::span<const memory_slice> slices() const noexcept {
    return {slices_.data(), slices_.size()};
  }

  /// Appends the next `count` bytes to `taken`.
  void take(std::size_t count, piece_list& taken) {
    left_ -= count;
    while (count != 0) {
      asio::const_buffer& rest = pieces_[next_];
      const std::size_t size = std::min(count, rest.size());
      taken.emplace_back(rest.data(), size);
      rest += size;
      count -= size;
      next_ += rest.size() == 0 ? 1U : 0U;
    }
  }

 private:
  void add(asio::const_buffer piece) {
    pieces_.push_back(piece);
    left_ += piece.size();
  }

  boost::container::small_vector<asio::const_buffer, 2> pieces_;
  boost::container::small_vector<memory_slice, 1> slices_;
  std::size_t left_ = 0;
  std::size_t next_ = 0;
};

}  // namespace rdmasio::detail::calls
