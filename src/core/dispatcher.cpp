#include "core/dispatcher.hpp"

#include <rdmasio/detail/delivery.hpp>
#include <utility>

#include "core/io_engine.hpp"
#include "core/scope_exit.hpp"
#include "core/spin.hpp"

namespace rdmasio::detail {
namespace {

/// Set while this thread passes a parallel handler to its executor, until that handler begins.
thread_local constinit dispatcher* dispatching_here = nullptr;

/// The slice that the next iteration goes on with, when this one must let the context stop.
std::optional<time_slice> to_continue(time_slice slice, const context_executor& executor) {
  if (executor.io_context() == nullptr && !slice.has_expired()) {
    return slice;
  }
  return std::nullopt;
}

}  // namespace

dispatcher::dispatcher(io_engine& engine, context_executor executor)
    : engine_(engine), executor_(std::move(executor)) {}

void dispatcher::use_executor(context_executor executor) {
  executor_ = std::move(executor);
  if (work_) {
    work_ = asio::prefer(executor_.get(), asio::execution::outstanding_work_t::tracked);
  }
}

void dispatcher::configure(const context_options& options) { spin_policy_ = spin_policy(options); }

void dispatcher::stop() noexcept {
  is_stopped_ = true;
  // At the exit of the process, another thread may be running handlers back to back.
  if (std::exchange(is_serial_exclusive_, false)) {
    drivers_.remove();
  }
}

/// The work ends in a handler, because ending it outside one would stop the context.
void dispatcher::abandon() noexcept {
  is_stopped_ = true;
  if (work_) {
    attempt(
        [this] { asio::post(executor_.get(), [work = std::exchange(work_, std::nullopt)] {}); });
  }
}

bool dispatcher::discard_one(guard& held) {
  BOOST_ASSERT(is_stopped_);
  ready_.prepend(held_back_);
  if (ready_.empty()) {
    return false;
  }
  operation& op = ready_.pop();
  held.unlock();
  op.finish(operation::disposition::discard);
  held.lock();
  return true;
}

void dispatcher::release_context() {
  BOOST_ASSERT(is_stopped_);
  work_.reset();
  executor_ = {};
}

// ---- Getting an iteration to run ----

void dispatcher::admit_parallel() {
  ++parallel_pending_;
  if (std::exchange(is_serial_exclusive_, false)) {
    hand_over();  // The serial handler that is running must not delay this operation.
  }
}

void dispatcher::begin_work() noexcept {
  if (!is_stopped_) {
    work_ = asio::prefer(executor_.get(), asio::execution::outstanding_work_t::tracked);
    if (!unstarted_waits_.empty()) {
      request_iteration();
    }
  }
}

auto dispatcher::iteration_handler() {
  return [this] {
    if (engine_.is_abandoned()) [[unlikely]] {
      return;
    }
    const guard held = engine_.lock();
    drivers_.remove();
    begin_iteration();
    run_iteration();
  };
}

[[gnu::noinline]] void dispatcher::post_iteration() {
  wake_sleepers();
  if (drivers_.is_zero() && !is_stopped_) {
    executor_.post(iteration_memory_, iteration_handler());
    drivers_.add();
  }
}

/// The context may never get to what is posted, or may block in a handler.
inline void dispatcher::wake_sleepers() noexcept {
  if (drivers_.has_sleeper()) [[unlikely]] {
    wake_each_sleeper();
  }
}

[[gnu::noinline]] void dispatcher::wake_each_sleeper() noexcept {
  if (drivers_.set_asleep(sleeper::background_thread, false) && engine_.has_connections()) {
    attempt([this] { engine_.background().wake(); });
  }
  if (drivers_.set_asleep(sleeper::blocked_thread, false)) {
    engine_.blocking().wake_poller();
  }
}

void dispatcher::begin_driving() {
  wake_sleepers();
  drivers_.add();
}

/// Only an iteration may release the work: that stops a context, even one that is yet to be run.
void dispatcher::end_driving() {
  drivers_.remove();
  if (has_handlers() || engine_.has_deferred_tasks() || engine_.has_pollers() ||
      (pending_ == 0 && work_) || (keeps_waits() && !unstarted_waits_.empty())) {
    request_iteration();
  }
}

void dispatcher::start_wait_later(descriptor_watch& watch) {
  unstarted_waits_.push_back(watch);
  request_iteration();
}

void dispatcher::on_wait_ended(descriptor_watch* const& watch, asio::io_context* discounted_from) {
  if (discounted_from != nullptr) {
    discounted_from->get_executor().on_work_started();  // Asio is about to count it as finished.
  }
  if (engine_.is_abandoned()) [[unlikely]] {
    return;
  }
  const guard held = engine_.lock();
  begin_iteration();
  if (watch != nullptr) {
    try {
      unstarted_waits_.push_back(*watch);
      watch->notify();
    } catch (...) {
      leave_iteration();
      request_iteration();
      throw;
    }
  }
  run_iteration();
}

// ---- One iteration ----

inline void dispatcher::begin_iteration() noexcept {
  ++iterations_;
  drivers_.add();
  engine_.background().note_iteration();
  wake_sleepers();
}

inline void dispatcher::leave_iteration() {
  BOOST_ASSERT(iterations_ != 0);
  --iterations_;
  drivers_.remove();
}

void dispatcher::run_iteration() {
  bool runs_deferred = true;
  try {
    runs_deferred = serve();
  } catch (...) {
    end_iteration(true);
    throw;
  }
  end_iteration(runs_deferred);
}

/// Returns false if the next iteration goes on with the same time slice, so that the deferred tasks
/// can wait for it.
[[gnu::noinline, gnu::flatten]] bool dispatcher::serve() {
  time_slice slice = std::exchange(unfinished_slice_, std::nullopt).value_or(time_slice());
  const captured_exception captured;
  spin_policy_.begin_iteration();
  poll();
  for (bool has_run_handler = false;;) {
    fifo<operation>* const queue = next_queue(slice);
    if (queue == nullptr) {
      return true;
    }
    // Unless the context is an `io_context`, each handler takes an iteration of its own.
    if (executor_.may_be_stopped().is_set() && has_run_handler) [[unlikely]] {
      unfinished_slice_ = to_continue(slice, executor_);
      return !unfinished_slice_;
    }
    if (is_stopped_ || !slice.try_step()) [[unlikely]] {
      return true;
    }
    has_run_handler = true;
    queue->front().is_parallel ? run_parallel(captured) : run_serial(*queue, slice, captured);
  }
}

/// Runs the deferred tasks, polls and spins until a handler can run, and returns its queue. Returns
/// null if the iteration is over.
inline fifo<operation>* dispatcher::next_queue(time_slice& slice) {
  fifo<operation>* queue = runnable_queue();
  while (queue == nullptr) {
    if (engine_.run_deferred_tasks()) {
      if (fifo<operation>* const filled = runnable_queue()) {
        return filled;
      }
    }
    // Arming polls once more, so completions that leave nothing to do need no further round.
    const bool has_found_work = poll() && (has_handlers() || engine_.has_deferred_tasks());
    if (!has_found_work && !wait_for_work()) {
      return nullptr;
    }
    queue = runnable_queue();
    if (queue == nullptr && !slice.try_poll()) {
      return nullptr;
    }
  }
  return queue;
}

/// Spins, or arms the engine for a sleep. Returns true if either finds more work.
[[gnu::noinline, gnu::flatten]] bool dispatcher::wait_for_work() {
  const spin_policy::decision next = spin();
  return next == spin_policy::decision::work ||
         (next == spin_policy::decision::sleep && !engine_.arm());
}

void dispatcher::end_iteration(bool runs_deferred) {
  try {
    if (runs_deferred) {
      engine_.run_deferred_tasks();
    }
    start_waits();
  } catch (...) {
    leave_iteration();
    request_iteration();  // For the remaining tasks, if the context is run again.
    throw;
  }
  leave_iteration();
  if (drivers_.is_zero() && !is_stopped_ &&
      (runnable_queue() != nullptr || engine_.has_pollers() || engine_.has_deferred_tasks())) {
    // Unlike `post`, this wakes no other thread for work that this one is about to be free for.
    executor_.defer(iteration_memory_, iteration_handler());
    drivers_.add();
  }
  if (pending_ == 0) {
    work_.reset();
  }
}

bool dispatcher::poll() {
  const bool any = engine_.poll();
  if (any) {
    spin_policy_.saw_traffic();
  }
  return any;
}

spin_policy::decision dispatcher::spin() {
  if (pending_ == 0 || iterations_ != 1) {
    return spin_policy::decision::sleep;
  }
  return detail::spin(
      engine_, spin_policy_, [this] { return poll(); },
      [this] { return runnable_queue() != nullptr || engine_.has_deferred_tasks(); });
}

/// These waits must not keep `run()` alive. On an `io_context`, each is discounted from the work,
/// which is safe only inside a handler. Elsewhere they run only while there is other work.
[[gnu::noinline, gnu::flatten]] void dispatcher::start_waits() {
  asio::io_context* const context = executor_.io_context();
  if (!keeps_waits()) {
    engine_.cancel_waits();
    return;
  }
  while (!unstarted_waits_.empty()) {
    unstarted_waits_.front().start_wait(context);
    unstarted_waits_.pop_front();
    if (context != nullptr) {
      context->get_executor().on_work_finished();
    }
  }
}

// ---- Running handlers ----

/// The queue whose first handler this thread may run now, or null.
inline fifo<operation>* dispatcher::runnable_queue() noexcept {
  if (!has_handlers()) {
    return nullptr;
  }
  if (!is_running_serial_) [[likely]] {
    if (!held_back_.empty()) [[unlikely]] {
      return &held_back_;
    }
  } else if (parallel_pending_ == 0) {
    return nullptr;
  } else {
    while (!ready_.empty() && !ready_.front().is_parallel) {
      held_back_.push(ready_.pop());
    }
  }
  // One thread at a time dispatches parallel handlers, so that a strand gets them in order.
  return ready_.empty() || (is_dispatching_parallel_ && ready_.front().is_parallel) ? nullptr
                                                                                    : &ready_;
}

/// Stops being a driver, and posts an iteration for another thread if that leaves none.
[[gnu::noinline]] void dispatcher::hand_over() {
  drivers_.remove();
  request_iteration();
}

/// While no parallel operation is pending, other threads have nothing to run. This one then stays
/// the driver, and runs handlers back to back.
inline void dispatcher::run_serial(fifo<operation>& queue, time_slice& slice,
                                   captured_exception captured) {
  BOOST_ASSERT(!is_running_serial_);
  light_mutex& mutex = engine_.mutex();
  is_running_serial_ = true;
  is_serial_exclusive_ = parallel_pending_ == 0;
  const stop_flag stop = executor_.may_be_stopped();
  const scope_exit resume([this] {
    is_running_serial_ = false;
    if (!std::exchange(is_serial_exclusive_, false)) {
      drivers_.add();
    }
  });
  if (!is_serial_exclusive_) {
    hand_over();
  }
  try {
    do {
      operation& op = queue.pop();
      BOOST_ASSERT(!op.is_parallel && pending_ != 0);
      --pending_;  // The iteration keeps the context running until the handler has returned.
      mutex.unlock();
      op.finish(operation::disposition::invoke);
      captured.rethrow();
      mutex.lock();
    } while (!queue.empty() && is_serial_exclusive_ && !stop.is_set() && slice.try_step());
  } catch (...) {
    mutex.lock();
    throw;
  }
}

/// An idle strand runs the handler right here, with no change of thread. `enter_handler` then lets
/// other threads go on with the next.
[[gnu::noinline]] void dispatcher::run_parallel(captured_exception captured) {
  BOOST_ASSERT(!is_dispatching_parallel_ && parallel_pending_ != 0 && pending_ != 0);
  operation& op = ready_.pop();
  --parallel_pending_;
  --pending_;
  is_dispatching_parallel_ = true;
  dispatching_here = this;
  engine_.mutex().unlock();
  const scope_exit resume([this] {
    engine_.mutex().lock();
    if (std::exchange(dispatching_here, nullptr) != nullptr) {
      is_dispatching_parallel_ = false;
    } else {
      drivers_.add();
    }
  });
  op.finish(operation::disposition::invoke);
  captured.rethrow();
}

void enter_handler() noexcept {
  if (dispatcher* const self = std::exchange(dispatching_here, nullptr)) {
    const auto held = self->engine_.lock();
    self->is_dispatching_parallel_ = false;
    // If posting fails, this thread goes on with the work when the handler has returned.
    attempt([self] { self->hand_over(); });
  }
}

}  // namespace rdmasio::detail
