#include "support/link.hpp"

namespace rdmasio::test {
namespace {

/// Connects to `target` and accepts on `listener`; returns the server's side.
connection connect_through(asio::io_context& io, acceptor& listener, connection& client,
                           const endpoint& target) {
  connection server(io);
  outcome accepted;
  listener.async_next_request([&](error_code, connection_request request) {
    server = connection(std::move(request));
    server.async_accept(accepted.handler());
  });
  BOOST_TEST_REQUIRE(is(wait_for(io, client.async_connect(target)), {}));
  run_until(io, [&] { return accepted.calls == 1; });
  return server;
}

constexpr std::string_view an_rdma_address = "192.0.2.1";

}  // namespace

BOOST_FIXTURE_TEST_SUITE(addresses, with_context)

BOOST_AUTO_TEST_CASE(a_wildcard_acceptor_serves_every_device_at_once) {
  acceptor listener(io, make_endpoint(":0"));
  const std::uint16_t port = listener.local_endpoint().port();
  connection over_roce(io);
  connection over_iwarp(io);
  const connection first = connect_through(io, listener, over_roce, at("192.0.2.1", port));
  const connection second = connect_through(io, listener, over_iwarp, at("198.51.100.1", port));
  BOOST_TEST(first.domain().device().transport() == transport::roce);
  BOOST_TEST(second.domain().device().transport() == transport::iwarp);

  const memory_region roce_memory = over_roce.domain().allocate(1000);
  BOOST_TEST(is(wait_for(io, over_iwarp.async_send(roce_memory)), error::foreign_buffer));
  BOOST_TEST(mentions(over_iwarp.diagnostics(), "with " + first.domain().device().name()));

  connection misled(io, {}, over_roce.domain());
  BOOST_TEST(
      is(wait_for(io, misled.async_resolve(at("198.51.100.1", port))), error::foreign_domain));
}

BOOST_AUTO_TEST_CASE(loopback_reaches_a_wildcard_or_loopback_acceptor) {
  const bool is_ipv6 = site::here().local.family() == address_family::ipv6;
  const char* const loopback = is_ipv6 ? "::1" : "127.0.0.1";
  for (const char* const bound : {loopback, is_ipv6 ? "::" : "0.0.0.0"}) {
    acceptor listener(io, at(bound));
    connection client(io);
    const connection server =
        connect_through(io, listener, client, at(loopback, listener.local_endpoint().port()));
    BOOST_TEST(server.is_connected());
    BOOST_TEST(!client.remote_endpoint().address().is_loopback());
    connection ported(io);
    BOOST_TEST(connect_through(io, listener, ported,
                               at(is_ipv6 ? "::" : "0.0.0.0", listener.local_endpoint().port()))
                   .is_connected());
  }
}

BOOST_AUTO_TEST_CASE(a_mapped_address_is_the_ipv4_address) {
  const auto mapped = [](const char* ipv4, std::uint16_t port = 0) {
    return asio::ip::tcp::endpoint(asio::ip::make_address(std::string("::ffff:") + ipv4), port);
  };
  for (const char* const address : {"192.0.2.1", "198.51.100.1", "127.0.0.1"}) {
    acceptor listener(io, mapped(address));
    connection client(io, {.local = mapped(address)});
    const connection server =
        connect_through(io, listener, client, mapped(address, listener.local_endpoint().port()));
    BOOST_TEST((server.remote_endpoint().family() == address_family::ipv4));
  }
  BOOST_TEST(datagram_socket(io, mapped("192.0.2.1")).is_open());
  resolver::results_type found;
  resolver names(io);
  names.async_resolve("::ffff:192.0.2.1", "7471", [&](error_code, auto all) { found = all; });
  run_until(io, [&] { return !found.empty(); });
  BOOST_TEST(found.front().to_string() == "192.0.2.1:7471");
}

BOOST_AUTO_TEST_CASE(a_link_local_address_without_a_scope_is_told_so) {
  const endpoint bare = at("fe80::1", 7471);
  connection client(io);
  BOOST_TEST(is(wait_for(io, client.async_connect(bare)), error::malformed_address));
  connection bound(io, {.local = bare});
  BOOST_TEST(is(wait_for(io, bound.async_connect(at("2001:db8::1", 1))), error::malformed_address));
  for (const diagnostics& cause :
       {client.diagnostics(), bound.diagnostics(), failure_of([&] { acceptor(io, bare); }),
        failure_of([&] { datagram_socket(io, bare); })}) {
    BOOST_TEST(mentions(cause, "needs a scope, which is its interface, as in [fe80::1%eth0]"));
  }
}

BOOST_AUTO_TEST_CASE(an_address_without_a_device_names_one_that_has) {
  const endpoint plain = with_port(site::here().without_rdma, 7471);
  acceptor listener(io);
  const diagnostics refusal = failure_of([&] { listener.listen(plain); });
  BOOST_TEST(is(refusal.code, error::no_device_for_address));
  BOOST_TEST(mentions(refusal, an_rdma_address));
  listener.listen(site::here().local);

  connection client(io);
  BOOST_TEST(is(wait_for(io, client.async_connect(plain)), error::no_device_for_address));
  BOOST_TEST(mentions(client.diagnostics(), an_rdma_address));
  BOOST_TEST(is(wait_for(io, client.async_connect(make_endpoint(":0"))), error::malformed_address));
  BOOST_TEST(connect_through(io, listener, client, listener.local_endpoint()).is_connected());
}

BOOST_AUTO_TEST_CASE(a_busy_port_is_address_in_use_with_or_without_a_wildcard) {
  const acceptor first(io, site::here().local);
  const endpoint wildcard =
      at(site::here().local.family() == address_family::ipv6 ? "::" : "0.0.0.0");
  acceptor second(io);
  error_code ec;
  for (const endpoint& where : {site::here().local, wildcard}) {
    second.listen(with_port(where, first.local_endpoint().port()), {}, ec);
    BOOST_TEST(is(ec, asio::error::address_in_use));
  }
  second.listen(wildcard);
  BOOST_TEST(second.is_open());
  second.listen(wildcard, {}, ec);
  BOOST_TEST(is(ec, asio::error::already_open));
}

BOOST_AUTO_TEST_CASE(a_client_can_choose_its_own_address) {
  acceptor listener(io, site::here().local);
  const connection_options options{.local = with_port(site::here().local, 7399)};
  connection client(io, options);
  const connection server = connect_through(io, listener, client, listener.local_endpoint());
  BOOST_TEST(server.remote_endpoint() == with_port(site::here().local, 7399));
}

BOOST_AUTO_TEST_CASE(devices_describe_themselves_and_share_a_default_domain) {
  const link ends(io);
  const device used = ends.client.domain().device();
  const std::vector<device> all = devices();
  BOOST_TEST(std::ranges::count(all, used) == 1);
  BOOST_TEST(used.name() == ibv_get_device_name(used.native_handle()->device));
  BOOST_TEST(used.guid() == ends.client.addresses().device_guid);
  BOOST_TEST((used.default_domain() == ends.server.domain()));
  BOOST_TEST((protection_domain(used) != used.default_domain()));
  BOOST_TEST(used.capabilities().atomics == ends.client.capabilities().atomics);

  std::string own(1000, 'x');
  const memory_region region = used.default_domain().register_memory(asio::buffer(own));
  BOOST_TEST(region.native_handle()->addr == static_cast<void*>(own.data()));
  BOOST_TEST(region.native_handle()->pd == region.domain().native_handle());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
