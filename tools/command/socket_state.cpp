#include "socket_state.hpp"

#include <poll.h>

#include <algorithm>
#include <mutex>

#include "service/tcp_state.hpp"
#include "transport/socket_core.hpp"
#include "verbs/internals.hpp"

namespace rdmasio::command {
namespace {

using namespace std::chrono_literals;
using asio::ip::tcp;

constexpr auto longest_pause = 100ms;

/// Only a close proves that a stream's last bytes have arrived, and the peer would take that for
/// the end of the input. Once the device has them all, this leaves it time to send them twice.
constexpr auto time_in_flight = 1s;

bool has_hung_up(tcp::socket& socket) {
  pollfd state{.fd = socket.native_handle(), .events = 0, .revents = 0};
  return poll(&state, 1, 0) > 0;
}

struct sending_state {
  bool has_unsent = false;
  std::uint64_t progress = 0;
};

sending_state sending_of(stream& socket) {
  const detail::socket_core& core = detail::internals::core_of(socket);
  const std::scoped_lock held(core.engine().mutex());
  if (!core.has_peer() || core.ending()) return {};
  return {core.protocol().has_unsent(), core.protocol().delivery_progress()};
}

}  // namespace

std::size_t unacknowledged(tcp::socket& socket) {
  return static_cast<std::size_t>(detail::unacknowledged_bytes(socket.native_handle(), false));
}

std::uint64_t delivery_progress(stream& socket) { return sending_of(socket).progress; }

task await_delivery(tcp::socket& socket) {
  for (auto pause = 1ms; unacknowledged(socket) != 0 &&
                         detail::info_of(socket.native_handle()).tcpi_state != TCP_CLOSE;
       pause = std::min(2 * pause, longest_pause)) {
    co_await pause_for(pause);
  }
}

task await_delivery(stream& socket) {
  std::uint64_t before = 0;
  for (auto idle = 0ms; idle < time_in_flight;) {
    const sending_state now = sending_of(socket);
    if (!now.has_unsent && now.progress == 0) break;
    co_await pause_for(longest_pause);
    const bool has_moved = std::exchange(before, now.progress) != now.progress;
    idle = now.has_unsent || has_moved ? 0ms : idle + longest_pause;
  }
}

task await_hang_up(tcp::socket& socket) {
  while (!has_hung_up(socket)) {
    co_await socket.async_wait(tcp::socket::wait_error, use_awaitable);
    // Urgent data also ends that wait, again and again until it has been read.
    if (!has_hung_up(socket)) co_await pause_for(longest_pause);
  }
}

}  // namespace rdmasio::command
