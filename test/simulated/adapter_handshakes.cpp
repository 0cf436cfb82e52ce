// Finding, listening and connecting on adapters: sick devices, bonds, subnet managers and drivers.
#include <atomic>
#include <future>

#include "sockets/sockets.hpp"
#include "support/captured_log.hpp"

namespace rdmasio::test {
namespace {

bool is_listed(const simulated_device& on) {
  return std::ranges::any_of(devices(), [&](const device& each) { return each.name() == on.name; });
}

/// The calls that wait for an adapter's firmware.
std::size_t firmware_commands_on_the_loop() {
  std::size_t total = 0;
  for (const char* const name : {"ibv_alloc_pd", "ibv_dealloc_pd", "rdma_create_qp_ex",
                                 "ibv_destroy_qp", "ibv_reg_mr", "ibv_dereg_mr"}) {
    total += fabric::loop_call_count(name);
  }
  return total;
}

template <class Socket, class Acceptor>
Socket accept_from(asio::io_context& io, Acceptor& listener, Socket& client,
                   const endpoint& where) {
  outcome connected;
  client.async_connect(where, connected.handler());
  auto [code, server] = values_of<Socket>(io, listener.async_accept());
  BOOST_REQUIRE(is(code, {}));
  BOOST_REQUIRE(is(result_of(io, connected), {}));
  return std::move(server);
}

BOOST_FIXTURE_TEST_SUITE(adapter_handshakes, with_context)

BOOST_AUTO_TEST_CASE(a_device_without_a_guid_is_refused_by_name_and_harms_no_other) {
  plug_in_again(mlx5, {.lacks_guid = true});
  connection client(io);
  BOOST_TEST(
      is(wait_for(io, client.async_connect(at(mlx5.address, 1))), error::no_device_for_address));
  BOOST_TEST(mentions(client.diagnostics(), "node GUID of zero"));
  BOOST_TEST(mentions(failure_of([&] { acceptor(io, at(mlx5.address)); }), "node GUID of zero"));
  BOOST_TEST(
      mentions(failure_of([&] { datagram_socket(io, at(mlx5.address)); }), "node GUID of zero"));
  link ends(io, hns.options());
  BOOST_TEST(carries_data(io, ends));
}

BOOST_AUTO_TEST_CASE(a_device_that_cannot_be_queried_is_passed_over) {
  plug_in_again(mlx5, {.fails_port_query = true});
  BOOST_TEST((!is_listed(mlx5) && is_listed(hns)));
  link ends(io, hns.options());
  BOOST_TEST(carries_data(io, ends));
  connection client(io);
  BOOST_TEST(wait_for(io, client.async_connect(at(mlx5.address, 1))).value() == EIO);
  BOOST_TEST(mentions(client.diagnostics(), "query a port for 198.18.2.1:1 on mlx5_0"));
}

BOOST_AUTO_TEST_CASE(a_client_whose_packets_are_too_large_is_rejected_in_words) {
  fabric::set_mtu(mlx5.name, IBV_MTU_4096);
  const captured_log log(io);
  const acceptor listener(io, at(hns.address));
  connection client(io, {.local = at(mlx5.address)});
  BOOST_TEST(is(wait_for(io, client.async_connect(listener.local_endpoint())), error::rejected));
  const std::string words = "the client's RDMA MTU is 4096 and the server's only 1024";
  BOOST_TEST(mentions(client.diagnostics(), words));
  BOOST_TEST((client.rejection().refused_by() == refuser::stack));
  BOOST_TEST(log.has(words));

  link smaller(io, {.client = {.local = at(hns.address)}, .address = at(mlx5.address)});
  BOOST_TEST(carries_data(io, smaller));
  fabric::set_mtu(hns.name, IBV_MTU_4096);
  link mended(io, {.client = {.local = at(mlx5.address)}, .address = at(hns.address)});
  BOOST_TEST(carries_data(io, mended));
}

BOOST_AUTO_TEST_CASE(an_acceptor_follows_its_address_to_another_device) {
  const captured_log log(io);
  stream::acceptor listener(io, at(mlx5.address));
  const endpoint where = listener.local_endpoint();
  fabric::fail_call("rdma_bind_addr", 1, EADDRNOTAVAIL);
  fabric::fail_over(mlx5.name, mlx5_without_ece.name);
  run_until(io, [&] {
    return log.has("listening local=rdma://" + where.to_string() + " device=mlx5_1");
  });
  BOOST_TEST(log.has("trying again, as the address has moved"));
  BOOST_TEST(listener.local_endpoint() == where);
  stream client(io);
  stream server = accept_from(io, listener, client, where);
  BOOST_TEST(carries_both_ways(io, client, server));
}

BOOST_AUTO_TEST_CASE(a_busy_subnet_manager_is_asked_again_until_the_deadline) {
  fabric::ignore_path_queries(2);
  link ends(io, ib0.options());
  BOOST_TEST(carries_data(io, ends));
  BOOST_TEST(fabric::call_count("rdma_resolve_route") == 3U);

  fabric::ignore_path_queries(SIZE_MAX);
  connection client(io, {.timeouts = {.handshake = 500ms}});
  BOOST_TEST(is(wait_for(io, client.async_connect(at(ib0.address, 1))), asio::error::timed_out));
  BOOST_TEST(mentions(client.diagnostics(), "no path from the subnet manager"));

  cm_id without_deadline(io);
  BOOST_TEST(is(wait_for(io, without_deadline.async_resolve_address(at(ib0.address, 1))), {}));
  BOOST_TEST(
      is(wait_for(io, without_deadline.async_resolve_route()), asio::error::host_unreachable));
}

BOOST_AUTO_TEST_CASE(a_client_that_serves_no_reads_can_make_its_own) {
  for (const simulated_device& on : adapters) {
    BOOST_TEST_INFO_SCOPE(on.name);
    link ends(io, {.client = {.parameters = {.incoming_reads = 0}}, .address = at(on.address)});
    const memory_region theirs = ends.server.domain().allocate(4, {.access = remote_access::read});
    const memory_region ours = ends.client.domain().allocate(4);
    put(theirs, "read");
    BOOST_TEST(is(wait_for(io, ends.client.async_read(ours, theirs.remote())), {}));
    BOOST_TEST(text_of(ours.buffer()) == "read");
  }
}

BOOST_AUTO_TEST_CASE(streams_come_and_go_without_firmware_commands_on_the_loop) {
  stream::acceptor listener(io, at(mlx5.address));
  const std::size_t before = firmware_commands_on_the_loop();
  {
    stream client(io);
    stream server = accept_from(io, listener, client, listener.local_endpoint());
    BOOST_TEST(carries_both_ways(io, client, server));
  }
  run_until(io, [] { return fabric::live_objects().qps + fabric::live_objects().mrs == 0; });
  BOOST_TEST(firmware_commands_on_the_loop() == before);
}

BOOST_AUTO_TEST_CASE(an_acceptor_goes_on_when_a_helper_cannot_create_a_clients_queues) {
  stream::acceptor listener(io, at(mlx5.address));
  stream unlucky(io);
  outcome refused;
  outcome accepted;
  fabric::fail_call("rdma_create_qp_ex", 2, ENOMEM);
  fabric::fail_call("rdma_create_qp_ex", 3, ENOMEM);  // It tries once more.
  unlucky.async_connect(listener.local_endpoint(), refused.handler());
  stream server(io);
  listener.async_accept(server, accepted.handler());
  BOOST_TEST(is(result_of(io, refused), error::rejected));
  BOOST_TEST(accepted.calls == 0);
  run_until(io, [&] { return listener.diagnostics().code.failed(); });
  BOOST_TEST(counters_of(io).failed_handshakes == 2U);  // One for each side.
  stream client(io);
  BOOST_TEST(is(wait_for(io, client.async_connect(listener.local_endpoint())), {}));
  BOOST_TEST(is(result_of(io, accepted), {}));
  BOOST_TEST(carries_both_ways(io, client, server));
}

BOOST_AUTO_TEST_CASE(cancel_and_close_reach_an_accept_that_waits_for_its_queues) {
  for (const bool closes : {false, true}) {
    stream::acceptor listener(io, at(mlx5.address));
    stream client(io);
    stream server(io);
    outcome accepted;
    client.async_connect(listener.local_endpoint(), asio::detached);
    run_until(io, [] { return fabric::live_objects().qps == 1; });
    std::atomic<bool> is_creating = false;
    std::promise<void> go_on;
    fabric::before_next_call("ibv_alloc_pd", [&, signal = go_on.get_future().share()] {
      is_creating = true;
      signal.wait();
    });
    listener.async_accept(server, accepted.handler());
    run_until(io, [&] { return is_creating.load(); });
    if (closes) {
      listener.close();
    } else {
      listener.cancel();
      fabric::fail_call("ibv_reg_mr", 1, EIO);
    }
    go_on.set_value();
    BOOST_TEST(is(result_of(io, accepted), asio::error::operation_aborted));
    BOOST_TEST(!server.is_open());
    client.abort();
    run_until(io, [] { return fabric::live_objects().qps == 0; });
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
