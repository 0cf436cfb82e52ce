#include "support/link.hpp"

namespace rdmasio::test {
namespace {

task accept_one(acceptor& listener, connection& server, link_options options) {
  server =
      connection(server.get_executor(), co_await listener.async_next_request(), options.server);
  post_receives(server, options.receives);
  co_await server.async_accept();
}

}  // namespace

void post_receives(connection& to, std::size_t count) {
  if (count == 0) {
    return;
  }
  const memory_region memory = to.domain().allocate(count * slot_size);
  for (std::size_t slot = 0; slot < count; ++slot) {
    to.post_receive(memory.slice(slot * slot_size, slot_size));
  }
}

remote_access full_access(const connection& over) {
  const bool has_atomics = over.domain().device().capabilities().atomics;
  return remote_access::read | remote_access::write |
         (has_atomics ? remote_access::atomic : remote_access::none);
}

task join(connection& client, connection& server, link_options options) {
  using asio::experimental::awaitable_operators::operator&&;
  acceptor listener(server.get_executor(), options.address ? *options.address : site::here().local);
  co_await client.async_resolve(listener.local_endpoint());
  post_receives(client, options.receives);
  co_await (client.async_connect(listener.local_endpoint(), asio::use_awaitable) &&
            accept_one(listener, server, options));
}

link::link(asio::io_context& io, const link_options& options)
    : client(io, options.client), server(io) {
  run(io, join(client, server, options));
}

}  // namespace rdmasio::test
