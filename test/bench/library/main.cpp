// The library as a contestant: coroutines, and default options but for the waiting.
//
//   bench_rdmasio connection|stream|channel|buffers|slices server|client ADDRESS PORT WORKLOAD
//
// A `channel` sends from ordinary memory and receives a `message`. With `buffers` it receives into
// ordinary memory, and with `slices` both ends use registered memory.
#include <rdmasio/rdmasio.hpp>

#include "library/exchanges.hpp"
#include "library/running.hpp"
#include "library/sockets.hpp"

namespace rdmasio::bench {
namespace {

namespace asio = boost::asio;

// The baseline's queue sizes.
constexpr connection_options options{
    .queues = {.send_depth = 4 * send_depth, .receive_depth = receive_depth}};

bool is_source(const command_line& command) {
  return (command.work.kind == exchange::write) == (command.side == role::client);
}

void prepare_memory(contestant& self, const command_line& command) {
  const protection_domain domain = self.link.domain();
  const memory_region messages = domain.allocate(receive_depth * message_size);
  for (std::size_t i = 0; i < receive_depth; ++i) {
    self.link.post_receive(messages.slice(i * message_size, message_size));
  }
  self.bulk = domain.allocate(bulk_memory_size, remote_access::read | remote_access::write);
  if (command.work.is_bulk() && is_source(command)) {
    fill_bulk({self.bulk.data(), self.bulk.size()});
  }
}

asio::awaitable<void> establish(contestant& self, const command_line& command) {
  const endpoint where(asio::ip::make_address(command.address), command.port);
  if (command.side == role::server) {
    acceptor listener(self.link.get_executor(), where);
    announce_listening();
    self.link = connection(co_await listener.async_next_request(), options);
    prepare_memory(self, command);
    const auto description = self.bulk.remote().encode();
    co_await self.link.async_accept(asio::buffer(description));
  } else {
    co_await self.link.async_resolve(where);
    prepare_memory(self, command);
    co_await self.link.async_connect(where);
    self.server_bulk = remote_buffer::decode(self.link.private_data());
    let_accept_finish();
  }
}

asio::awaitable<void> compete(contestant& self, const command_line& command) {
  if (command.work.kind == exchange::flow) {
    throw std::invalid_argument("a connection has no flow control");
  }
  if (command.work.is_paged()) {
    throw std::invalid_argument("a connection has no batches");
  }
  co_await establish(self, command);
  co_await run_phase(self, command, command.work.warm_up);
  auto measured = run_phase(self, command, command.work.measured);
  const meter running;
  co_await std::move(measured);
  const measurement result = running.stop();

  if (command.side == role::server) {
    co_await self.link.async_wait_disconnect();
  } else {
    co_await self.link.async_disconnect();
  }
  if (command.work.is_bulk() && !is_source(command)) {
    check_bulk({self.bulk.data(), self.bulk.size()});
  }
  report(command, result);
}

void run(std::span<char* const> arguments) {
  const std::string layer = arguments.empty() ? "" : arguments[0];
  const command_line command = parse_command_line(arguments.subspan(layer.empty() ? 0 : 1));
  asio::io_context io(1);
  configure(io.get_executor(), {.waiting = static_cast<wait_mode>(command.mode)});
  if (layer == "connection") {
    contestant self{connection(io, options), {}, {}};
    run_to_end(io, compete(self, command));
  } else if (layer == "stream") {
    stream link(io);
    run_to_end(io, compete(link, command));
  } else if (layer == "channel") {
    channel link(io);
    run_to_end(io, compete(link, command));
  } else if (layer == "buffers") {
    channel link(io);
    run_to_end(io, compete_between_buffers(link, command));
  } else if (layer == "slices") {
    channel link(io);
    run_to_end(io, compete_between_slices(link, command));
  } else {
    throw std::invalid_argument(
        "the first argument is connection, stream, channel, buffers or slices");
  }
}

}  // namespace
}  // namespace rdmasio::bench

int main(int argc, char** argv) {
  return rdmasio::bench::guarded_main(argc, argv, rdmasio::bench::run);
}
