// echo_server, with callbacks in place of coroutines.

#include <memory>

#include "echo.hpp"

namespace {

using rdmasio::error_code;

/// Its pending handler keeps it alive.
class session : public std::enable_shared_from_this<session> {
 public:
  explicit session(rdmasio::connection_request request) : client_(std::move(request)) {}

  void start() {
    echo::lend_buffers(client_);  // Before accepting, as the client may send at once.
    client_.async_accept([self = shared_from_this()](error_code ec) {
      if (self->succeeded(ec)) self->receive();
    });
  }

 private:
  void receive() {
    client_.async_receive([self = shared_from_this()](error_code ec, rdmasio::received message) {
      if (self->succeeded(ec)) self->send_back(message.slice(), message.data().size());
    });
  }

  void send_back(const rdmasio::memory_slice& buffer, std::size_t size) {
    client_.async_send(buffer.slice(0, size),
                       [self = shared_from_this(), buffer](error_code ec, std::size_t) {
                         if (!self->succeeded(ec)) return;
                         self->client_.post_receive(buffer);
                         self->receive();
                       });
  }

  bool succeeded(error_code ec) const {
    if (ec && !sample::is_disconnect(ec)) {
      std::cerr << "error: " << sample::explain(client_, ec) << '\n';
    }
    return !ec;
  }

  rdmasio::connection client_;
};

class server {
 public:
  server(asio::io_context& io, const std::string& address, std::string token)
      : resolver_(io), acceptor_(io), token_(std::move(token)) {
    resolver_.async_resolve(address, [this](error_code ec, rdmasio::resolver::results_type found) {
      if (ec) throw rdmasio::diagnosed_error(sample::explain(resolver_, ec));
      acceptor_.listen(found.front());
      sample::announce(acceptor_.local_endpoint());
      admit_next();
    });
  }

 private:
  void admit_next() {
    acceptor_.async_next_request([this](error_code ec, rdmasio::connection_request request) {
      if (ec) throw rdmasio::diagnosed_error(sample::explain(acceptor_, ec));
      try {
        if (echo::admit(request, token_)) std::make_shared<session>(std::move(request))->start();
      } catch (const rdmasio::diagnosed_error& failure) {  // Such as the locked-memory limit.
        std::cerr << "error: " << failure.diagnostics() << '\n';
      }
      admit_next();
    });
  }

  rdmasio::resolver resolver_;
  rdmasio::acceptor acceptor_;
  std::string token_;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return sample::usage("echo_server_callbacks ADDRESS TOKEN");
  asio::io_context io;
  const sample::stop_on_signal stopper(io);
  server echo_server(io, argv[1], argv[2]);
  return sample::run(io);
}
