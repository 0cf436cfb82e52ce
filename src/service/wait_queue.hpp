#pragma once

#include <boost/assert.hpp>
#include <chrono>
#include <functional>
#include <memory>
#include <utility>

#include "core/core.hpp"

namespace rdmasio::detail {

struct no_result {};

/// A FIFO of operations that wait for a `Result`, which is produced outside the engine's lock. They
/// support every cancellation type. Each member takes the engine's lock, so the owner must take its
/// own lock first, and must not call two members concurrently.
template <class Result>
class wait_queue {
 public:
  using time_point = std::chrono::steady_clock::time_point;

  explicit wait_queue(const asio::any_io_executor& executor) {
    make_core<queue_core>(core_, executor);
  }

  /// `notice` runs under the engine's lock, so it can only post.
  void on_cancellation(std::function<void()> notice) {
    self().locked([&] { self().notice = std::move(notice); });
  }

  /// `result` must stay valid while `op` waits. `expiry` must not be earlier than that of the
  /// previous call.
  void join(operation& op, Result& result, time_point expiry = time_point::max()) {
    self().start(op, [&] {
      self().waiters.push(*new waiter{{}, &op, &result, expiry});
      ++self().count;
    });
  }

  /// Calls `fill(result)` for the oldest operation, outside the lock, and completes the operation
  /// if `fill` returns true. Returns false if the queue is empty. If `fill` throws, the operation
  /// goes on waiting.
  template <class Fill>
  bool serve_first(Fill&& fill) {
    queue_core& state = self();
    auto held = state.engine().lock();
    if (state.waiters.empty()) {
      return false;
    }
    Result& result = *state.waiters.front().result;
    state.is_serving = true;
    held.unlock();
    bool is_filled = false;
    const scope_exit finish([&] {
      held.lock();
      state.finish_serving(is_filled);
    });
    is_filled = std::forward<Fill>(fill)(result);
    return true;
  }

  void finish_all(const error_code& outcome) {
    self().locked([&] { self().finish_all(outcome); });
  }

  /// These two return how many waits they have failed.
  std::size_t fail_all(const diagnostics& cause) { return fail_expired(time_point::max(), cause); }

  std::size_t fail_expired(time_point now, const diagnostics& cause) {
    queue_core& state = self();
    const auto held = state.engine().lock();
    attempt([&] { state.record(cause); });
    std::size_t failed = 0;
    for (; !state.waiters.empty() && state.waiters.front().expiry <= now; ++failed) {
      state.finish_first(cause.code);
    }
    return failed;
  }

  [[nodiscard]] time_point next_expiry() const {
    const queue_core& state = self();
    const auto held = state.engine().lock();
    return state.waiters.empty() ? time_point::max() : state.waiters.front().expiry;
  }

  [[nodiscard]] std::size_t size() const {
    return self().locked([this] { return self().count; });
  }

 private:
  struct waiter : wait_hook {
    operation* op;
    Result* result;
    time_point expiry;
  };

  struct queue_core final : core {
    using core::core;

    void cancel(operation& op, asio::cancellation_type /*type*/) override {
      waiter* const found = waiters.find(op);
      BOOST_ASSERT(found != nullptr);
      if (is_serving && found == &waiters.front()) {
        was_cancelled_meanwhile = true;
        return;
      }
      finish_cancelled(*found);
    }

    void finish_cancelled(waiter& entry) {
      finish(entry, asio::error::operation_aborted);
      if (notice) {
        attempt(notice);
      }
    }

    void finish_serving(bool is_filled) noexcept {
      is_serving = false;
      const bool was_cancelled = std::exchange(was_cancelled_meanwhile, false);
      attempt([&] {
        if (is_filled) {
          finish_first({});
        } else if (was_cancelled) {
          finish_cancelled(waiters.front());
        }
      });
    }

    void close() override { finish_all(asio::error::operation_aborted); }

    void finish(waiter& entry, const error_code& outcome) {
      const std::unique_ptr<waiter> done(&entry);
      waiters.erase(entry);
      --count;
      engine().complete(*entry.op, outcome);
    }

    void finish_first(const error_code& outcome) { finish(waiters.front(), outcome); }

    void finish_all(const error_code& outcome) {
      while (!waiters.empty()) {
        finish_first(outcome);
      }
    }

    operation_queue<waiter> waiters;  // Owns its entries.
    std::size_t count = 0;
    std::function<void()> notice;
    bool is_serving = false;
    bool was_cancelled_meanwhile = false;
  };

  [[nodiscard]] queue_core& self() const noexcept { return static_cast<queue_core&>(*core_); }

  core_pointer core_;
};

}  // namespace rdmasio::detail
