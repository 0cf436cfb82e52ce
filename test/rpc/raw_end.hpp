#pragma once

#include "rpc/frames.hpp"
#include "rpc/scenes.hpp"

namespace rdmasio::test {

/// Either end of a connection of the transport under test, which sends whatever it is told to.
class raw_end {
 public:
  explicit raw_end(asio::io_context& io, const channel_options& options = {})
      : io_(io), rdma_(io, options), tcp_(io) {}

  void connect(const address_list& server) {
    const endpoint where = make_endpoint(server[0].where);
    BOOST_TEST_REQUIRE(is(is_over_tcp() ? wait_for(io_, tcp_.async_connect(where, asio::deferred))
                                        : wait_for(io_, rdma_.async_connect(where)),
                          {}));
  }

  /// Listens, and accepts the client that `start` makes.
  void accept(const std::function<void(const address_list&)>& start) {
    if (is_over_tcp()) {
      asio::ip::tcp::acceptor listener(io_, site::here().local);
      start({listener.local_endpoint(), scheme::tcp});
      BOOST_TEST_REQUIRE(is(wait_for(io_, listener.async_accept(tcp_, asio::deferred)), {}));
    } else {
      channel::acceptor listener(io_, site::here().local);
      start(endpoint(listener.local_endpoint()));
      BOOST_TEST_REQUIRE(is(wait_for(io_, listener.async_accept(rdma_)), {}));
    }
  }

  /// The other end may have closed, as it does after a bad frame.
  void send(const std::string& bytes) { std::ignore = try_send(bytes); }

  error_code try_send(const std::string& bytes) {
    return is_over_tcp()
               ? wait_for(io_, asio::async_write(tcp_, asio::buffer(bytes), asio::deferred))
               : wait_for(io_, rdma_.async_send(asio::buffer(bytes)));
  }

  /// The next hello or frame, which has `size` bytes. Empty if the connection has ended.
  std::string receive(std::size_t size) {
    std::string bytes(size, '-');
    const error_code outcome =
        is_over_tcp() ? wait_for(io_, asio::async_read(tcp_, asio::buffer(bytes), asio::deferred))
                      : wait_for(io_, rdma_.async_receive(asio::buffer(bytes)));
    return outcome ? "" : bytes;
  }

  void greet(const address_list& server) {
    connect(server);
    send(wire::client_hello());
    BOOST_TEST(receive(16).substr(0, 6) == wire::server_hello().substr(0, 6));
  }

 private:
  asio::io_context& io_;
  channel rdma_;
  asio::ip::tcp::socket tcp_;
};

}  // namespace rdmasio::test
