#include "core/io_engine.hpp"

#include <boost/asio/post.hpp>
#include <rdmasio/detail/saturate.hpp>
#include <utility>

namespace rdmasio::detail {
namespace {

/// Handlers in one turn, before timers and sockets get theirs.
constexpr std::size_t handlers_per_iteration = 256;

/// Polls between two readings of the clock.
constexpr int polls_per_spin = 16;

}  // namespace

io_engine::io_engine(asio::any_io_executor executor, asio::io_context* context)
    : executor_(std::move(executor)), context_(context) {}

void io_engine::complete_all(fifo<operation>& waiting, const error_code& outcome) {
  while (!waiting.empty()) {
    operation& op = waiting.pop();
    complete(op, outcome);
  }
}

bool io_engine::abort_if_in(fifo<operation>& waiting, operation& op) {
  const operation* const wanted = &op;
  waiting.extract_if([wanted](const operation& each) { return &each == wanted; },
                     [this](operation& found) { complete(found, asio::error::operation_aborted); });
  return op.owner == nullptr;
}

void io_engine::keep_waiting(background_wait& wait) {
  wait.unlink();
  idle_waits_.push_back(wait);
  request_iteration();
}

void io_engine::configure(context_options options) {
  spin_policy_ =
      spin_policy(options.waiting, saturate(options.spin_limit), saturate(options.busy_limit));
  logger_ = std::move(options.logger);
}

context_counters io_engine::current_totals() const {
  context_counters totals = totals_;
  for (const registered_object& member : objects_) {
    member.add_traffic_to(totals.traffic);
  }
  return totals;
}

void io_engine::shut_down() {
  guard held(mutex_);
  shut_down_ = true;
  // Destroying a handler may destroy an I/O object, which aborts further operations.
  while (!objects_.empty() || !ready_.empty()) {
    if (!objects_.empty()) {
      registered_object& newest = objects_.back();
      objects_.pop_back();
      newest.shut_down();
    } else {
      operation& op = ready_.pop();
      held.unlock();
      op.finish(operation::disposition::discard);
      held.lock();
    }
  }
  // Parts that only hold memory stay, for objects that outlive the context.
  std::erase_if(services_, [](const auto& entry) { return entry.second.needs_context; });
  work_.reset();
  executor_ = nullptr;
}

void io_engine::fail_to_start(operation& op) noexcept {
  const diagnostics cause = current_failure();
  op.owner->record(cause);
  complete(op, cause.code);
}

void io_engine::unlock_and_finish_if_immediate() {
  guard held(mutex_, std::adopt_lock);
  operation& op = *std::exchange(starting_, nullptr);
  if (op.owner == nullptr) {
    release_work();
    held.unlock();
    op.finish(operation::disposition::invoke_immediately);
  }
}

void io_engine::begin_work() noexcept {
  if (!shut_down_) {
    work_ = asio::prefer(executor_, asio::execution::outstanding_work_t::tracked);
    if (!idle_waits_.empty()) {
      request_iteration();
    }
  }
}

[[gnu::noinline]] void io_engine::post_iteration() {
  if (shut_down_) {
    return;
  }
  const auto turn = [this] {
    guard held(mutex_);
    iteration_posted_ = false;
    run_iteration(held);
  };
  if (context_ == nullptr) {
    asio::post(executor_, turn);
  } else {
    asio::post(*context_, iteration_memory_.bind(turn));
  }
  iteration_posted_ = true;
}

[[gnu::flatten]] void io_engine::run_iteration(guard& held) {
  if (in_iteration_) {
    return;  // Another thread is in a handler, and will see what is new.
  }
  in_iteration_ = true;
  try {
    serve(held);
  } catch (...) {
    end_iteration();
    throw;
  }
  end_iteration();
}

void io_engine::serve(guard& held) {
  spin_policy_.begin_iteration();
  poll_all();
  for (std::size_t spent = 0; spent < handlers_per_iteration;) {
    if (!ready_.empty()) {
      spent += run_ready(handlers_per_iteration - spent);
      continue;
    }
    run_deferred_tasks();
    if (!ready_.empty()) {
      continue;
    }
    ++spent;
    if (poll_all()) {
      continue;
    }
    const spin_policy::decision decision = spin(held);
    if (decision == spin_policy::decision::yield ||
        (decision == spin_policy::decision::sleep && settle_pollers() && ready_.empty())) {
      return;
    }
  }
}

void io_engine::end_iteration() {
  try {
    run_deferred_tasks();
    start_background_waits();
  } catch (...) {
    in_iteration_ = false;
    request_iteration();  // For the rest, if the context is run again.
    throw;
  }
  in_iteration_ = false;
  if (!ready_.empty() || !pollers_.empty()) {
    request_iteration();
  }
  if (pending_ == 0) {
    work_.reset();
  }
}

std::size_t io_engine::run_ready(std::size_t budget) {
  std::size_t left = budget;
  try {
    do {
      operation& op = ready_.pop();
      --pending_;  // The turn itself keeps the context running until the handler has returned.
      mutex_.unlock();
      op.finish(operation::disposition::invoke);
      mutex_.lock();
    } while (--left != 0 && !ready_.empty());
  } catch (...) {
    mutex_.lock();
    throw;
  }
  return budget - left;
}

void io_engine::run_deferred_tasks() {
  while (!deferred_.empty()) {
    deferred_task& task = deferred_.front();
    deferred_.pop_front();
    task.run_deferred();
  }
  ++burst_;
}

bool io_engine::poll_all() {
  bool any = false;
  for (poller& source : pollers_) {
    any |= source.poll();
  }
  if (any) {
    spin_policy_.saw_traffic();
  }
  return any;
}

bool io_engine::settle_pollers() {
  for (poller& source : pollers_) {
    source.request_wakeup();
  }
  // A wakeup covers only later completions, so look once more.
  if (poll_all()) {
    return false;
  }
  pollers_.clear();
  return true;
}

spin_policy::decision io_engine::spin(guard& held) {
  using decision = spin_policy::decision;
  if (pending_ == 0 || pollers_.empty() || !spin_policy_.begin_spin(spin_policy::clock::now)) {
    return decision::sleep;
  }
  ++totals_.spins;
  for (;;) {
    bool found = false;
    for (int i = 0; i < polls_per_spin && !found; ++i) {
      found = poll_all();
    }
    held.unlock();  // Lets other threads start operations.
    const auto now = spin_policy::clock::now();
    held.lock();
    const decision next = spin_policy_.judge(now, polls_per_spin * std::ranges::distance(pollers_),
                                             found || !ready_.empty() || !deferred_.empty());
    if (next != decision::spin) {
      return next;
    }
  }
}

void io_engine::start_background_waits() {
  if (context_ == nullptr && pending_ == 0) {
    // Only an io_context can discount a wait; elsewhere it would keep the context running.
    for (background_wait& wait : running_waits_) {
      wait.cancel_wait();
    }
    return;
  }
  while (!idle_waits_.empty()) {
    background_wait& wait = idle_waits_.front();
    wait.start_wait();
    idle_waits_.pop_front();
    running_waits_.push_back(wait);
    if (context_ != nullptr) {
      context_->get_executor().on_work_finished();
    }
  }
}

}  // namespace rdmasio::detail
