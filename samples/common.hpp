// What the samples share: arguments, name lookup, private data as text, and reporting errors.
#pragma once

#include <algorithm>
#include <boost/asio/awaitable.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <charconv>
#include <csignal>
#include <exception>
#include <iostream>
#include <optional>
#include <rdmasio/rdmasio.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace asio = boost::asio;

namespace sample {

/// Returns the exit status for bad arguments.
inline int usage(std::string_view forms) {
  std::cerr << "usage: " << forms << "\n"
            << "ADDRESS is host:port, such as node1:7471, 192.0.2.1:7471 or [2001:db8::1]:7471.\n";
  return 2;
}

/// Empty unless `text` is a number above zero.
inline std::optional<unsigned> positive_number(std::string_view text) {
  unsigned value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value == 0) return std::nullopt;
  return value;
}

/// The bytes before the first zero. InfiniBand and RoCE pad private data with zeros.
inline std::string_view text_of(asio::const_buffer data) {
  const std::string_view all(static_cast<const char*>(data.data()), data.size());
  return all.substr(0, all.find('\0'));
}

/// A peer's text, without the bytes that could control a terminal.
inline std::string printable(asio::const_buffer data) {
  std::string text(text_of(data));
  std::ranges::replace_if(text, [](char each) { return each < ' ' || each > '~'; }, '?');
  return text;
}

/// A callback gets only a code. The object adds the step, device and remedy.
template <class Object>
rdmasio::diagnostics explain(const Object& object, const rdmasio::error_code& code) {
  const rdmasio::diagnostics last = object.diagnostics();
  return last.code == code ? last : rdmasio::diagnostics{code};
}

/// The first endpoint of `host:port`.
inline asio::awaitable<rdmasio::endpoint> resolve(std::string address) {
  rdmasio::resolver resolver(co_await asio::this_coro::executor);
  co_return (co_await resolver.async_resolve(address)).front();
}

/// Prints the address, which has the real port if port 0 was asked for.
inline void announce(const rdmasio::endpoint& local) {
  std::cout << "listening on " << local << '\n';
}

/// A completion handler for `co_spawn`, for a coroutine whose failure ends nothing else.
inline void print_failure(const std::exception_ptr& failure) {
  try {
    if (failure) std::rethrow_exception(failure);
  } catch (const std::exception& caught) {
    std::cerr << "error: " << caught.what() << '\n';
  }
}

/// Runs `io`. Returns the exit status: 1 if a handler throws, which is printed, and otherwise 0.
inline int run(asio::io_context& io) {
  std::cout << std::unitbuf;  // So that a script can wait for a line.
  try {
    io.run();
    return 0;
  } catch (...) {
    print_failure(std::current_exception());
    return 1;
  }
}

/// Runs `program` to its end, and returns the exit status.
inline int run(asio::awaitable<void> program) {
  asio::io_context io;
  asio::co_spawn(io, std::move(program), [&io](const std::exception_ptr& failure) {
    if (failure) std::rethrow_exception(failure);
    io.stop();
  });
  return run(io);
}

/// Stops the context on SIGINT or SIGTERM. Destroying the context then destroys its coroutines and
/// handlers, and each connection that they own disconnects.
class stop_on_signal {
 public:
  explicit stop_on_signal(asio::io_context& io) : signals_(io, SIGINT, SIGTERM) {
    signals_.async_wait([&io](const rdmasio::error_code& ec, int) {
      if (ec) return;
      std::cout << "stopping\n";
      io.stop();
    });
  }

 private:
  asio::signal_set signals_;
};

/// Runs `server` until it fails or a signal stops it, and returns the exit status.
inline int run_until_signal(asio::awaitable<void> server) {
  asio::io_context io;
  const stop_on_signal stopper(io);
  asio::co_spawn(io, std::move(server), [](const std::exception_ptr& failure) {
    if (failure) std::rethrow_exception(failure);
  });
  return run(io);
}

/// Whether `code` only says that the peer has disconnected.
inline bool is_disconnect(const rdmasio::error_code& code) {
  return code == asio::error::eof || code == asio::error::broken_pipe;
}

}  // namespace sample
