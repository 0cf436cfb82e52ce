#include "service/tcp_ending.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <climits>
#include <rdmasio/detail/saturate.hpp>
#include <utility>

#include "core/counted_core.hpp"
#include "core/log.hpp"
#include "service/tcp_state.hpp"

namespace rdmasio::detail {
namespace {

constexpr std::chrono::milliseconds shortest_polling_pause{1};
constexpr std::chrono::milliseconds longest_polling_pause{50};

void set_linger(int descriptor, bool resets) {
  const linger value{.l_onoff = resets ? 1 : 0, .l_linger = 0};
  setsockopt(descriptor, SOL_SOCKET, SO_LINGER, &value, sizeof value);
}

/// Returns whether there was any.
bool drop_input(int descriptor) {
  const int unread = unread_bytes(descriptor);
  return unread != 0 && ::recv(descriptor, nullptr, static_cast<std::size_t>(unread),
                               MSG_DONTWAIT | MSG_TRUNC) > 0;
}

}  // namespace

// ---- Waiting for the end ----

void tcp_ending::wait_disconnect(operation& op) {
  watch_for_hang_up();
  waits_.push(op);
}

/// While there is no descriptor for an epoll set, it polls.
void tcp_ending::watch_for_hang_up() {
  if (watch_) {
    return;
  }
  const auto look = [this] { engine().defer(*this); };
  const diagnostics shortage = attempt([&] {
    constexpr const char* step = "wait for a disconnect";
    const int epoll = hang_up_.emplace(epoll_create1(EPOLL_CLOEXEC), step).get();
    epoll_event wanted{.events = EPOLLRDHUP, .data = {}};
    check(epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor_, &wanted), step);
    watch_.emplace(engine(), epoll, look);
  });
  if (shortage.code) {
    hang_up_.reset();
    timer_.set(engine(), longest_polling_pause, look);
  }
}

void tcp_ending::stop_watching() noexcept {
  watch_.reset();
  hang_up_.reset();
  timer_.cancel();
  deferred_task::unlink();
}

void tcp_ending::run_deferred() {
  if (is_orphan_) {
    destroy();
  } else if (const auto outcome = ending_of(descriptor_, *has_shut_down_)) {
    stop_watching();
    attempt([&] { record({*outcome, "keep the connection to " + peer_}); });
    engine().complete_all(waits_, *outcome);
  } else if (!waits_.empty()) {
    watch_for_hang_up();
  }
}

// ---- Closing ----

void tcp_ending::close_in_order(operation* op, tcp_meter& meter,
                                std::chrono::milliseconds stall_limit, bool is_shared) noexcept {
  kept_.emplace(descriptor_, "close a TCP socket");
  stop_watching();
  reports_end_ = meter.leave_end_to_close();
  label_ = meter.label();
  traffic_ = meter.traffic();
  account_ = meter.account;
  close_ = op;
  forks_ = {};
  stall_limit_ = stall_limit;
  unacknowledged_ = INT_MAX;
  is_shared_ = is_shared;
  has_sent_end_ = !is_shared || *has_shut_down_;
  if (const auto earlier = ending_of(descriptor_, *has_shut_down_); earlier && *earlier) {
    finish_close(*earlier, {}, true);
    return;
  }
  // The peer's reads then end with `eof`, even if a reset follows.
  if (!is_shared && ::shutdown(descriptor_, SHUT_WR) != 0 && !*has_shut_down_) {
    finish_close(asio::error::connection_reset, {}, true);
    return;
  }
  check_delivery(shortest_polling_pause);
  if (is_closing()) {
    is_counted_ = true;
    engine().hold_work();
    attempt([this] { engine().add_connection(); });
  }
}

/// No event tells that the peer has acknowledged the last byte.
void tcp_ending::check_delivery(std::chrono::milliseconds pause) noexcept {
  if (forks_.is_in_child()) {
    finish_close(error::wrong_state, "this process was forked, and its parent goes on closing",
                 false);
    return;
  }
  const error_code fault = ending_of(descriptor_, has_sent_end_).value_or(error_code());
  // This also lets a peer go on that writes before it reads.
  if (!is_shared_ && drop_input(descriptor_)) {
    pause = shortest_polling_pause;
  }
  const int left = unacknowledged_bytes(descriptor_, has_sent_end_);
  const auto now = deadline::clock::now();
  if (std::exchange(unacknowledged_, left) != left) {
    progress_time_ = now;
  }
  if (left == 0 || fault) {
    finish_close(left == 0 ? error_code() : fault, {}, false);
  } else if (now - progress_time_ >= saturate(stall_limit_)) {
    std::string detail;
    attempt([&] {
      detail = fmt::format("the peer took nothing more within timeouts.close, {} ms",
                           stall_limit_.count());
    });
    // If nobody is told of the failure, the kernel may as well go on trying.
    finish_close(error::undelivered, std::move(detail), close_ != nullptr);
  } else if (diagnostics shortage = attempt([&] {
               timer_.set(engine(), pause, [this, pause] {
                 check_delivery(std::min(2 * pause, longest_polling_pause));
               });
             });
             shortage.code) {
    finish_close(shortage.code, std::move(shortage.step), false);  // The kernel goes on sending.
  }
}

void tcp_ending::finish_close(error_code outcome, std::string detail, bool resets) noexcept {
  if (!forks_.is_in_child() && !is_shared_) {
    set_linger(descriptor_, resets);
  }
  kept_.reset();
  timer_.cancel();
  attempt([&] { record({outcome, "end the connection to " + peer_, {}, std::move(detail)}); });
  if (reports_end_ && !outcome) {
    report_connection_end(engine(), label_, account_.get(), {asio::error::eof}, {}, traffic_);
  } else if (reports_end_ && !forks_.is_in_child()) {
    report_connection_end(engine(), label_, account_.get(), last_failure(),
                          outcome != asio::error::operation_aborted ? outcome : error_code(),
                          traffic_);
  }
  engine().complete_all(waits_, outcome);
  if (close_ != nullptr) {
    engine().complete(*std::exchange(close_, nullptr), outcome);
  }
  if (std::exchange(is_counted_, false)) {
    engine().remove_connection();
    engine().release_work();
  }
  if (is_orphan_) {
    engine().defer(*this);
  }
}

void tcp_ending::linger(std::chrono::seconds limit) noexcept {
  const auto end = deadline::clock::now() + limit;
  while (is_closing() && deadline::clock::now() < end) {
    engine().drive_and_wait();
  }
}

void tcp_ending::cancel(operation& op, asio::cancellation_type type) {
  if (!engine().abort_if_in(waits_, op) && is_terminal(type)) {
    abort();
  }
}

void tcp_ending::cancel_all() {
  engine().complete_all(waits_, asio::error::operation_aborted);
  abort();
}

void tcp_ending::abort() {
  if (is_closing()) {
    finish_close(asio::error::operation_aborted, {}, true);
  }
}

void tcp_ending::close() {
  engine().complete_all(waits_, asio::error::operation_aborted);
  if (close_ != nullptr) {
    engine().complete(*std::exchange(close_, nullptr), asio::error::operation_aborted);
  }
  if (!is_closing() && !is_orphan_) {
    stop_watching();
  }
}

bool tcp_ending::outlive_handle() {
  close();
  is_orphan_ = is_closing();
  return is_orphan_;
}

}  // namespace rdmasio::detail
