// What the tests do with an `any_socket`.
#pragma once

#include <boost/test/data/test_case.hpp>

#include "faults/any_socket.hpp"

namespace rdmasio::test {

using clock = std::chrono::steady_clock;

/// What a time limit may be missed by on a busy machine.
inline constexpr auto slack = 4s;

bool is_iwarp(const endpoint& local = site::here().local);

/// Starts an operation, and runs the context until it completes.
error_code await(asio::io_context& io, const std::function<void(any_socket::handler)>& start);

void run_for(asio::io_context& io, clock::duration time);

any_socket connected(asio::io_context& io, kind type, const endpoint& server,
                     const settings& chosen = {});
error_code close(asio::io_context& io, const any_socket& socket);

/// Takes until there are `least` bytes, or an error.
std::pair<error_code, std::string> take(asio::io_context& io, const any_socket& from,
                                        std::size_t least);

/// Two connected ends. No context is running.
struct any_link {
  any_link(asio::io_context& io, asio::io_context& server_io, kind type,
           const settings& chosen = {}, const endpoint& where = site::here().local);

  any_socket client;
  any_socket server;
};

/// Sends back what comes, until the first error.
void echo(const any_socket& socket);

/// Gives every client an `echo`, as long as it lives.
class echo_server {
 public:
  explicit echo_server(std::shared_ptr<any_acceptor> acceptor);
  echo_server(asio::io_context& io, kind type, const endpoint& where = site::here().local)
      : echo_server(any_acceptor::make(io, type, where)) {}
  echo_server(const echo_server&) = delete;
  echo_server& operator=(const echo_server&) = delete;
  ~echo_server() { acceptor_->close(); }

  [[nodiscard]] endpoint where() const { return acceptor_->where(); }

 private:
  std::shared_ptr<any_acceptor> acceptor_;
};

/// Sends bursts of pieces to an `echo` and checks them, for `last_round` rounds or until an error.
struct conversation : std::enable_shared_from_this<conversation> {
  static std::shared_ptr<conversation> start(any_socket socket, unsigned last_round = UINT_MAX);

  conversation(any_socket over, unsigned until) : socket(std::move(over)), last_round(until) {}

  /// Runs the context until `more` rounds have come back or it has ended, and returns its error.
  error_code advance(asio::io_context& io, unsigned more = 1);
  error_code finish(asio::io_context& io);

  any_socket socket;
  unsigned last_round;
  unsigned rounds = 0;
  bool has_ended = false;
  error_code ending;  ///< `bad_message` if a byte was wrong.
  clock::time_point ended_at;

 private:
  void give_next();
  void take_next();
  void end(const error_code& cause);

  std::string burst_;
  std::size_t given_ = 0;
  std::size_t taken_ = 0;
};

/// Whether a new client gets its data back from `server`, and closes cleanly.
boost::test_tools::predicate_result serves(asio::io_context& io, kind type, const endpoint& server);

/// Whether `ending` is how that kind reports a peer that has died.
boost::test_tools::predicate_result tells_of_death(kind type, const error_code& ending);

/// A timer of 10 ms, which shows how long the loop has stood still.
class ticker {
 public:
  explicit ticker(asio::io_context& io);

  /// Waits for the next tick, and checks the longest pause so far.
  boost::test_tools::predicate_result keeps_ticking();

 private:
  void wait();

  asio::io_context& io_;
  std::shared_ptr<asio::steady_timer> timer_;
  clock::time_point last_ = clock::now();
  clock::duration longest_{};
};

}  // namespace rdmasio::test
