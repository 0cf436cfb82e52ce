#include "service/tcp_output_watch.hpp"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <rdmasio/detail/saturate.hpp>
#include <utility>

#include "service/tcp_state.hpp"

namespace rdmasio::detail {
namespace {

/// `TCP_RTO_MAX_MS`, of Linux 6.15. Without it, probes of a full window come up to 2 min apart.
constexpr int longest_resend_pause_option = 44;

void set_milliseconds(int descriptor, int name, std::chrono::milliseconds time) {
  const auto value = static_cast<int>(std::min<std::int64_t>(time.count(), INT_MAX));
  setsockopt(descriptor, IPPROTO_TCP, name, &value, sizeof value);
}

bool is_keepalive_on(int descriptor) {
  int value = 0;
  socklen_t size = sizeof value;
  getsockopt(descriptor, SOL_SOCKET, SO_KEEPALIVE, &value, &size);
  return value != 0;
}

bool is_only_fin_unacknowledged(const tcp_info& info, int descriptor) {
  const bool has_sent_fin = info.tcpi_state == TCP_FIN_WAIT1 || info.tcpi_state == TCP_CLOSING ||
                            info.tcpi_state == TCP_LAST_ACK;
  return has_sent_fin && unacknowledged_bytes(descriptor, true) == 0;
}

/// Resending a lone FIN does not count as sending data.
bool goes_unanswered(const tcp_info& info, int descriptor) {
  return info.tcpi_probes >= tries_of_silent_peer ||
         (info.tcpi_retransmits != 0 && (info.tcpi_last_data_sent < info.tcpi_last_ack_recv ||
                                         is_only_fin_unacknowledged(info, descriptor)));
}

std::uint64_t inode_of(int descriptor) {
  struct stat file{};
  return fstat(descriptor, &file) == 0 ? file.st_ino : 0;
}

}  // namespace

tcp_output_watch::tcp_output_watch(io_engine& engine, int descriptor,
                                   const socket_timeouts& timeouts)
    : core(engine), descriptor_(descriptor), inode_(inode_of(descriptor)), timeouts_(timeouts) {}

bool tcp_output_watch::is_same_socket() const noexcept { return inode_of(descriptor_) == inode_; }

std::chrono::milliseconds tcp_output_watch::tick() const noexcept {
  using namespace std::chrono_literals;
  const auto limit = timeouts_.keepalive != 0ms ? timeouts_.keepalive : socket_timeouts().keepalive;
  return std::max(limit / 4, 250ms);
}

void tcp_output_watch::wake() noexcept {
  if (is_closed_ || engine().is_shut_down()) {
    return;
  }
  if (!std::exchange(is_counted_, true)) {
    attempt([this] { engine().add_connection(); });
  }
  schedule_tick();
}

void tcp_output_watch::rest() noexcept {
  timer_.cancel();
  if (std::exchange(is_counted_, false)) {
    engine().remove_connection();
  }
}

void tcp_output_watch::schedule_tick() noexcept {
  if (attempt([this] { timer_.set(engine(), tick(), [this] { on_tick(); }); }).code) {
    phase_ = phase::resting;  // The next write tries again.
    rest();
  }
}

void tcp_output_watch::on_tick() noexcept {
  if (!is_same_socket()) {
    close();
    return;
  }
  const tcp_info info = info_of(descriptor_);
  const bool is_over = info.tcpi_state == TCP_CLOSE;
  const bool is_waiting = !is_over && unacknowledged_bytes(descriptor_, false) != 0;
  if (!is_over) {
    const bool has_limit =
        is_waiting && timeouts_.keepalive.count() != 0 && is_keepalive_on(descriptor_);
    if (has_limit) {
      set_milliseconds(descriptor_, longest_resend_pause_option,
                       std::max<std::chrono::milliseconds>(tick(), std::chrono::seconds(1)));
    }
    limit_silence(has_limit && goes_unanswered(info, descriptor_));
  }
  phase expected = phase::watching;
  if (phase_.exchange(phase::watching) == phase::watching && !is_waiting &&
      phase_.compare_exchange_strong(expected, phase::resting)) {
    rest();
  } else {
    schedule_tick();
  }
}

/// A limit that the application has set itself stays.
void tcp_output_watch::limit_silence(bool is_silent) noexcept {
  if (is_silent != has_set_limit_ && (has_set_limit_ || user_timeout(descriptor_).count() == 0)) {
    has_set_limit_ = is_silent;
    set_milliseconds(descriptor_, TCP_USER_TIMEOUT,
                     is_silent ? timeouts_.keepalive : std::chrono::milliseconds(0));
  }
}

void tcp_output_watch::close() {
  is_closed_ = true;
  rest();
}

void tcp_output_watch::shut_down() {
  if (engine().is_exiting() && is_counted_) {
    const int left = unacknowledged_bytes(descriptor_, false);
    await_delivery(left, left, deadline::clock::now());
  } else {
    close();
  }
}

/// Other threads may go on using the socket. So this leaves the input alone, and waits only for the
/// bytes that were `owed` when the exit began.
void tcp_output_watch::await_delivery(int owed, int left_before,
                                      deadline::clock::time_point progress_time) noexcept {
  constexpr std::chrono::milliseconds pause{5};
  const int left = unacknowledged_bytes(descriptor_, false);
  const auto now = deadline::clock::now();
  owed = std::min(left, owed - std::max(left_before - left, 0));
  progress_time = left != left_before ? now : progress_time;
  const auto again = [this, owed, left, progress_time] {
    await_delivery(owed, left, progress_time);
  };
  if (owed <= 0 || !is_same_socket() || info_of(descriptor_).tcpi_state == TCP_CLOSE ||
      now - progress_time >= saturate(timeouts_.close) ||
      attempt([&] { timer_.set(engine(), pause, again); }).code) {
    close();
  }
}

}  // namespace rdmasio::detail
