#include "support/duet.hpp"

#include <thread>

namespace rdmasio::test {
namespace {

using asio::ip::tcp;

constexpr std::uint16_t cue_port = 7000;

task play_server(const server_part& part, acceptor_options options, cue other) {
  acceptor listener(co_await asio::this_coro::executor, site::here().local, options);
  co_await other.exchange(listener.local_endpoint());
  co_await part(listener, other);
  co_await other.meet();
}

task play_client(const client_part& part, cue other) {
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

/// The server's guest listens from its first test on; the client tries until it is there.
cue cue_to_other_guest(asio::io_context& io, const endpoint& local, const endpoint& peer) {
  tcp::socket socket(io);
  if (site::here().plays_server) {
    static asio::io_context listening;
    static tcp::acceptor listener(listening, tcp::endpoint(with_port(local, cue_port)));
    listener.accept(socket);
  } else {
    const tcp::endpoint server(with_port(peer, cue_port));
    for (error_code refused; socket.connect(server, refused); socket.close()) {
      std::this_thread::sleep_for(20ms);
    }
  }
  socket.set_option(tcp::no_delay(true));
  return cue(std::move(socket));
}

void duet(asio::io_context& io, const server_part& server, const client_part& client,
          const acceptor_options& options) {
  const site& here = site::here();
  if (here.peer) {
    cue other = cue_to_other_guest(io, here.local, *here.peer);
    run(io, here.plays_server ? play_server(server, options, std::move(other))
                              : play_client(client, std::move(other)));
    return;
  }
  asio::local::stream_protocol::socket server_side(io);
  asio::local::stream_protocol::socket client_side(io);
  asio::local::connect_pair(server_side, client_side);
  spawn(io, play_server(server, options, cue(std::move(server_side))));
  run(io, play_client(client, cue(std::move(client_side))));
}

void connected_duet(asio::io_context& io, const connected_part& server,
                    const connected_part& client, const link_options& options) {
  duet(
      io,
      [&](acceptor& listener, cue& other) -> task {
        connection link(co_await listener.async_next_request(), options.server);
        post_receives(link, options.receives);
        co_await link.async_accept();
        co_await play_connected(server, std::move(link), other);
      },
      [&](endpoint where, cue& other) -> task {
        connection link(io, options.client);
        co_await link.async_resolve(where);
        post_receives(link, options.receives);
        co_await link.async_connect(where);
        co_await play_connected(client, std::move(link), other);
      });
}

}  // namespace rdmasio::test
