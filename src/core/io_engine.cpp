#include "core/io_engine.hpp"

#include <algorithm>
#include <thread>
#include <utility>

#include "core/active_engines.hpp"
#include "core/background_thread.hpp"
#include "core/blocking_call.hpp"
#include "core/deadline.hpp"
#include "core/log.hpp"

namespace rdmasio::detail {

void io_engine::complete_all(operation_queue<>& waiting, const error_code& outcome) {
  while (!waiting.empty()) {
    complete(waiting.pop(), outcome);
  }
}

bool io_engine::abort_if_in(operation_queue<>& waiting, operation& op) {
  if (waiting.find(op) == nullptr) {
    return false;
  }
  waiting.erase(op);
  complete(op, asio::error::operation_aborted);
  return true;
}

[[gnu::noinline]] void io_engine::admit_special(operation& op) {
  if (op.is_parallel) {
    dispatcher_.admit_parallel();
  }
  if (op.has_immediate_executor) {
    starting_ = &op;
  }
}

[[gnu::noinline]] void io_engine::fail_to_start(operation& op) noexcept {
  diagnostics cause = current_failure();
  op.owner->record(cause);
  op.outcome = cause.code;
  attempt([&] { op.cause = std::make_unique<diagnostics>(std::move(cause)); });
  complete(op);
}

/// Two codes are too common for the cost, and need no explanation.
[[gnu::noinline]] void io_engine::attach_cause(operation& op) noexcept {
  if (op.outcome != asio::error::operation_aborted && op.outcome != asio::error::would_block) {
    attempt([&op] { op.cause = std::make_unique<diagnostics>(op.owner->explain(op.outcome)); });
  }
}

void io_engine::unlock_and_finish_if_immediate() {
  guard held(mutex_, std::adopt_lock);
  operation& op = *std::exchange(starting_, nullptr);
  if (op.owner == nullptr) {
    dispatcher_.dismiss(op);
    held.unlock();
    op.finish(operation::disposition::invoke_immediately);
  }
}

void io_engine::wait_for_release(blocked_thread& thread,
                                 blocking_driver::clock::duration limit) noexcept {
  using clock = blocking_driver::clock;
  if (limit == clock::duration::zero()) {
    drive();
  } else {
    blocking_.wait(
        thread, limit == clock::duration::max() ? clock::time_point::max() : clock::now() + limit);
  }
}

void io_engine::stay_unless_exiting_here() noexcept {
  if (exiting_thread_ != std::this_thread::get_id()) {
    mutex_.unlock();
    for (;;) {
      ::pause();
    }
  }
}

void io_engine::add_watch(descriptor_watch& watch) {
  blocking_.watch(watch.descriptor());
  watches_.push_back(watch);
  dispatcher_.start_wait_later(watch);
}

void io_engine::add_connection() {
  ++connections_;
  if (!is_active_ && !is_shut_down()) {
    add_active_engine(*this);
    is_active_ = true;
    start_background_progress();
  }
}

void io_engine::start_background_progress() noexcept {
  const diagnostics failure = attempt([this] { background_.wake(); });
  if (!failure.code) {
    return;
  }
  log(*this, events::background_progress_failed, failure);
  attempt([this] { retry_background_progress(); });
}

void io_engine::retry_background_progress() {
  struct retry_timer : deadline {};
  service<retry_timer>().set(*this, std::chrono::milliseconds(250), [this] {
    if (has_connections() && attempt([this] { background_.wake(); }).code) {
      retry_background_progress();
    }
  });
}

void io_engine::remove_connection() noexcept {
  BOOST_ASSERT(connections_ != 0);
  if (--connections_ == 0) {
    is_active_ = false;
    remove_active_engine(*this);
    notify_background_thread();
  }
}

bool io_engine::poll() {
  bool any = false;
  for (poller& source : pollers_) {
    any |= source.poll();
  }
  return any;
}

bool io_engine::arm() {
  for (poller& source : pollers_) {
    source.request_wakeup();
  }
  // Arming covers only later completions, not those that arrived since the last poll.
  if (poll()) {
    return false;
  }
  pollers_.clear();
  return true;
}

bool io_engine::run_deferred_tasks() {
  if (!for_context_.empty() && !is_in_background_) [[unlikely]] {
    deferred_.splice(deferred_.end(), for_context_);
  }
  bool any = false;
  for (; !deferred_.empty(); any = true) {
    deferred_task& task = deferred_.front();
    deferred_.pop_front();
    task.run_deferred();
  }
  ++burst_;
  return any;
}

void io_engine::cancel_waits() {
  for (descriptor_watch& watch : watches_) {
    watch.cancel_wait();
  }
}

void io_engine::list_descriptors(std::vector<pollfd>& list) const {
  for (const descriptor_watch& watch : watches_) {
    list.push_back({.fd = watch.descriptor(), .events = POLLIN, .revents = 0});
  }
}

/// Returns whether any is readable.
bool io_engine::poll_descriptors() {
  descriptors_.clear();
  list_descriptors(descriptors_);
  return ::poll(descriptors_.data(), descriptors_.size(), 0) > 0;
}

bool io_engine::has_work() { return has_pollers() || !deferred_.empty() || poll_descriptors(); }

void io_engine::notify_watch(int descriptor) {
  const auto watch = std::ranges::find(watches_, descriptor, &descriptor_watch::descriptor);
  if (watch != watches_.end()) {
    watch->notify();
  }
}

void io_engine::read_descriptors() {
  poll_descriptors();
  for (const pollfd& each : descriptors_) {
    if (each.revents != 0) {
      notify_watch(each.fd);  // Reading an earlier descriptor may have destroyed this one's watch.
    }
  }
}

bool io_engine::drive() noexcept {
  constexpr int max_rounds = 64;  // Bounds the time for which the lock is held.
  bool is_done = false;
  dispatcher_.begin_driving();
  attempt([&] {
    run_in_background([&] {
      read_descriptors();
      for (int round = 0; round < max_rounds && !is_done; ++round) {
        const bool any = poll();
        run_deferred_tasks();
        is_done = !any && arm() && deferred_.empty();
      }
    });
  });
  attempt([this] { dispatcher_.end_driving(); });
  return is_done;
}

/// Helper threads and other threads of the context make progress without waking this one, hence the
/// short limit.
void io_engine::drive_and_wait() noexcept {
  const std::size_t connections = connections_;
  std::vector<pollfd> descriptors;
  const bool may_sleep = drive() && connections_ == connections;
  attempt([&] { list_descriptors(descriptors); });
  mutex_.unlock();
  ::poll(descriptors.data(), descriptors.size(), may_sleep ? 1 : 0);
  mutex_.lock();
}

std::int64_t io_engine::poller_count() const noexcept { return std::ranges::distance(pollers_); }

context_counters io_engine::current_totals() const {
  socket_totals of_sockets;
  sockets_.add_to(of_sockets);
  context_counters totals = totals_;
  totals.traffic = of_sockets.rdma.traffic;
  return totals;
}

void io_engine::use_executor(context_executor executor) {
  if (is_shut_down()) {
    return;
  }
  dispatcher_.use_executor(std::move(executor));
  for (descriptor_watch& watch : watches_) {
    watch.change_executor();
  }
  dispatcher_.request_iteration();  // Starts the waits that an idle engine could not keep before.
}

void io_engine::configure(context_options options) {
  logs_.set_logger(std::move(options.logger));
  const guard held(mutex_);
  dispatcher_.configure(options);
  blocking_.configure(options);
  background_.set_enabled(options.background_progress);
  if (has_connections() && !is_shut_down()) {
    start_background_progress();
    notify_background_thread();
  }
}

void io_engine::shut_down_objects() {
  while (!objects_.empty()) {
    registered_object& newest = objects_.back();
    objects_.pop_back();
    newest.shut_down();
  }
}

bool io_engine::begin_exit() {
  if (!mutex_.try_lock_for(lock_patience)) {
    return false;
  }
  const guard held(mutex_, std::adopt_lock);
  exiting_thread_ = std::this_thread::get_id();
  dispatcher_.stop();
  shut_down_objects();
  return true;
}

bool io_engine::has_other_threads() const noexcept {
  asio::io_context* const context = dispatcher_.executor().io_context();
  const bool runs_here = context != nullptr && context->get_executor().running_in_this_thread();
  return blocking_.has_threads() || dispatcher_.iterations() > (runs_here ? 1U : 0U);
}

void io_engine::take_over() {
  is_active_ = false;
  blocking_.close();
  tagged_list<descriptor_watch> inherited;
  for (auto next = watches_.begin(); next != watches_.end();) {
    if (descriptor_watch& watch = *next++; watch.ends_at_fork()) {
      watch.detach();
      inherited.push_back(watch);
    }
  }
  blocking_call::fail_all(*this, explain_inheritance({}));
  while (!inherited.empty()) {
    descriptor_watch& watch = inherited.front();
    inherited.pop_front();
    attempt([&watch] { watch.notify_fork(); });
  }
  // The connections end now, or the call that has taken the lock could still write to one.
  run_in_background([this] { run_deferred_tasks(); });
}

void io_engine::begin_shutdown() {
  guard held(mutex_);
  dispatcher_.stop();
  remove_active_engine(*this);  // Asio's services shut down without their locks.
  notify_background_thread();
  tagged_list<registered_object> still_open;
  while (!objects_.empty()) {
    registered_object& newest = objects_.back();
    objects_.pop_back();
    newest.begin_shutdown() ? still_open.push_front(newest) : newest.shut_down();
  }
  objects_.swap(still_open);
  while (dispatcher_.discard_one(held)) {
  }
}

void io_engine::finish_shutdown() {
  guard held(mutex_);
  // Destroying a handler may destroy an I/O object, which aborts further operations.
  for (shut_down_objects(); dispatcher_.discard_one(held) || has_connections();
       shut_down_objects()) {
    if (!dispatcher_.has_handlers() && has_connections()) {
      drive_and_wait();
    }
  }
  // Services that only hold memory stay, for objects that outlive the context.
  std::erase_if(services_, [](const auto& entry) { return entry.second.needs_context; });
  dispatcher_.release_context();
  held.unlock();
  logs_.set_logger(nullptr);  // Sinks are user code, and a library thread may be the last owner.
}

}  // namespace rdmasio::detail
