// SIGINT and SIGTERM, which end a command even while its output is blocked.
#pragma once

#include <array>
#include <boost/asio/awaitable.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <csignal>
#include <functional>
#include <thread>

namespace rdmasio::command {

/// Catches both while it exists. There is one at a time.
///
/// A shell starts a job in the background with SIGINT ignored, to keep Ctrl-C from it. A signal
/// that was ignored therefore counts only if a process has sent it.
class stop_signals {
 public:
  explicit stop_signals(const boost::asio::any_io_executor& executor);
  stop_signals(const stop_signals&) = delete;
  stop_signals& operator=(const stop_signals&) = delete;
  ~stop_signals();

  /// Returns once one has come.
  boost::asio::awaitable<void> wait();

 private:
  boost::asio::posix::stream_descriptor event_;
  std::array<struct sigaction, 2> before_{};
};

/// The first that was caught, or 0.
int stop_signal() noexcept;

/// True from a second after that signal. From then on, a write that blocks is interrupted every
/// second.
bool is_stop_overdue() noexcept;

/// Starts a thread that leaves these signals to the others. Throws, naming `purpose`.
std::thread start_thread(const char* purpose, std::function<void()> work);

}  // namespace rdmasio::command
