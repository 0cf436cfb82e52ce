#pragma once

#include <boost/container/small_vector.hpp>
#include <boost/container/static_vector.hpp>

#include <optional>

#include "channel/channel_wire.hpp"
#include "verbs/window_state.hpp"

namespace rdmasio::detail {

using offer_windows = boost::container::static_vector<window_state::pointer, most_offer_ranges>;

/// A send that could not be finished at once.
struct outgoing_message : queue_hook, wait_hook {
  struct source {
    explicit source(asio::const_buffer unregistered) : bytes(unregistered) {}
    explicit source(const memory_slice& slice) : bytes(slice.buffer()), region(slice) {}

    asio::const_buffer bytes;  ///< Those that are not sent yet.
    memory_slice region;
  };

  enum class stage : std::uint8_t {
    unsent,
    begun,  ///< Its record is unfinished.
    offered,
    answered,  ///< Its windows are still open.
    pulled,
  };

  /// Copies the next `count` bytes to `place`.
  void copy_out(std::byte* place, std::size_t count) noexcept {
    while (count != 0) {
      const std::size_t copied = asio::buffer_copy(asio::buffer(place, count), current().bytes);
      skip(copied);
      place += copied;
      count -= copied;
    }
  }

  /// The next `count` bytes, if they are in one registered slice; otherwise nothing.
  [[nodiscard]] memory_slice next_slice(std::size_t count) const {
    const source& from = current();
    return from.region.size() != 0 && from.bytes.size() >= count
               ? from.region.slice(from.region.size() - from.bytes.size(), count)
               : memory_slice();
  }

  /// `count` is at most what is left of one source.
  void skip(std::size_t count) noexcept {
    left -= count;
    sources[next_source].bytes += count;
    next_source += current().bytes.size() == 0 ? 1U : 0U;
  }

  [[nodiscard]] const source& current() const noexcept { return sources[next_source]; }

  operation_for<std::size_t>* op = nullptr;
  boost::container::small_vector<source, 2> sources;  ///< None is empty.
  offer_windows windows;

  std::size_t size = 0;
  std::size_t left = 0;
  std::size_t next_source = 0;
  /// It waits for `channel_link::ordered_posted` to reach this.
  std::uint64_t after_transfers = 0;
  std::uint64_t zero_copy_end = 0;  ///< The mark until which the device uses the caller's memory.

  /// Set for the notice of a batch, whose operation yields a count of pieces in place of the size.
  std::optional<std::size_t> batch_size;
  std::size_t pieces_done = 0;  ///< Before `zero_copy_end`.

  std::uint32_t offer = 0;
  frame_kind answer = frame_kind::taken;
  stage now = stage::unsent;
  bool may_offer = false;
  bool is_cancelled = false;
  bool is_copied = false;  ///< Its source is the library's own, which any thread may read.
};

}  // namespace rdmasio::detail
