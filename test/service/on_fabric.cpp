#include "fabric/fabric.hpp"
#include "service/scenes.hpp"

namespace rdmasio::test {
namespace {

using socket_types_with_sends = std::tuple<stream, channel, connection>;

task put_out(stream& socket, const std::string& text) { return say(socket, text); }

template <class Socket>
task put_out(Socket& socket, const std::string& text) {
  if constexpr (std::same_as<Socket, connection>) {
    socket.post_send(asio::buffer(text));
  } else {
    co_await socket.async_send(asio::buffer(text));
  }
  co_return;
}

task take_in(stream& socket, std::string& text) { text = co_await hear(socket, 4); }

template <class Socket>
task take_in(Socket& socket, std::string& text) {
  if constexpr (std::same_as<Socket, connection>) {
    post_receives(socket, 1);
    co_await socket.async_accept();
  }
  const auto heard = co_await socket.async_receive();
  text = text_of(heard.data());
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(services_on_fabric, with_context)

BOOST_AUTO_TEST_CASE(a_server_listens_again_when_its_device_comes_back) {
  cm_id probe(io);
  probe.bind(site::here().local);
  const std::string name = probe.device().name();
  probe.close();
  outlast_device(
      io, site::here().local, [&] { fabric::remove_device(name); },
      [&] {
        run_until(io, [&] { return fabric::removal_finished(name); });
        fabric::add_device(name);
      });
}

BOOST_AUTO_TEST_CASE(the_first_device_is_found_off_the_contexts_thread) {
  const std::string name = [] {
    asio::io_context other;
    return device_here(other).name();
  }();
  fabric::remove_all_devices();
  BOOST_TEST(devices().empty());
  const server<any_stream> host(io, rdma_here() + "," + tcp_here, echoing);
  any_stream::acceptor shared(io, {asio::ip::tcp::v4(), 0});
  BOOST_TEST(is(host.passed_over().at(0).code, error::no_device));
  const std::size_t scans = fabric::call_count("rdma_get_devices");
  const std::size_t scans_here = fabric::loop_call_count("rdma_get_devices");
  run_until(io, [&] { return fabric::call_count("rdma_get_devices") > scans; });

  fabric::add_device(name);
  run_until(io, [&] { return host.passed_over().empty() && shared.passed_over().empty(); });
  BOOST_TEST(fabric::loop_call_count("rdma_get_devices") == scans_here);
  stream client = client_of(io, host);
  BOOST_TEST(result_of(io, ask(client, "hello")) == "hello");
}

BOOST_AUTO_TEST_CASE(a_listeners_failure_comes_with_its_diagnostics) {
  const std::string name = device_here(io).name();
  diagnostics failure;
  const server<stream> host(io, rdma_here(), echoing,
                            {.on_failure = [&](const diagnostics& each) { failure = each; }});
  fabric::remove_device(name);
  run_until(io, [&] { return failure.code.failed() && fabric::removal_finished(name); });
  BOOST_TEST(failure.device == name);
}

BOOST_AUTO_TEST_CASE_TEMPLATE(what_was_sent_on_a_lease_outlasts_its_pool, Socket,
                              socket_types_with_sends) {
  std::string heard;
  const server<Socket> host(io, rdma_here(),
                            [&](Socket& socket) { return take_in(socket, heard); });
  {
    connection_pool<Socket> pool(io, host.local_addresses(), {.limits = unhurried});
    lease<Socket> held = result_of(io, pool.async_checkout(asio::use_awaitable));
    fabric::hold_data_path();
    result_of(io, put_out(*held, "last"));
    held.give_back();
  }
  fabric::release_data_path();
  run_until(io, [&] { return host.counters().open == 0; });
  BOOST_TEST(heard == "last");
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_reply_that_is_stuck_is_counted_and_reported, Socket,
                              socket_types_with_sends) {
  diagnostics failure;
  server_options<Socket> options{.on_failure = [&](const diagnostics& each) { failure = each; }};
  if constexpr (std::same_as<Socket, connection>) {
    options.socket.timeouts.disconnect = 20ms;
  } else {
    options.socket.timeouts.close = 20ms;
  }
  std::string heard;
  const auto handler = [&](Socket& socket) -> task {
    co_await take_in(socket, heard);
    fabric::hold_data_path();
    co_await put_out(socket, heard);
  };
  const server<Socket> host(io, rdma_here(), handler, options);
  auto client = client_of<Socket>(io, host);
  result_of(io, put_out(client, "ping"));
  run_until(io, [&] { return !heard.empty() && host.counters().open == 0; });
  BOOST_TEST(is(failure.code, error::undelivered));
  BOOST_TEST(host.counters().failed == 1U);
  fabric::release_data_path();
}

BOOST_AUTO_TEST_CASE(a_client_for_which_memory_is_lacking_costs_no_other) {
  diagnostics failure;
  server<stream> host(io, rdma_here(), echoing,
                      {.socket = {.receive_buffer_size = 4 << 20},
                       .on_failure = [&](const diagnostics& each) { failure = each; }});
  fabric::limit_locked_memory(1 << 20);
  stream unlucky(io);
  BOOST_TEST(wait_for(io, unlucky.async_connect(endpoint_of(host))).failed());
  run_until(io, [&] { return host.counters().failed == 1; });
  BOOST_TEST(mentions(failure, "serve "));
  BOOST_TEST(host.counters().open == 0U);

  fabric::limit_locked_memory(64 << 20);
  stream client = client_of(io, host);
  BOOST_TEST(result_of(io, ask(client, "hello")) == "hello");
}

BOOST_AUTO_TEST_CASE(a_stop_does_not_outwait_its_deadline_for_undelivered_data) {
  bool has_returned = false;
  server<stream> host(io, rdma_here(), [&](stream& socket) -> task {
    co_await hear(socket, 1);
    fabric::hold_data_path();
    co_await say(socket, "stuck");
    has_returned = true;
  });
  stream client = client_of(io, host);
  result_of(io, say(client, "x"));
  run_until(io, [&] { return has_returned; });
  host.stop(20ms);
  BOOST_TEST(is(wait_for(io, host.async_wait()), {}));
  BOOST_TEST(host.counters().cut_off == 1U);
  client.abort();
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
