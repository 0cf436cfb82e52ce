#include "service/connection_pool_core.hpp"

#include <boost/asio/post.hpp>
#include <boost/assert.hpp>
#include <rdmasio/detail/saturate.hpp>

#include "service/failure_report.hpp"

namespace rdmasio::detail {
namespace {

connection_pool_limits checked(const connection_pool_limits& limits) {
  const auto require = [](bool holds, std::string_view rule) {
    if (!holds) {
      fail(error::invalid_option, "check the limits on connecting", {}, std::string(rule));
    }
  };
  require(limits.max_size != 0, "max_size must be at least 1");
  require(limits.min_size <= limits.max_size, "min_size must not be above max_size");
  require(limits.checkout_timeout.count() >= 0, "checkout_timeout must not be negative");
  require(limits.idle_timeout.count() >= 0, "idle_timeout must not be negative");
  require(limits.connect_timeout.count() > 0, "connect_timeout must be above zero");
  require(limits.first_backoff.count() > 0, "first_backoff must be above zero");
  require(limits.first_backoff <= limits.longest_backoff,
          "first_backoff must not be above longest_backoff");
  require(limits.refusal_pause.count() > 0, "refusal_pause must be above zero");
  require(limits.check_interval.count() > 0, "check_interval must be above zero");
  return limits;
}

bool says_full(const rejection& refusal) {
  const std::string_view reason(static_cast<const char*>(refusal.data().data()),
                                refusal.data().size());
  return reason.substr(0, reason.find('\0')) == server_is_full;
}

bool is_permanent(const error_code& cause) {
  return cause == error::private_data_too_long || cause == error::invalid_option ||
         cause == error::exceeds_device_limit || cause == error::protocol_error ||
         cause == error::malformed_address;
}

/// A connection that lasts this long was not accepted only to be dropped.
constexpr std::chrono::seconds proving_time{1};

constexpr std::chrono::milliseconds shortage_pause{10};
constexpr int head_starts_per_timeout = 6;

}  // namespace

connection_pool_core::connection_pool_core(const asio::any_io_executor& executor,
                                           const address_list& servers,
                                           const connection_pool_limits& limits,
                                           socket_maker make_socket, failure_sink on_failure)
    : executor_(executor),
      step_("check out a connection to " + servers.to_string()),
      limits_(checked(limits)),
      make_socket_(std::move(make_socket)),
      on_failure_(std::move(on_failure)),
      account_(executor),
      backoff_(servers, limits, std::random_device()()),
      waiters_(executor),
      dials_(saturate(limits.connect_timeout) / head_starts_per_timeout),
      timer_(executor) {
  waiters_.on_cancellation([this] { was_checkout_cancelled_ = true; });
}

std::unique_lock<std::mutex> connection_pool_core::enter() {
  std::unique_lock lock(mutex_);
  if (was_checkout_cancelled_.exchange(false)) {
    attempt([this] {
      last_failure_ = {asio::error::operation_aborted, step_, {}, checkout_failure_detail()};
    });
  }
  return lock;
}

bool connection_pool_core::checkout(operation& op, loan& result) {
  const auto lock = enter();
  if (is_closed_) {
    return false;
  }
  waiters_.join(op, result, in(limits_.checkout_timeout));
  advance();
  return true;
}

void connection_pool_core::take_back(std::shared_ptr<pooled> returned) {
  const auto lock = enter();
  BOOST_ASSERT(counters_.leased != 0);
  --counters_.leased;
  returned->idle_since = posting_timer::clock::now();
  // If memory is short, the connection is destroyed instead.
  attempt([&] {
    if (is_closed_) {
      returned->close();
    } else if (!close_if_unfit(*returned, returned->idle_since)) {
      returned->forget_borrower();
      idle_.push_back(std::move(returned));
    }
  });
  advance();
}

void connection_pool_core::discard(pooled& doomed) noexcept {
  {
    const auto lock = enter();
    attempt([&] {
      if (!doomed.is_judged) {
        judge(doomed, doomed.condition(), posting_timer::clock::now());
      }
    });
    attempt([&] { doomed.abort(); });
    BOOST_ASSERT(counters_.leased != 0);
    --counters_.leased;
    ++counters_.discarded;
  }
  // Posted, because the lease may be destroyed as part of destroying its context.
  const auto post = [this] {
    asio::post(executor_, if_alive(weak_from_this(), &connection_pool_core::maintain));
  };
  if (attempt(post).code) {
    maintain();
  }
}

void connection_pool_core::close() {
  const auto lock = enter();
  is_closed_ = true;
  waiters_.finish_all(asio::error::operation_aborted);
  for (const auto& each : std::exchange(idle_, {})) {
    each->close();
  }
  for (const auto& cancel : dials_.take_all()) {
    asio::post(executor_, cancel);
  }
}

void connection_pool_core::maintain() {
  const auto lock = enter();
  advance();
}

/// When memory is short the checkouts go on waiting, unless nothing could wake them.
void connection_pool_core::advance() noexcept {
  if (is_closed_) {
    return;
  }
  if (diagnostics shortage = attempt([this] { advance_or_throw(); }); shortage.code) {
    if (attempt([this] { wake_by(in(shortage_pause)); }).code) {
      attempt([&] { waiters_.fail_all(shortage); });
    }
    note(std::move(shortage));
  }
}

void connection_pool_core::advance_or_throw() {
  const time_point now = posting_timer::clock::now();
  hand_out(now);
  if (now >= next_sweep_) {
    sweep(now);
  }
  const time_point next_overtaking =
      waiters_.size() != 0 ? dials_.overtake(now, backoff_) : time_point::max();
  start_connects(now);
  const time_point next_expiry = fail_due_checkouts(now);
  wake_by(std::min({next_expiry, next_overtaking, backoff_.next_change(now),
                    idle_.empty() ? time_point::max() : next_sweep_}));
}

void connection_pool_core::wake_by(time_point when) {
  timer_.expire_by(when, if_alive(weak_from_this(), &connection_pool_core::maintain));
}

void connection_pool_core::hand_out(time_point now) {
  const auto fill = [&](loan& result) {
    std::shared_ptr<pooled> newest = std::move(idle_.back());
    idle_.pop_back();
    if (close_if_unfit(*newest, now)) {
      return false;
    }
    newest->was_leased = true;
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
  // One at a time, so that a failure leaves no gaps.
  for (auto each = idle_.begin(); each != idle_.end();) {
    each = close_if_unfit(**each, now) ? idle_.erase(each) : std::next(each);
  }
  while (!idle_.empty() && idle_.size() + counters_.leased > limits_.min_size &&
         now - idle_.front()->idle_since >= saturate(limits_.idle_timeout)) {
    idle_.front()->close();
    idle_.pop_front();
  }
}

/// A server may greet, so only what arrives after a lease is stray.
bool connection_pool_core::close_if_unfit(pooled& each, time_point now) {
  const socket_condition state = each.condition();
  judge(each, state, now);
  if (!state.is_over && !state.is_half_closed && !(state.has_unread && each.was_leased)) {
    return false;
  }
  ++counters_.found_dead;
  each.close();
  return true;
}

/// Counts a connection for or against its server, once it is clear whether the server has kept it.
void connection_pool_core::judge(pooled& each, const socket_condition& state, time_point now) {
  const bool ended_unused = !each.was_leased && (state.is_over || state.is_half_closed);
  if (each.is_judged) {
    return;
  }
  if (ended_unused || state.was_dropped) {
    each.is_judged = true;
    backoff_.was_dropped(each.server, now);
    if (each.was_leased) {
      // One bad request can cause this, and must not move the pool to TCP.
      backoff_.was_full(each.server, now);
    }
    connect_failure_ = {
        .code = asio::error::connection_reset,
        .step = "keep a connection to " + each.server.to_string(),
        .detail = std::string(ended_unused ? "it ended before its first use" : dropped_by_server)};
    note(connect_failure_, &each.server);
  } else if (each.was_leased && (!state.is_unanswered || now - each.connected_at >= proving_time)) {
    each.is_judged = true;
    backoff_.was_useful(each.server);
  }
}

void connection_pool_core::start_connects(time_point now) {
  const std::size_t open = idle_.size() + counters_.leased;
  const std::size_t wanted = std::clamp(open + waiters_.size(), limits_.min_size, limits_.max_size);
  while (open + dials_.in_front() < wanted) {
    last_dial_ = std::max(last_dial_ + 1, 1U);
    bool is_started = false;
    const scope_exit unless_started([&] {
      if (!is_started) {
        backoff_.release(last_dial_);
        dials_.remove(last_dial_);
      }
    });
    const address_list servers = backoff_.claim(now, last_dial_);
    if (servers.empty()) {
      return;
    }
    diagnostics failure = attempt([&] { dial(last_dial_, servers); });
    is_started = !failure.code;
    if (failure.code) {
      for (const address_list::entry& each : servers) {
        backoff_.failed(each, now);
      }
      connect_failure_ = failure;
      count_failure(counters_.failures, failure.code);
      note(std::move(failure));
    }
  }
}

void connection_pool_core::dial(unsigned number, address_list servers) {
  const std::shared_ptr<pooled> made = make_socket_();
  made->is_on_probation = std::ranges::any_of(
      servers, [this](const auto& each) { return backoff_.drops_connections(each); });
  dial_plan plan{std::move(servers), limits_.connect_timeout, true};
  plan.before_step = [weak = weak_from_this(), number](const dial_step& step) {
    const auto self = weak.lock();
    return self ? self->before_step(number, step) : step_verdict::stop;
  };
  plan.on_failure =
      std::bind_front(if_alive(weak_from_this(), &connection_pool_core::on_failure), number);
  plan.on_slow_login =
      std::bind_front(if_alive(weak_from_this(), &connection_pool_core::on_slow_login), number);
  plan.login_time = dials_.head_start() / 2;
  plan.on_done =
      std::bind_front(if_alive(weak_from_this(), &connection_pool_core::on_dialled), number, made);
  const auto job = std::make_shared<dialler>(executor_, made, std::move(plan));
  dials_.add(number, if_alive(job->weak_from_this(), &dialler::cancel));
  job->start();
}

step_verdict connection_pool_core::before_step(unsigned number, const dial_step& step) {
  const auto lock = enter();
  const step_verdict verdict = dials_.begin_step(number, step, posting_timer::clock::now());
  advance();
  return verdict;
}

void connection_pool_core::on_slow_login(unsigned number) {
  const auto lock = enter();
  dials_.note_answer(number);
}

void connection_pool_core::on_failure(unsigned number, const dial_failure& failure) {
  const auto lock = enter();
  ++counters_.failed_connects;
  const time_point now = posting_timer::clock::now();
  dials_.note_failure(number, now);
  // Also from a server of another protocol, whose data may say what it is.
  if (failure.is_by_application() || failure.refusal.refused_by() == refuser::application) {
    last_refusal_ = failure.refusal;
  }
  if (failure.is_by_application()) {
    says_full(failure.refusal) ? backoff_.was_full(failure.entry, now)
                               : backoff_.suspend(failure.entry, now, error::rejected);
  } else if (failure.has_more_addresses) {
    // An entry fails with its last address.
  } else if (is_permanent(failure.cause.code)) {
    backoff_.suspend(failure.entry, now, failure.cause.code);
  } else if (failure.cause.code == asio::error::connection_reset) {
    backoff_.was_dropped(failure.entry, now);
  } else {
    backoff_.failed(failure.entry, now);
  }
  connect_failure_ = failure.cause;
  count_failure(counters_.failures, failure.cause.code);
  if (failure.has_timed_out) {
    failure.report_to(account_.engine());
  }
  note(failure.cause, &failure.entry);
}

void connection_pool_core::on_dialled(unsigned number, std::shared_ptr<pooled> made,
                                      const address_list::entry* server) {
  const auto lock = enter();
  if (server != nullptr) {
    dials_.note_success(number);
  }
  dials_.remove(number);
  backoff_.release(number);
  if (server != nullptr && !is_closed_) {
    ++counters_.connects;
    attempt([&] { made->count_in(account_); });
    connect_failure_ = {};
    backoff_.connected(*server);
    made->server = *server;
    made->connected_at = made->idle_since = posting_timer::clock::now();
    // A connect and the one that has overtaken it may both succeed.
    idle_.size() + counters_.leased < limits_.max_size ? idle_.push_back(std::move(made))
                                                       : made->close();
  }
  advance();
}

/// Fails the checkouts that have timed out, or all of them if no server can be tried. Returns the
/// next checkout deadline.
connection_pool_core::time_point connection_pool_core::fail_due_checkouts(time_point now) {
  if (counters_.leased == 0 && dials_.size() == 0 && waiters_.size() != 0) {
    if (const error_code cause = backoff_.all_suspended_by(now)) {
      last_failure_ = {.code = cause, .step = step_, .detail = checkout_failure_detail()};
      note_failed_checkouts(waiters_.fail_all(last_failure_));
    }
  }
  if (waiters_.next_expiry() <= now) {
    last_failure_ = {
        .code = asio::error::timed_out, .step = step_, .detail = checkout_failure_detail()};
    note_failed_checkouts(waiters_.fail_expired(now, last_failure_));
  }
  return waiters_.next_expiry();
}

std::string connection_pool_core::checkout_failure_detail() const {
  if (counters_.leased >= limits_.max_size) {
    return fmt::format("all {} connections are leased; raise max_size, or give leases back sooner",
                       limits_.max_size);
  }
  std::string detail = dials_.awaited();
  if (!detail.empty()) {
    detail.insert(0, "it was waiting for ");
  }
  if (connect_failure_.code) {
    detail += (detail.empty() ? "" : "; ") + connect_failure_.message();
  }
  return detail.empty() ? "no connect has finished yet" : detail;
}

void connection_pool_core::note_failed_checkouts(std::size_t failed) {
  if (failed != 0) {
    count_failure(counters_.failures, last_failure_.code, failed);
    lock_and_log(account_.engine(), events::checkout_failed, field("count", failed), last_failure_);
  }
}

void connection_pool_core::note(diagnostics failure, const address_list::entry* server) {
  attempt([&] {
    lock_and_log(account_.engine(), events::connect_failed,
                 field("peer", server != nullptr ? server->to_string() : ""), failure);
  });
  if (on_failure_) {
    attempt([&] { on_failure_(failure); });
  }
  last_failure_ = std::move(failure);
}

connection_pool_counters connection_pool_core::counters() const {
  const std::scoped_lock lock(mutex_);
  connection_pool_counters now = counters_;
  now.idle = idle_.size();
  now.connecting = dials_.size();
  now.waiting = waiters_.size();
  socket_totals sockets;
  account_.add_to(sockets);
  now.rdma = sockets.rdma;
  now.tcp = sockets.tcp;
  add_failures(now.failures, sockets.failures);
  return now;
}

diagnostics connection_pool_core::last_failure() {
  const auto lock = enter();
  return last_failure_;
}

rejection connection_pool_core::last_refusal() const {
  const std::scoped_lock lock(mutex_);
  return last_refusal_;
}

}  // namespace rdmasio::detail
