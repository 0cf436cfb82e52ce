#include "addresses.hpp"
#include "background_notes.hpp"
#include "commands.hpp"
#include "socket_end.hpp"
#include "standard_end.hpp"

namespace rdmasio::command {
namespace {

/// A reader such as a pager may take its time. Keepalive finds one that has gone.
constexpr std::chrono::hours longest_close{24};

asio::awaitable<any_stream> open_connection(address_list addresses, const cat_settings& wanted) {
  const any_stream_options options = options_for(wanted.relay, longest_close);
  if (wanted.listens) {
    any_stream::acceptor acceptor = listen(co_await asio::this_coro::executor, addresses, options);
    auto [failure, client] = co_await acceptor.async_accept(with_code);
    check(failure, acceptor, "accept a client");
    co_return std::move(client);
  }
  any_stream server = co_await connect(addresses, options);
  for (const diagnostics& each : server.passed_over()) note("passed over: {}", each.message());
  co_return server;
}

task converse(address_list addresses, const cat_settings& wanted) {
  const auto executor = co_await asio::this_coro::executor;
  // Until there is a peer, only the library's log tells of a client that it turns away.
  if (wanted.listens) configure(executor, {.logger = warning_logger()});
  socket_end peer(co_await open_connection(addresses, wanted));
  configure(executor, {});
  if (wanted.relay.verbose) note("connected to {}", peer.name());
  standard_end here(executor, !wanted.has_no_input);
  co_await both(relay(here, peer, std::nullopt), here.await_output());
  if (wanted.relay.verbose) note("closed after {}", peer.traffic());
}

}  // namespace

int execute(const cat_settings& wanted) {
  const purpose use = wanted.listens ? purpose::listen : purpose::connect;
  const background_notes notes;
  run(converse(parse_addresses(wanted.addresses, use), wanted)).throw_failure_or_signal();
  return 0;
}

}  // namespace rdmasio::command
