#pragma once

#include <compare>
#include <cstdint>

namespace rdmasio {

/// Receive buffers that many connections share, so that memory follows traffic rather than the
/// number of peers. Name it in their options: all that give equal values on one context and domain
/// share one queue. The first of them creates the SRQ and its buffers, and the last destroys it.
/// Without `capabilities().shared_receive_queues`, a `channel` has buffers of its own and a
/// `connection` is `not_supported`.
struct shared_receive_queue {
  std::uint32_t buffers = 256;

  /// The largest message of a `connection`. For a `channel`, the most that `eager_limit` can be.
  std::uint32_t buffer_size = 8192;

  /// The most buffers that the device holds. On iWARP each `channel` adds three to `buffers`, and
  /// anywhere a peer that stops in the middle of a message adds one.
  std::uint32_t depth = 4096;

  friend auto operator<=>(const shared_receive_queue&, const shared_receive_queue&) = default;
};

}  // namespace rdmasio
