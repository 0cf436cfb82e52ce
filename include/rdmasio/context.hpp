#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <rdmasio/counters.hpp>
#include <rdmasio/executor_argument.hpp>

namespace spdlog {
class logger;
}

namespace rdmasio {

/// How a context waits for completions. In every mode its timers and sockets still run.
enum class wait_mode : std::uint8_t {
  event,     ///< Sleep at once.
  adaptive,  ///< Spin for up to `spin_limit`, but only while spinning has been paying off.
  busy,      ///< Spin until there has been no traffic for `busy_limit`.
};

/// Settings shared by every rdmasio object on one execution context.
struct context_options {
  wait_mode waiting = wait_mode::adaptive;

  /// It stretches on a machine where a poll takes more than 40 ns, such as an emulated one.
  std::chrono::microseconds spin_limit{200};

  std::chrono::microseconds busy_limit{100'000};

  /// Gets connection events and failures, never single transfers. Its sinks run where the
  /// context's handlers do, one at a time, and may call rdmasio.
  std::shared_ptr<spdlog::logger> logger{};

  /// While this context does not run, or its handlers block, one thread of the library does what
  /// the kernel does for TCP: it sends what was written, answers keepalives and finishes closes. It
  /// runs no handler, and touches no buffer of a pending operation. Without it, a context that
  /// stands still for half of a peer's keepalive timeout can lose that connection.
  bool background_progress = true;
};

/// Applies `options` to the executor's context. May be called at any time, from any thread.
void configure(const executor_argument& executor, context_options options);

/// The totals of the executor's context. For the `get_executor()` of a `server` with threads of its
/// own, those of all its threads. May be called from any thread.
context_counters counters_of(const executor_argument& executor);

}  // namespace rdmasio
