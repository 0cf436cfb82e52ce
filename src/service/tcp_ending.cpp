#include "service/tcp_ending.hpp"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <climits>
#include <utility>

namespace rdmasio::detail {
namespace {

constexpr std::chrono::milliseconds longest_delivery_pause{50};

int bytes_in(int descriptor, unsigned long queue) {
  int bytes = 0;
  ioctl(descriptor, queue, &bytes);
  return bytes;
}

void set_linger(int descriptor, bool resets) {
  const linger value{.l_onoff = resets ? 1 : 0, .l_linger = 0};
  setsockopt(descriptor, SOL_SOCKET, SO_LINGER, &value, sizeof value);
}

}  // namespace

/// It leaves the socket's error for the next read, which would otherwise report `eof`.
std::optional<error_code> tcp_ending::ending() const {
  pollfd state{.fd = descriptor_, .events = POLLRDHUP, .revents = 0};
  if (::poll(&state, 1, 0) <= 0) {
    return std::nullopt;
  }
  tcp_info info{};
  socklen_t size = sizeof info;
  getsockopt(descriptor_, IPPROTO_TCP, TCP_INFO, &info, &size);
  const bool was_cut =
      info.tcpi_state == TCP_CLOSE && (!has_shut_down_ || bytes_in(descriptor_, SIOCOUTQ) != 0);
  if ((state.revents & POLLERR) == 0 && !was_cut) {
    return error_code();
  }
  constexpr int fewest_tries = 3;  // Of the kernel, before it gives up on a silent peer.
  const bool was_silent = std::max(info.tcpi_probes, info.tcpi_retransmits) >= fewest_tries;
  return was_silent ? asio::error::timed_out : asio::error::connection_reset;
}

void tcp_ending::wait_disconnect(operation& op) {
  if (!watch_) {
    constexpr const char* step = "wait for a disconnect";
    const int epoll = hang_up_.emplace(epoll_create1(EPOLL_CLOEXEC), step).get();
    epoll_event wanted{.events = EPOLLRDHUP, .data = {}};
    check(epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor_, &wanted), step);
    watch_.emplace(engine(), epoll, [this] { engine().defer(*this); });
  }
  waits_.push(op);
}

void tcp_ending::run_deferred() {
  if (const auto outcome = watch_ ? ending() : std::nullopt) {
    watch_.reset();
    hang_up_.reset();
    attempt([&] { record({*outcome, "keep the connection to " + peer_}); });
    engine().complete_all(waits_, *outcome);
  }
}

void tcp_ending::close_in_order(operation& op, std::chrono::milliseconds stall_limit) {
  kept_.emplace(descriptor_, "close a TCP socket");
  watch_.reset();
  hang_up_.reset();
  close_ = &op;
  stall_limit_ = stall_limit;
  unacknowledged_ = INT_MAX;
  check_delivery(std::chrono::milliseconds(1));
}

/// No event tells that the peer has acknowledged the last byte.
void tcp_ending::check_delivery(std::chrono::milliseconds pause) {
  const error_code fault = ending().value_or(error_code());
  // Dropping what arrives lets a peer go on that writes before it reads.
  if (const int unread = bytes_in(descriptor_, SIOCINQ); unread != 0) {
    ::recv(descriptor_, nullptr, static_cast<std::size_t>(unread), MSG_DONTWAIT | MSG_TRUNC);
  }
  const int left = bytes_in(descriptor_, SIOCOUTQ);
  const auto now = deadline::clock::now();
  if (std::exchange(unacknowledged_, left) != left) {
    progress_time_ = now;
  }
  if (fault) {
    finish_close(fault, {});
  } else if (left == 0) {
    finish_close({}, {});
  } else if (now - progress_time_ >= stall_limit_) {
    finish_close(error::undelivered,
                 fmt::format("the peer took nothing more within timeouts.close, {} ms",
                             stall_limit_.count()));
  } else if (const diagnostics failure = attempt([&] {
               timer_.set(engine(), pause, [this, pause] {
                 check_delivery(std::min(2 * pause, longest_delivery_pause));
               });
             });
             failure.code) {
    finish_close(failure.code, failure.detail);
  }
}

void tcp_ending::finish_close(error_code outcome, std::string detail) {
  set_linger(descriptor_, outcome.failed());
  kept_.reset();
  timer_.cancel();
  attempt([&] { record({outcome, "end the connection to " + peer_, {}, std::move(detail)}); });
  engine().complete_all(waits_, outcome);
  engine().complete(*std::exchange(close_, nullptr), outcome);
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
  if (close_ != nullptr) {
    finish_close(asio::error::operation_aborted, {});
  }
}

/// The kernel goes on sending what is left.
void tcp_ending::close() {
  engine().complete_all(waits_, asio::error::operation_aborted);
  watch_.reset();
  hang_up_.reset();
  deferred_task::unlink();
  timer_.cancel();
  if (close_ != nullptr) {
    kept_.reset();
    engine().complete(*std::exchange(close_, nullptr), asio::error::operation_aborted);
  }
}

}  // namespace rdmasio::detail
