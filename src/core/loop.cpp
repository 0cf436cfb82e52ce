#include "core/loop.hpp"

#include <boost/asio/post.hpp>
#include <rdmasio/detail/saturate.hpp>
#include <utility>

namespace rdmasio::detail {
namespace {

/// Handlers in one turn, before timers and sockets get theirs.
constexpr std::size_t turn_budget = 256;

/// Polls between two readings of the clock.
constexpr int polls_per_spin = 16;

}  // namespace

loop::loop(asio::any_io_executor executor, asio::io_context* context)
    : executor_(std::move(executor)), context_(context) {}

void loop::complete_all(fifo<operation>& waiting, const error_code& outcome) {
  while (!waiting.empty()) {
    operation& op = waiting.pop();
    complete(op, outcome);
  }
}

bool loop::abort_if_in(fifo<operation>& waiting, operation& op) {
  const operation* const wanted = &op;
  waiting.extract_if([wanted](const operation& each) { return &each == wanted; },
                     [this](operation& found) { complete(found, asio::error::operation_aborted); });
  return op.owner == nullptr;
}

void loop::keep_waiting(background_wait& wait) {
  wait.unlink();
  idle_waits_.push_back(wait);
  request_turn();
}

void loop::configure(context_options options) {
  spin_policy_ =
      spin_policy(options.waiting, saturate(options.spin_limit), saturate(options.busy_limit));
  logger_ = std::move(options.logger);
}

context_counters loop::current_totals() const {
  context_counters totals = totals_;
  for (const resident& member : residents_) {
    member.add_traffic_to(totals.traffic);
  }
  return totals;
}

void loop::shut_down() {
  guard held(mutex_);
  shut_down_ = true;
  // Destroying a handler may destroy an I/O object, which aborts further operations.
  while (!residents_.empty() || !ready_.empty()) {
    if (!residents_.empty()) {
      resident& newest = residents_.back();
      residents_.pop_back();
      newest.shut_down();
    } else {
      operation& op = ready_.pop();
      held.unlock();
      op.finish(operation::fate::discard);
      held.lock();
    }
  }
  // Parts that only hold memory stay, for objects that outlive the context.
  std::erase_if(parts_, [](const auto& entry) { return entry.second.needs_context; });
  work_.reset();
  executor_ = nullptr;
}

void loop::fail_to_start(operation& op) noexcept {
  const diagnostics cause = current_failure();
  op.owner->record(cause);
  complete(op, cause.code);
}

void loop::unlock_and_finish_if_immediate() {
  guard held(mutex_, std::adopt_lock);
  operation& op = *std::exchange(starting_, nullptr);
  if (op.owner == nullptr) {
    release_work();
    held.unlock();
    op.finish(operation::fate::invoke_immediately);
  }
}

void loop::begin_work() noexcept {
  if (!shut_down_) {
    work_ = asio::prefer(executor_, asio::execution::outstanding_work_t::tracked);
    if (!idle_waits_.empty()) {
      request_turn();
    }
  }
}

[[gnu::noinline]] void loop::post_turn() {
  if (shut_down_) {
    return;
  }
  const auto turn = [this] {
    guard held(mutex_);
    turn_coming_ = false;
    take_turn(held);
  };
  if (context_ == nullptr) {
    asio::post(executor_, turn);
  } else {
    asio::post(*context_, turn_room_.house(turn));
  }
  turn_coming_ = true;
}

[[gnu::flatten]] void loop::take_turn(guard& held) {
  if (in_turn_) {
    return;  // Another thread is in a handler, and will see what is new.
  }
  in_turn_ = true;
  try {
    serve(held);
  } catch (...) {
    end_turn();
    throw;
  }
  end_turn();
}

void loop::serve(guard& held) {
  spin_policy_.begin_turn();
  poll_all();
  for (std::size_t spent = 0; spent < turn_budget;) {
    if (!ready_.empty()) {
      spent += run_ready(turn_budget - spent);
      continue;
    }
    do_chores();
    if (!ready_.empty()) {
      continue;
    }
    ++spent;
    if (poll_all()) {
      continue;
    }
    const spin_policy::verdict verdict = spin(held);
    if (verdict == spin_policy::verdict::yield ||
        (verdict == spin_policy::verdict::sleep && settle_pollers() && ready_.empty())) {
      return;
    }
  }
}

void loop::end_turn() {
  try {
    do_chores();
    start_background_waits();
  } catch (...) {
    in_turn_ = false;
    request_turn();  // For the rest, if the context is run again.
    throw;
  }
  in_turn_ = false;
  if (!ready_.empty() || !pollers_.empty()) {
    request_turn();
  }
  if (pending_ == 0) {
    work_.reset();
  }
}

std::size_t loop::run_ready(std::size_t budget) {
  std::size_t left = budget;
  try {
    do {
      operation& op = ready_.pop();
      --pending_;  // The turn itself keeps the context running until the handler has returned.
      mutex_.unlock();
      op.finish(operation::fate::invoke);
      mutex_.lock();
    } while (--left != 0 && !ready_.empty());
  } catch (...) {
    mutex_.lock();
    throw;
  }
  return budget - left;
}

void loop::do_chores() {
  while (!chores_.empty()) {
    chore& task = chores_.front();
    chores_.pop_front();
    task.do_chore();
  }
  ++burst_;
}

bool loop::poll_all() {
  bool any = false;
  for (poller& source : pollers_) {
    any |= source.poll();
  }
  if (any) {
    spin_policy_.saw_traffic();
  }
  return any;
}

bool loop::settle_pollers() {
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

spin_policy::verdict loop::spin(guard& held) {
  using verdict = spin_policy::verdict;
  if (pending_ == 0 || pollers_.empty() || !spin_policy_.begin_spin(spin_policy::clock::now)) {
    return verdict::sleep;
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
    const verdict next = spin_policy_.judge(now, polls_per_spin * std::ranges::distance(pollers_),
                                            found || !ready_.empty() || !chores_.empty());
    if (next != verdict::spin) {
      return next;
    }
  }
}

void loop::start_background_waits() {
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
