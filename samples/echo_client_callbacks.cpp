// echo_client, with callbacks in place of coroutines.

#include "echo.hpp"

namespace {

using namespace std::chrono_literals;
using rdmasio::error_code;

class client {
 public:
  client(asio::io_context& io, const std::string& address, std::string token)
      : resolver_(io), server_(io), token_(std::move(token)) {
    resolver_.async_resolve(address, [this](error_code ec, rdmasio::resolver::results_type found) {
      if (ec) throw rdmasio::diagnosed_error(sample::explain(resolver_, ec));
      find_device(found.front());
    });
  }

 private:
  void find_device(const rdmasio::endpoint& remote) {
    server_.async_resolve(remote, [this, remote](error_code ec) {
      throw_if(ec);
      const auto resolving = elapsed();
      outbox_ = server_.domain().allocate(echo::max_message);
      inbox_ = server_.domain().allocate(echo::max_message);
      connect(remote, resolving);
    });
  }

  void connect(const rdmasio::endpoint& remote, echo::clock::duration resolving) {
    start_ = echo::clock::now();
    server_.async_connect(remote, asio::buffer(token_), [this, resolving](error_code ec) {
      const auto connecting = elapsed();
      echo::print_refusal(server_.rejection());
      throw_if(ec);
      echo::print_time("resolve", resolving);
      echo::print_time("connect", connecting);
      send();
    });
  }

  void send() {
    message_ = outbox_.slice(0, echo::sizes.at(sent_ / echo::rounds));
    echo::fill(message_, sent_++);
    server_.post_receive(inbox_);  // Before sending, so that the reply finds a buffer.
    start_ = echo::clock::now();
    server_.async_send(message_, [this](error_code ec, std::size_t) {
      throw_if(ec);
      receive();
    });
  }

  void receive() {
    server_.async_receive(rdmasio::timeout(10s, [this](error_code ec, rdmasio::received reply) {
      throw_if(ec);
      total_ += elapsed();
      echo::check(message_, reply);
      if (sent_ % echo::rounds == 0) {
        echo::print_round_trips(message_.size(), std::exchange(total_, {}));
      }
      sent_ < echo::sizes.size() * echo::rounds ? send() : disconnect();
    }));
  }

  void disconnect() {
    server_.async_disconnect([this](error_code ec) {
      throw_if(ec);
      echo::print_success();
    });
  }

  /// The exception leaves `io_context::run`.
  void throw_if(error_code ec) const {
    if (ec) throw rdmasio::diagnosed_error(sample::explain(server_, ec));
  }

  echo::clock::duration elapsed() const { return echo::clock::now() - start_; }

  rdmasio::resolver resolver_;
  rdmasio::connection server_;
  std::string token_;
  rdmasio::memory_region outbox_;
  rdmasio::memory_region inbox_;
  rdmasio::memory_slice message_;
  unsigned sent_ = 0;
  echo::clock::time_point start_ = echo::clock::now();
  echo::clock::duration total_{};
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return sample::usage("echo_client_callbacks ADDRESS TOKEN");
  asio::io_context io;
  client echo_client(io, argv[1], argv[2]);
  return sample::run(io);
}
