#include "support/duet.hpp"

#include <thread>

namespace rdmasio::test {
namespace {

using asio::ip::tcp;
using any_socket = asio::generic::stream_protocol::socket;

constexpr std::uint16_t cue_port = 7000;

/// The server's guest listens from its first test on; the client tries until it is there.
any_socket socket_to_other_guest(asio::io_context& io, const site& here, const endpoint& peer) {
  tcp::socket socket(io);
  if (here.plays_server) {
    static asio::io_context listening;
    static tcp::acceptor listener(listening, tcp::endpoint(with_port(here.local, cue_port)));
    listener.accept(socket);
  } else {
    const tcp::endpoint server(with_port(peer, cue_port));
    for (error_code refused; socket.connect(server, refused); socket.close()) {
      std::this_thread::sleep_for(20ms);
    }
  }
  socket.set_option(tcp::no_delay(true));
  return {std::move(socket)};
}

task play_server(const server_part& part, acceptor_options options, any_socket socket) {
  cue other(std::move(socket));
  acceptor listener(co_await asio::this_coro::executor, site::here().local, options);
  co_await other.exchange(listener.local_endpoint());
  co_await part(listener, other);
  co_await other.meet();
}

task play_client(const client_part& part, any_socket socket) {
  cue other(std::move(socket));
  const endpoint where = co_await other.exchange(endpoint());
  co_await part(where, other);
  co_await other.meet();
}

task play_connected(const connected_part& part, connection link, cue& other) {
  const memory_region memory = link.domain().allocate(end::memory_size, full_access(link));
  const remote_buffer theirs = co_await other.exchange(memory.remote());
  end self{std::move(link), memory, theirs, other};
  co_await part(self);
  co_await other.meet();
}

}  // namespace

task cue::meet() { co_await exchange('.'); }

task cue::swap_bytes(asio::const_buffer ours, asio::mutable_buffer theirs) {
  co_await asio::async_write(socket_, ours, asio::deferred);
  co_await asio::async_read(socket_, theirs, asio::deferred);
}

void duet(asio::io_context& io, const server_part& server, const client_part& client,
          const acceptor_options& options) {
  const site& here = site::here();
  if (here.peer) {
    any_socket socket = socket_to_other_guest(io, here, *here.peer);
    run(io, here.plays_server ? play_server(server, options, std::move(socket))
                              : play_client(client, std::move(socket)));
    return;
  }
  asio::local::stream_protocol::socket server_side(io);
  asio::local::stream_protocol::socket client_side(io);
  asio::local::connect_pair(server_side, client_side);
  spawn(io, play_server(server, options, std::move(server_side)));
  run(io, play_client(client, std::move(client_side)));
}

void connected_duet(asio::io_context& io, const connected_part& server,
                    const connected_part& client, const link_options& options) {
  duet(
      io,
      [&](acceptor& listener, cue& other) -> task {
        connection link(co_await listener.async_next_request(), options.server);
        lend(link, options.lent);
        co_await link.async_accept();
        co_await play_connected(server, std::move(link), other);
      },
      [&](endpoint where, cue& other) -> task {
        connection link(io, options.client);
        co_await link.async_resolve(where);
        lend(link, options.lent);
        co_await link.async_connect(where);
        co_await play_connected(client, std::move(link), other);
      });
}

}  // namespace rdmasio::test
