#include "service/connection_pool_core.hpp"

#include <boost/asio/post.hpp>
#include <boost/assert.hpp>
#include <rdmasio/detail/saturate.hpp>

#include "service/failure_report.hpp"

namespace rdmasio::detail {
namespace {

bool says_full(const rejection& refusal) {
  const std::string_view reason(static_cast<const char*>(refusal.data().data()),
                                refusal.data().size());
  return reason.substr(0, reason.find('\0')) == server_is_full;
}

bool is_permanent(const error_code& cause) {
  return cause == error::private_data_too_long || cause == error::invalid_option ||
         cause == error::exceeds_device_limit || cause == error::protocol_error;
}

}  // namespace

connection_pool_core::connection_pool_core(const asio::any_io_executor& executor,
                                           const address_list& servers,
                                           const connection_pool_limits& limits,
                                           socket_maker make_socket)
    : executor_(executor),
      step_("check out a connection to " + servers.to_string()),
      limits_(limits),
      make_socket_(std::move(make_socket)),
      backoff_(servers, limits, std::random_device()()),
      waiters_(executor),
      timer_(executor) {}

bool connection_pool_core::checkout(operation& op, loan& result) {
  const std::scoped_lock lock(mutex_);
  if (is_closed_) {
    return false;
  }
  waiters_.join(op, result, in(limits_.checkout_timeout));
  advance();
  return true;
}

void connection_pool_core::take_back(std::shared_ptr<pooled> returned) {
  const std::scoped_lock lock(mutex_);
  BOOST_ASSERT(counters_.leased != 0);
  --counters_.leased;
  returned->idle_since = posting_timer::clock::now();
  if (is_closed_) {
    returned->close();
  } else if (!close_if_dead(*returned, returned->idle_since)) {
    idle_.push_back(std::move(returned));
  }
  advance();
}

void connection_pool_core::note_discard() {
  {
    const std::scoped_lock lock(mutex_);
    BOOST_ASSERT(counters_.leased != 0);
    --counters_.leased;
    ++counters_.discarded;
  }
  // Posted, because the lease may be destroyed as part of destroying its context.
  asio::post(executor_, if_alive(weak_from_this(), &connection_pool_core::maintain));
}

void connection_pool_core::close() {
  const std::scoped_lock lock(mutex_);
  is_closed_ = true;
  waiters_.finish_all(asio::error::operation_aborted);
  for (const auto& each : std::exchange(idle_, {})) {
    each->close();
  }
  for (const auto& [number, cancel] : std::exchange(dials_, {})) {
    asio::post(executor_, cancel);
  }
}

void connection_pool_core::maintain() {
  const std::scoped_lock lock(mutex_);
  advance();
}

void connection_pool_core::advance() {
  if (is_closed_) {
    return;
  }
  const time_point now = posting_timer::clock::now();
  hand_out(now);
  if (now >= next_sweep_) {
    sweep(now);
  }
  start_connects(now);
  const time_point next_expiry = fail_due_checkouts(now);
  timer_.expire_by(std::min({next_expiry, backoff_.next_change(now),
                             idle_.empty() ? time_point::max() : next_sweep_}),
                   if_alive(weak_from_this(), &connection_pool_core::maintain));
}

void connection_pool_core::hand_out(time_point now) {
  const auto fill = [&](loan& result) {
    std::shared_ptr<pooled> newest = std::move(idle_.back());
    idle_.pop_back();
    if (close_if_dead(*newest, now)) {
      return false;
    }
    newest->was_leased = true;
    backoff_.was_useful(newest->server);
    ++counters_.leased;
    result.pool_ = weak_from_this();
    result.held_ = std::move(newest);
    return true;
  };
  while (!idle_.empty() && waiters_.serve_first(fill)) {
  }
}

void connection_pool_core::sweep(time_point now) {
  next_sweep_ = now + saturate(limits_.check_interval);
  std::erase_if(idle_, [&](const auto& each) { return close_if_dead(*each, now); });
  while (!idle_.empty() && idle_.size() + counters_.leased > limits_.min_size &&
         now - idle_.front()->idle_since >= saturate(limits_.idle_timeout)) {
    idle_.front()->close();
    idle_.pop_front();
  }
}

bool connection_pool_core::close_if_dead(pooled& each, time_point now) {
  if (each.is_connected()) {
    return false;
  }
  ++counters_.found_dead;
  if (!each.was_leased) {
    backoff_.failed(each.server, now);
    connect_failure_ = {.code = asio::error::connection_reset,
                        .step = "keep a connection to " + each.server.to_string(),
                        .detail = "it ended before its first use"};
    note(connect_failure_);
  }
  each.close();
  return true;
}

void connection_pool_core::start_connects(time_point now) {
  const std::size_t open = idle_.size() + counters_.leased;
  const std::size_t wanted = std::clamp(open + waiters_.size(), limits_.min_size, limits_.max_size);
  while (open + dials_.size() < wanted) {
    last_dial_ = std::max(last_dial_ + 1, 1U);
    const address_list servers = backoff_.claim(now, last_dial_);
    if (servers.empty()) {
      return;
    }
    if (diagnostics failure = attempt([&] { dial(last_dial_, servers); }); failure.code) {
      backoff_.release(last_dial_);
      for (const address_list::entry& each : servers) {
        backoff_.failed(each, now);
      }
      connect_failure_ = failure;
      note(std::move(failure));
    }
  }
}

void connection_pool_core::dial(unsigned number, address_list servers) {
  const std::shared_ptr<pooled> made = make_socket_();
  dial_plan plan{std::move(servers), limits_.connect_timeout, true};
  plan.on_failure = if_alive(weak_from_this(), &connection_pool_core::on_failure);
  plan.on_done =
      std::bind_front(if_alive(weak_from_this(), &connection_pool_core::on_dialled), number, made);
  const auto job = std::make_shared<dialler>(executor_, made, std::move(plan));
  job->start();
  dials_.emplace(number, if_alive(job->weak_from_this(), &dialler::cancel));
}

void connection_pool_core::on_failure(const dial_failure& failure) {
  const std::scoped_lock lock(mutex_);
  ++counters_.failed_connects;
  const time_point now = posting_timer::clock::now();
  // Also from a server of another protocol, whose data may say what it is.
  if (failure.is_by_application() || failure.refusal.refused_by() == refuser::application) {
    last_refusal_ = failure.refusal;
  }
  if (failure.is_by_application()) {
    says_full(failure.refusal) ? backoff_.was_full(failure.entry, now)
                               : backoff_.suspend(failure.entry, now, error::rejected);
  } else if (is_permanent(failure.cause.code)) {
    backoff_.suspend(failure.entry, now, failure.cause.code);
  } else {
    backoff_.failed(failure.entry, now);
  }
  connect_failure_ = failure.cause;
  note(failure.cause);
}

void connection_pool_core::on_dialled(unsigned number, std::shared_ptr<pooled> made,
                                      const address_list::entry* server) {
  const std::scoped_lock lock(mutex_);
  dials_.erase(number);
  backoff_.release(number);
  if (server != nullptr && !is_closed_) {
    ++counters_.connects;
    connect_failure_ = {};
    backoff_.connected(*server);
    made->server = *server;
    made->idle_since = posting_timer::clock::now();
    idle_.push_back(std::move(made));
  }
  advance();
}

/// Fails the checkouts that have timed out, or all of them if no server can be tried. Returns the
/// next checkout deadline.
connection_pool_core::time_point connection_pool_core::fail_due_checkouts(time_point now) {
  if (counters_.leased == 0 && dials_.empty() && waiters_.size() != 0) {
    if (const error_code cause = backoff_.all_suspended_by(now)) {
      last_failure_ = {.code = cause, .step = step_, .detail = checkout_failure_detail()};
      waiters_.fail_all(last_failure_);
    }
  }
  if (waiters_.next_expiry() <= now) {
    last_failure_ = {
        .code = asio::error::timed_out, .step = step_, .detail = checkout_failure_detail()};
    waiters_.fail_expired(now, last_failure_);
  }
  return waiters_.next_expiry();
}

std::string connection_pool_core::checkout_failure_detail() const {
  if (counters_.leased >= limits_.max_size) {
    return fmt::format("all {} connections are leased; raise max_size, or give leases back sooner",
                       limits_.max_size);
  }
  return connect_failure_.code ? connect_failure_.message() : "no connect has finished yet";
}

void connection_pool_core::note(diagnostics failure) {
  warn(executor_, failure);
  last_failure_ = std::move(failure);
}

connection_pool_counters connection_pool_core::counters() const {
  const std::scoped_lock lock(mutex_);
  connection_pool_counters now = counters_;
  now.idle = idle_.size();
  now.connecting = dials_.size();
  now.waiting = waiters_.size();
  return now;
}

diagnostics connection_pool_core::last_failure() const {
  const std::scoped_lock lock(mutex_);
  return last_failure_;
}

rejection connection_pool_core::last_refusal() const {
  const std::scoped_lock lock(mutex_);
  return last_refusal_;
}

}  // namespace rdmasio::detail
