#pragma once

#include <cstdint>

namespace rdmasio {

/// Traffic so far. A transfer counts when it starts, a receive when it arrives.
///
/// The bytes are the application's own: a `stream` or a `channel` leaves out what its protocol
/// adds, and counts a part as it leaves for the peer or arrives. No type sees the reads and writes
/// that a peer makes. The other fields count work requests, a protocol's own included.
struct counters {
  std::uint64_t sends = 0;
  std::uint64_t receives = 0;
  std::uint64_t writes = 0;
  std::uint64_t reads = 0;
  std::uint64_t atomics = 0;
  std::uint64_t bytes_sent = 0;        ///< By sends and writes.
  std::uint64_t bytes_received = 0;    ///< By receives and reads.
  std::uint64_t send_posts = 0;        ///< Calls to `ibv_post_send`, each with a chain.
  std::uint64_t send_completions = 0;  ///< Completions that the send queue produced.
  std::uint64_t full_queue_waits = 0;  ///< Transfers that found the send queue full.

  counters& operator+=(const counters& other) noexcept;
  friend bool operator==(const counters&, const counters&) = default;
};

/// The totals of one execution context, closed connections included.
struct context_counters {
  counters traffic{};
  std::uint64_t connections = 0;        ///< Handshakes that succeeded.
  std::uint64_t failed_handshakes = 0;  ///< Resolves, connects and accepts that did not.
  std::uint64_t requests_over_limit = 0;
  std::uint64_t device_events = 0;  ///< Asynchronous events, such as a port going down.
  std::uint64_t wakeups = 0;        ///< Times that a completion channel woke the context.
  std::uint64_t spins = 0;          ///< Times that it spun instead of sleeping.
};

}  // namespace rdmasio
