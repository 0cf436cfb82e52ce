// Addresses as people type them, and a machine without RDMA. No case here needs a device.
#include <net/if.h>
#include <netdb.h>

#include "service/scenes.hpp"

namespace rdmasio::test {
namespace {

std::string port_of(const any_stream::acceptor& listener) {
  return std::to_string(make_endpoint(listener.local_addresses()[0].where).port());
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(addresses, with_context)

BOOST_AUTO_TEST_CASE(lists_are_read_as_people_type_them) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"host:7471", "rdma://host:7471"},
      {"rdma://host:7471,tcp://host:7470", "rdma://host:7471,tcp://host:7470"},
      {"RDMA://Host:1,Tcp://[2001:db8::1]:2", "rdma://Host:1,tcp://[2001:db8::1]:2"},
      {"  rdma:// host : 1 ,\ttcp://[ ::1 ] :2/ ,\n", "rdma://host:1,tcp://[::1]:2"},
      {"[fe80::1%lo]:7471", "rdma://[fe80::1%lo]:7471"},
      {":7471,tcp://:http", "rdma://:7471,tcp://:http"},
      {"ib:[fe80::1]:7,pkey=0x8001,tcp://a:1", "rdma://ib:[fe80::1]:7,pkey=0x8001,tcp://a:1"},
  };
  for (const auto& [typed, meant] : cases) {
    BOOST_TEST(address_list(typed).to_string() == meant);
    BOOST_TEST(address_list(meant).to_string() == meant);
  }
  BOOST_TEST(address_list("ib:[fe80::1]:7,pkey=0x8001,tcp://a:1").size() == 2U);
  const endpoint scoped = make_endpoint(address_list("TCP://[fe80::1%lo]:1")[0].where);
  BOOST_TEST(scoped.address().to_v6().scope_id() == if_nametoindex("lo"));
}

BOOST_AUTO_TEST_CASE(a_mistake_gets_a_message_that_names_it) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"tcp://localhost:70000", "port \"70000\" is not a number from 0 to 65535"},
      {"localhost:-1", "port \"-1\""},
      {"udp://localhost:1", "\"udp\" is an unknown scheme"},
      {"", "list of addresses is empty"},
      {" , ", "list of addresses is empty"},
      {"tcp://localhost:1,localhost", "the port is missing"},
      {"tcp://::1:80", "goes in brackets"},
      {"[::1:80", "closing bracket"},
      {"[fe80::1%nosuch]:1", "no interface named \"nosuch\""},
      {"localhost:1 localhost:2", "separate addresses with commas"},
      {"tcp://localhost:1/path", "has no path"},
      {"tcp://ib:[fe80::1]:7", "TCP cannot use"},
      {std::string("a\0b:1", 5), "null character"},
  };
  any_stream client(io);
  for (const auto& [typed, cause] : cases) {
    BOOST_TEST(is(wait_for(io, client.async_connect(typed)), error::malformed_address));
    BOOST_TEST(mentions(client.diagnostics(), cause));
    BOOST_TEST(mentions(failure_of([&, text = typed] { any_stream::acceptor(io, text); }), cause));
  }
  BOOST_TEST(is(wait_for(io, client.async_connect("tcp://:7470")), error::malformed_address));
  BOOST_TEST(mentions(client.diagnostics(), "the host is empty"));
  BOOST_TEST(is(wait_for(io, client.async_connect("tcp://127.0.0.1:no-such-service")),
                asio::error::service_not_found));
  BOOST_TEST(mentions(client.diagnostics(), "no-such-service"));
  BOOST_TEST(is(failure_of([&] { any_stream::acceptor(io, "tcp://:no-such-service"); }).code,
                asio::error::service_not_found));
}

BOOST_AUTO_TEST_CASE(names_and_wildcards_reach_each_other) {
  any_stream::acceptor listener(io, " TCP://:0 ");
  BOOST_TEST(listener.local_addresses().to_string() == "tcp://0.0.0.0:" + port_of(listener));
  BOOST_TEST(
      connect_to(io, listener, "tcp://localhost:" + port_of(listener)).client.is_connected());

  any_stream::acceptor named(io, "tcp://localhost:0");
  BOOST_TEST(connect_to(io, named, named.local_addresses().to_string()).client.is_connected());
}

BOOST_AUTO_TEST_CASE(a_service_name_stands_for_its_port) {
  BOOST_TEST_REQUIRE(getservbyname("fido", "tcp") != nullptr, "/etc/services is from netbase");
  const auto host = own_loopback();
  any_stream::acceptor listener(io, "tcp://" + host.to_string() + ":fido");
  const stream_pair ends = connect_to(io, listener, "tcp://" + host.to_string() + ":fido");
  BOOST_TEST(ends.client.remote_endpoint() == endpoint(host, 60179));
}

BOOST_AUTO_TEST_CASE(a_mapped_address_is_the_ipv4_address) {
  std::vector<endpoint> seen;
  const auto admit = [&](const endpoint& client) { return seen.push_back(client), true; };
  any_stream::acceptor listener(io, "tcp://[::ffff:127.0.0.1]:0", {.admit = admit});
  const std::string port = port_of(listener);
  BOOST_TEST(listener.local_addresses().to_string() == "tcp://127.0.0.1:" + port);
  for (const std::string host : {"tcp://[::ffff:127.0.0.1]:", "tcp://[::ffff:0.0.0.0]:"}) {
    const stream_pair ends = connect_to(io, listener, host + port);
    BOOST_TEST(ends.client.remote_endpoint().to_string() == "127.0.0.1:" + port);
    BOOST_TEST(seen.back() == ends.client.local_endpoint());

    // Mapped loopback is left to TCP, as loopback is.
    any_stream ported(io);
    ported.connect(asio::ip::tcp::endpoint(make_endpoint(host.substr(6) + port)));
    BOOST_TEST((ported.scheme() == scheme::tcp && ported.passed_over().empty()));
    listener.accept();
  }
}

BOOST_AUTO_TEST_CASE(a_dual_stack_socket_shows_an_ipv4_client_as_such) {
  using asio::ip::tcp;
  endpoint seen;
  const auto admit = [&](const endpoint& client) { return seen = client, true; };
  any_stream::acceptor shared(io, tcp::endpoint(make_endpoint("[::ffff:127.0.0.1]:0")),
                              {.admit = admit});
  BOOST_TEST(shared.local_addresses().to_string() == "tcp://127.0.0.1:" + port_of(shared));
  for (const char* const local : {"[::ffff:127.0.0.2]:0", "127.0.0.2:0", "[::]:0"}) {
    any_stream client(io, tcp::endpoint(make_endpoint(local)));
    client.connect("tcp://[::ffff:127.0.0.1]:" + port_of(shared));
    const any_stream served = shared.accept();
    BOOST_TEST((seen.family() == address_family::ipv4));
    BOOST_TEST((seen == client.local_endpoint() && seen == served.remote_endpoint()));
    BOOST_TEST(served.local_endpoint() == client.remote_endpoint());
  }
}

BOOST_AUTO_TEST_CASE(a_link_local_address_without_a_scope_gets_a_message_that_names_it) {
  const std::string unscoped = "tcp://[fe80::1]:7470";
  const asio::ip::tcp::endpoint ported = make_endpoint("[fe80::1]:7470");
  connection_pool<any_stream> pool(io, unscoped, {.limits = unhurried});
  BOOST_TEST(is(wait_for(io, pool.async_checkout()), error::malformed_address));
  for (const diagnostics& failure :
       {pool.diagnostics(), failure_of([&] { any_stream(io).connect(unscoped); }),
        failure_of([&] { any_stream(io, ported); }),
        failure_of([&] { any_stream::acceptor(io, unscoped); }),
        failure_of([&] { any_stream::acceptor(io, ported); })}) {
    BOOST_TEST(is(failure.code, error::malformed_address));
    BOOST_TEST(mentions(failure, "needs a scope"));
  }
  any_stream::acceptor listener(io, unscoped + "," + tcp_here);
  const std::string both = unscoped + "," + listener.local_addresses().to_string();
  BOOST_TEST(connect_to(io, listener, both).client.is_connected());
}

BOOST_AUTO_TEST_SUITE_END()

// For the real rdma-core, with addresses that no device serves.
BOOST_FIXTURE_TEST_SUITE(without_rdma, with_context, *boost::unit_test::disabled())

BOOST_AUTO_TEST_CASE(both_ends_fall_back_and_say_why) {
  const bool has_devices = !devices().empty();
  const auto is_for_want_of_device = [&](const std::vector<diagnostics>& causes) {
    BOOST_TEST_REQUIRE(causes.size() == 1U);
    BOOST_TEST(mentions(causes[0], "rdma://127.0.0.1:"));
    BOOST_TEST(is(causes[0].code, error::no_device));
  };
  any_stream::acceptor listener(io, "rdma://127.0.0.1:0,tcp://127.0.0.1:0");
  const address_list open = listener.local_addresses();
  stream_pair ends = connect_to(io, listener, "rdma://127.0.0.1:1," + open.to_string());
  run(io, say(ends.client, "hello"));
  run(io, [&]() -> task { BOOST_TEST(co_await hear(ends.server, 5) == "hello"); }());
  if (has_devices) {
    return;  // A developer's machine: what works there is for the other suites.
  }
  is_for_want_of_device(listener.passed_over());
  is_for_want_of_device(ends.client.passed_over());
  BOOST_TEST((ends.client.scheme() == scheme::tcp && ends.server.scheme() == scheme::tcp));
  BOOST_TEST(is(failure_of([&] { any_stream::acceptor(io, ":0"); }).code, error::no_device));

  listener.close();
  any_stream late(io);
  BOOST_TEST(is(wait_for(io, late.async_connect(open.to_string() + ",rdma://127.0.0.1:1")),
                asio::error::connection_refused));
  BOOST_TEST(mentions(late.diagnostics(), "no usable RDMA device"));
}

BOOST_AUTO_TEST_CASE(a_server_and_a_pool_fall_back_too) {
  const server<any_stream> host({.count = 2}, "rdma://127.0.0.1:0,tcp://localhost:0", echoing);
  BOOST_TEST((host.passed_over().size() == 1U || !devices().empty()));
  connection_pool<any_stream> pool(io, "rdma://127.0.0.1:1," + host.local_addresses().to_string());
  run(io, [&]() -> task {
    const lease<any_stream> held = co_await pool.async_checkout();
    BOOST_TEST(co_await ask(*held, "hello") == "hello");
  }());
  BOOST_TEST(mentions(pool.diagnostics(), "rdma://127.0.0.1:1"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
