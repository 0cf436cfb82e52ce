#pragma once

#include <cstdint>
#include <functional>

#include "core/io_engine.hpp"

namespace rdmasio::detail::calls {

/// Makes a TCP socket one of the engine's connections, so that whichever thread drives the engine
/// learns when it is ready. Unlike Asio's wait, this goes on while the context stands still, and
/// does not keep `run()` alive. Its members need the engine's lock.
class socket_watch {
 public:
  /// `on_events` gets epoll's events, edge-triggered, from the first `rearm` on. In a forked
  /// child it is called once with none, and then not before the next `rearm`. The descriptor must
  /// outlive this.
  socket_watch(io_engine& engine, int descriptor, std::function<void(std::uint32_t)> on_events);
  socket_watch(const socket_watch&) = delete;
  socket_watch& operator=(const socket_watch&) = delete;
  ~socket_watch();

  /// Has the socket reported again, if it is ready now.
  void rearm();

  /// Reports the events that are waiting, of all the engine's sockets.
  void poll_now();

 private:
  class epoll_set;

  epoll_set& set_;
  int descriptor_;
  std::function<void(std::uint32_t)> on_events_;
};

}  // namespace rdmasio::detail::calls
