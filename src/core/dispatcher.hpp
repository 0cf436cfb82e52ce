#pragma once

#include <boost/assert.hpp>
#include <cstddef>
#include <mutex>
#include <optional>
#include <rdmasio/detail/operation.hpp>

#include "core/captured_exception.hpp"
#include "core/context_executor.hpp"
#include "core/descriptor_watch.hpp"
#include "core/driver_count.hpp"
#include "core/fifo.hpp"
#include "core/handler_memory.hpp"
#include "core/light_mutex.hpp"
#include "core/spin_policy.hpp"
#include "core/time_slice.hpp"

namespace rdmasio::detail {

/// Drives an engine from its execution context, and runs the handlers of the operations that the
/// engine completes. Members need the engine's lock unless they say otherwise, and release it
/// around each handler.
///
/// A poll iteration is one Asio handler: it polls, runs handlers until its `time_slice` ends or the
/// context is stopped, runs the deferred tasks, and arms the CQs. Several threads can be in an
/// iteration at once. Only one of them runs serial handlers at a time, while each may run a
/// parallel one; see `delivery`.
class dispatcher {
 public:
  using guard = std::unique_lock<light_mutex>;

  dispatcher(io_engine& engine, context_executor executor);

  /// An operation that is being started takes `hold_work`, and if it `is_parallel`, this too.
  void admit_parallel();

  /// Undoes both, for an operation whose handler does not go through `push`.
  void dismiss(const operation& op) {
    parallel_pending_ -= op.is_parallel ? 1U : 0U;
    release_work();
  }

  /// Queues the handler of an operation that has completed.
  void push(operation& op) {
    ready_.push(op);
    request_iteration();
  }

  /// Keeps `run()` from returning until `release_work`.
  void hold_work() {
    ++pending_;
    if (!work_) [[unlikely]] {
      begin_work();
    }
  }
  void release_work() {
    BOOST_ASSERT(pending_ != 0);
    --pending_;
    request_iteration();
  }

  /// Makes sure that some iteration will look at the engine soon.
  void request_iteration() {
    if (!drivers_.is_attended()) [[unlikely]] {
      post_iteration();
    }
  }

  /// These enclose `io_engine::drive`, which leaves the context only what it cannot do itself.
  void begin_driving();
  void end_driving();

  /// While it is set, any new work or iteration wakes that thread.
  void set_asleep(sleeper who, bool is_asleep) noexcept { drivers_.set_asleep(who, is_asleep); }

  /// Starts an Asio wait for `watch` at the end of an iteration.
  void start_wait_later(descriptor_watch& watch);

  /// The body of that wait's handler. `watch` is null if it has been destroyed, and is only read
  /// under the lock, which this takes.
  void on_wait_ended(descriptor_watch* const& watch, asio::io_context* discounted_from);

  void use_executor(context_executor executor);
  void configure(const context_options& options);

  /// From now on, nothing is posted and no handler is invoked.
  void stop() noexcept;

  /// For an engine that a forked child leaves alone: stops, and no longer keeps `run()` alive.
  /// Needs no lock.
  void abandon() noexcept;

  /// After `stop`: destroys the next queued handler. Returns false if there is none.
  bool discard_one(guard& held);

  /// After `stop`: drops every reference to the execution context.
  void release_context();

  [[nodiscard]] const context_executor& executor() const noexcept { return executor_; }
  [[nodiscard]] bool in_iteration() const noexcept { return iterations_ != 0; }
  [[nodiscard]] unsigned iterations() const noexcept { return iterations_; }
  [[nodiscard]] bool has_handlers() const noexcept {
    return !ready_.empty() || !held_back_.empty();
  }

  /// Whether an iteration leaves waits on the descriptors behind; see `start_waits`.
  [[nodiscard]] bool keeps_waits() const noexcept {
    return executor_.io_context() != nullptr || pending_ != 0;
  }
  [[nodiscard]] bool is_stopped() const noexcept { return is_stopped_; }
  [[nodiscard]] bool may_spin() const noexcept { return spin_policy_.may_spin(); }

 private:
  friend void enter_handler() noexcept;

  void begin_work() noexcept;
  void post_iteration();
  void wake_sleepers() noexcept;
  void wake_each_sleeper() noexcept;
  [[nodiscard]] auto iteration_handler();

  void begin_iteration() noexcept;
  void run_iteration();
  bool serve();
  void end_iteration(bool runs_deferred);
  void leave_iteration();
  fifo<operation>* next_queue(time_slice& slice);
  bool wait_for_work();
  bool poll();
  spin_policy::decision spin();
  void start_waits();

  fifo<operation>* runnable_queue() noexcept;
  void run_serial(fifo<operation>& queue, time_slice& slice, captured_exception captured);
  void run_parallel(captured_exception captured);
  void hand_over();

  io_engine& engine_;
  context_executor executor_;

  fifo<operation> ready_;
  fifo<operation> held_back_;  // Serial ones that a thread passed over to reach a parallel one.
  std::size_t pending_ = 0;    // Operations whose handlers have not begun, and holds of work.
  std::size_t parallel_pending_ = 0;
  std::optional<asio::any_io_executor> work_;

  /// The iterations that will look at the engine soon: one that is posted, those in progress
  /// that have not handed over to other threads, and `io_engine::drive`.
  driver_count drivers_;
  unsigned iterations_ = 0;
  bool is_running_serial_ = false;
  bool is_serial_exclusive_ = false;  // The thread that runs serial handlers is still a driver.
  bool is_dispatching_parallel_ = false;
  bool is_stopped_ = false;

  tagged_list<descriptor_watch, dispatcher> unstarted_waits_;
  std::optional<time_slice> unfinished_slice_;
  handler_memory iteration_memory_;  // Completing an operation posts an iteration, and cannot fail.
  spin_policy spin_policy_;
};

}  // namespace rdmasio::detail
