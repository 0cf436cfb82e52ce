#include "service/tcp_socket.hpp"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>

#include "core/failure.hpp"

namespace rdmasio::detail {

void tune(tcp_socket& socket, std::chrono::milliseconds keepalive) noexcept {
  // Errors are ignored: these fail only on a broken socket, and its first read reports that.
  const auto set = [&socket](int level, int name, int value) {
    setsockopt(socket.native_handle(), level, name, &value, sizeof value);
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  if (keepalive.count() != 0) {
    constexpr int probes = 3;
    constexpr std::int64_t longest_pause = 32767;  // The kernel's limit.
    const auto pause = static_cast<int>(
        std::clamp<std::int64_t>(keepalive.count() / 1000 / (probes + 1), 1, longest_pause));
    set(IPPROTO_TCP, TCP_KEEPIDLE, pause);
    set(IPPROTO_TCP, TCP_KEEPINTVL, pause);
    set(IPPROTO_TCP, TCP_KEEPCNT, probes);
    set(SOL_SOCKET, SO_KEEPALIVE, 1);
  }
}

void reset(tcp_socket& socket) noexcept {
  error_code ignored;
  std::ignore = socket.set_option(tcp_socket::linger(true, 0), ignored);
  std::ignore = socket.close(ignored);
}

void close_on_exec(int descriptor) noexcept { fcntl(descriptor, F_SETFD, FD_CLOEXEC); }

bool peer_has_gone(tcp_socket& socket) noexcept {
  pollfd watched{.fd = socket.native_handle(), .events = POLLRDHUP, .revents = 0};
  return !socket.is_open() || poll(&watched, 1, 0) > 0;
}

tcp_socket adopt_descriptor(const asio::any_io_executor& executor, const asio::ip::tcp& protocol,
                            int descriptor) {
  try {
    return {executor, protocol, descriptor};
  } catch (const std::exception&) {
    ::close(descriptor);
    fail(current_failure().code, "hand a TCP socket to its executor");
  }
}

tcp_socket moved_to(const asio::any_io_executor& executor, tcp_socket socket) {
  if (executor == socket.get_executor()) {
    return socket;
  }
  const asio::ip::tcp protocol = socket.local_endpoint().protocol();
  // Release before assigning, because a context can register a descriptor only once.
  return adopt_descriptor(executor, protocol, socket.release());
}

}  // namespace rdmasio::detail
