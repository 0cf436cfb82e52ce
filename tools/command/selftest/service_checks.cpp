// A `server` with threads of its own, and a `connection_pool` as its client.
#include <rdmasio/connection_pool.hpp>
#include <rdmasio/server.hpp>

#include "selftest/checks.hpp"
#include "selftest/transfers.hpp"

namespace rdmasio::command::selftest {
namespace {

task echo_stream(stream& client) {
  for (std::string bytes(4096, '\0');;) {
    const std::size_t size = co_await client.async_read_some(asio::buffer(bytes), use_awaitable);
    co_await send_bytes(client, bytes.substr(0, size));
  }
}

/// Serves on two threads, so that requests migrate, until the client is done.
task serve_echo(side& me) {
  me.step("serve");
  server_options<stream> options;
  options.admit = [&me](connection_request& request) {
    return me.is_other_side(request.remote_endpoint());
  };
  const server<stream> service({.count = 2}, me.local(), echo_stream, options);
  me.tell(std::to_string(make_endpoint(service.local_addresses()[0].where).port()));
  co_await me.barrier();
}

task expect_echo(side& me, stream& link) {
  me.step("get an echo");
  const std::string bytes = pattern(10'000, me.next_seed());
  co_await send_bytes(link, bytes);
  const std::string arrived = co_await receive_bytes(link, bytes.size());
  expect_bytes(asio::buffer(arrived), bytes);
}

task use_pool(side& me) {
  me.step("check out two connections");
  connection_pool_options<stream> options;
  options.socket.local = me.source();
  const endpoint where = co_await me.server_endpoint();
  auto& pool = me.make<connection_pool<stream>>(me.executor(), where, options);
  for (int round = 0; round < 2; ++round) {
    lease<stream> one = co_await pool.async_checkout(use_awaitable);
    lease<stream> other = co_await pool.async_checkout(use_awaitable);
    for (lease<stream>* each : {&one, &other}) {
      co_await expect_echo(me, **each);
      each->give_back();
    }
  }
  const std::uint64_t connects = pool.counters().connects;
  expect(connects == 2, "the pool made {} connections instead of 2", connects);
  co_await me.barrier();
}

task pool_check(side& me) { return me.is_client() ? use_pool(me) : serve_echo(me); }

}  // namespace

check_list service_checks() { return {{"service.pool", pool_check}}; }

}  // namespace rdmasio::command::selftest
