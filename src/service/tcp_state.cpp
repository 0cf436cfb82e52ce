#include "service/tcp_state.hpp"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <boost/asio/error.hpp>
#include <utility>

namespace rdmasio::detail {
namespace {

int bytes_in(int descriptor, unsigned long queue) {
  int bytes = 0;
  ioctl(descriptor, queue, &bytes);
  return bytes;
}

template <class Value>
Value tcp_option(int descriptor, int name) {
  Value value{};
  socklen_t size = sizeof value;
  getsockopt(descriptor, IPPROTO_TCP, name, &value, &size);
  return value;
}

}  // namespace

int unread_bytes(int descriptor) noexcept { return bytes_in(descriptor, SIOCINQ); }

int unacknowledged_bytes(int descriptor, bool has_shut_down) noexcept {
  return std::max(bytes_in(descriptor, SIOCOUTQ) - (has_shut_down ? 1 : 0), 0);
}

tcp_info info_of(int descriptor) noexcept { return tcp_option<tcp_info>(descriptor, TCP_INFO); }

std::chrono::milliseconds user_timeout(int descriptor) noexcept {
  return std::chrono::milliseconds(tcp_option<int>(descriptor, TCP_USER_TIMEOUT));
}

std::optional<error_code> ending_of(int descriptor, bool has_shut_down) noexcept {
  pollfd state{.fd = descriptor, .events = POLLRDHUP, .revents = 0};
  if (::poll(&state, 1, 0) <= 0) {
    return std::nullopt;
  }
  const tcp_info info = info_of(descriptor);
  const bool was_cut =
      info.tcpi_state == TCP_CLOSE && (!has_shut_down || bytes_in(descriptor, SIOCOUTQ) != 0);
  if ((state.revents & POLLERR) == 0 && !was_cut) {
    return error_code();
  }
  const auto limit = user_timeout(descriptor).count();
  const bool was_silent =
      std::max(info.tcpi_probes, info.tcpi_retransmits) >= tries_of_silent_peer ||
      (limit != 0 && std::cmp_greater_equal(info.tcpi_last_ack_recv, limit));
  return was_silent ? boost::asio::error::timed_out : boost::asio::error::connection_reset;
}

}  // namespace rdmasio::detail
