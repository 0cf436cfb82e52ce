// Counters and events that need control of the device.
#include "fabric/fabric.hpp"
#include "monitoring/scenes.hpp"
#include "support/captured_log.hpp"

namespace rdmasio::test {
namespace {

using flow_controlled = std::tuple<stream, channel>;

task send_all(stream& to, std::string bytes) { co_await say(to, std::move(bytes)); }
task send_all(channel& to, std::string bytes) {
  for (std::size_t sent = 0; sent < bytes.size(); sent += kib) {
    co_await to.async_send(asio::buffer(asio::buffer(bytes) + sent, kib));
  }
}

task take_all(stream& from, std::size_t size) {
  std::vector<char> room(64 * kib);
  while (size != 0) {
    size -= co_await from.async_read_some(asio::buffer(room, size));
  }
}
task take_all(channel& from, std::size_t size) {
  while (size != 0) {
    const message next = co_await from.async_receive();
    size -= next.size();
  }
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(monitoring_on_fabric, with_context)

BOOST_AUTO_TEST_CASE_TEMPLATE(a_peer_that_does_not_read_is_one_wait_for_credit, Socket,
                              flow_controlled) {
  const server<Socket> host(io, here(), [](Socket& to) -> task {
    for (;;) {
      co_await send_all(to, pattern(256 * kib));
    }
  });
  const auto waits = [&] { return host.counters().rdma.traffic.credit_waits; };
  auto client = client_of<Socket>(io, host);
  run_until(io, [&] { return waits() != 0; });
  while (io.poll() != 0) {
  }
  const std::uint64_t when_stalled = waits();

  // Each of these makes the server try again.
  const std::uint64_t heard = host.counters().rdma.traffic.bytes_received;
  for (unsigned i = 1; i <= 5; ++i) {
    result_of(io, send_all(client, pattern(kib)));
    run_until(io, [&] { return host.counters().rdma.traffic.bytes_received == heard + (i * kib); });
  }
  BOOST_TEST(waits() == when_stalled);
  BOOST_TEST(client.counters().credit_waits == 0U);

  result_of(io, take_all(client, 1024 * kib));
  run_until(io, [&] { return waits() > when_stalled; });
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_slow_link_is_no_wait_for_credit, Socket, flow_controlled) {
  const server<Socket> host(io, here(), echoing);
  auto client = client_of<Socket>(io, host);
  BOOST_TEST(result_of(io, ask(client, "open")) == "open");
  fabric::hold_data_path();
  result_of(io, send_all(client, pattern(4 * kib)));
  io.poll();
  BOOST_TEST(client.counters().credit_waits == 0U);
  fabric::release_data_path();
}

BOOST_AUTO_TEST_CASE(a_streams_windows_are_its_buffers) {
  const server<stream> host(
      io, here(), echoing,
      {.socket = {.send_buffer_size = 8 * kib, .receive_buffer_size = 16 * kib}});
  const std::array clients{client_of(io, host), client_of(io, host)};
  run_until(io, [&] { return host.counters().rdma.open == 2; });
  BOOST_TEST(host.counters().rdma.send_windows == 16 * kib);
  BOOST_TEST(host.counters().rdma.receive_windows == 32 * kib);
}

BOOST_AUTO_TEST_CASE_TEMPLATE(windows_show_their_growth, Socket, flow_controlled) {
  const server<Socket> host(io, here(), [](Socket& from) { return take_all(from, SIZE_MAX); });
  auto client = client_of<Socket>(io, host);
  run_until(io, [&] { return host.counters().rdma.open == 1; });
  const std::size_t at_start = host.counters().rdma.receive_windows;
  while (host.counters().rdma.receive_windows == at_start) {
    result_of(io, send_all(client, pattern(1024 * kib)));
  }
  BOOST_TEST(host.counters().rdma.receive_windows > at_start);
}

BOOST_AUTO_TEST_CASE(locked_memory_is_shown_with_its_limit) {
  fabric::limit_locked_memory(8192 * kib);
  const server<stream> host(io, here(), echoing);
  const stream client = client_of(io, host);
  const memory_region more = protection_domain(device_here(io)).allocate(1024 * kib);
  const process_counters now = counters_of_process();
  BOOST_TEST(now.locked_memory_limit.value_or(0) == 8192 * kib);
  BOOST_TEST(now.locked_memory > more.size());
  BOOST_TEST(now.locked_memory == fabric::locked_memory());
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_connect_that_runs_out_of_time_is_one_failure, Socket,
                              socket_types) {
  const captured_log log(io);
  const auto timeouts = [] {
    return count_of(counters_of_process().failures, asio::error::timed_out);
  };
  const std::uint64_t before = timeouts();
  const server<Socket> host(io, here(), echoing);
  const std::string peer = host.local_addresses().to_string();
  fabric::cut_link("roce0");

  Socket client(io);
  BOOST_TEST(is(wait_for(io, client.async_connect(make_endpoint(host.local_addresses()[0].where),
                                                  timeout(1ms, asio::deferred))),
                asio::error::timed_out));
  run_until(io, [&] { return log.has(" peer=" + peer + " cause=timed_out"); });
  BOOST_TEST(timeouts() == before + 1);

  const connection_pool<Socket> pool(
      io, peer,
      {.limits = {
           .min_size = 1, .connect_timeout = 1ms, .first_backoff = 1h, .longest_backoff = 1h}});
  run_until(io, [&] { return pool.counters().failed_connects != 0; });
  BOOST_TEST(timeouts() == before + 1 + pool.counters().failed_connects);
  fabric::restore("roce0");
}

BOOST_AUTO_TEST_CASE(an_rdma_server_can_be_asked_and_destroyed_after_its_context) {
  auto own = std::make_unique<asio::io_context>();
  const server<stream> host(*own, here(), echoing);
  own.reset();
  BOOST_TEST(host.counters().open == 0U);
}

BOOST_AUTO_TEST_CASE(a_port_that_goes_down_and_up_is_logged) {
  const captured_log log(io);
  const link ends(io);
  fabric::inject_async_event("roce0", IBV_EVENT_PORT_ERR);
  run_until(io, [&] { return log.has("warning port_down device=roce0"); });
  BOOST_TEST(!log.has("port_up"));
  fabric::inject_async_event("roce0", IBV_EVENT_PORT_ACTIVE);
  run_until(io, [&] { return log.has("info port_up device=roce0"); });
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
