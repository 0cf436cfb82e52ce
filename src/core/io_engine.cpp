#include "core/io_engine.hpp"

#include <utility>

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

void io_engine::fail_to_start(operation& op) noexcept {
  const diagnostics cause = current_failure();
  op.owner->record(cause);
  complete(op, cause.code);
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

void io_engine::add_watch(descriptor_watch& watch) {
  watches_.push_back(watch);
  dispatcher_.start_wait_later(watch);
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

void io_engine::run_deferred_tasks() {
  while (!deferred_.empty()) {
    deferred_task& task = deferred_.front();
    deferred_.pop_front();
    task.run_deferred();
  }
  ++burst_;
}

void io_engine::cancel_waits() {
  for (descriptor_watch& watch : watches_) {
    watch.cancel_wait();
  }
}

std::int64_t io_engine::poller_count() const noexcept { return std::ranges::distance(pollers_); }

context_counters io_engine::current_totals() const {
  context_counters totals = totals_;
  for (const registered_object& object : objects_) {
    object.add_traffic_to(totals.traffic);
  }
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
}

void io_engine::shut_down() {
  guard held(mutex_);
  dispatcher_.stop();
  // Destroying a handler may destroy an I/O object, which aborts further operations.
  do {
    while (!objects_.empty()) {
      registered_object& newest = objects_.back();
      objects_.pop_back();
      newest.shut_down();
    }
  } while (dispatcher_.discard_one(held));
  // Services that only hold memory stay, for objects that outlive the context.
  std::erase_if(services_, [](const auto& entry) { return entry.second.needs_context; });
  dispatcher_.release_context();
}

}  // namespace rdmasio::detail
