#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <rdmasio/error.hpp>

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
  std::uint64_t credit_waits = 0;      ///< Times that sending stopped until the peer had room.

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

/// The connections of a server, a pool or the process, over one transport.
struct connection_totals {
  std::size_t open = 0;
  std::uint64_t established = 0;

  /// Closed connections included. Over TCP only `bytes_sent` and `bytes_received` are counted.
  counters traffic{};

  /// The sums of the open streams' and channels' windows, in bytes. They are zero for TCP.
  std::size_t send_windows = 0;
  std::size_t receive_windows = 0;
};

/// How often each error has happened. `error_name` gives a label for a code. Once there are 64
/// codes, any other is counted as `error_code()`.
using failure_counts = std::map<error_code, std::uint64_t>;

/// The totals of every execution context that the process has had.
struct process_counters {
  connection_totals rdma{};
  connection_totals tcp{};  ///< Those of `any_stream` and of calls.

  /// Handshakes that failed, and connections that were lost.
  failure_counts failures{};

  /// The bytes that the library has registered. An adapter's queues also count against the limit.
  std::size_t locked_memory = 0;

  /// `RLIMIT_MEMLOCK`. Empty if there is none, or if the process is exempt.
  std::optional<std::uint64_t> locked_memory_limit{};
};

/// May be called from any thread.
[[nodiscard]] process_counters counters_of_process();

}  // namespace rdmasio
