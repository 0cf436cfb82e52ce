#include "fabric/fabric.hpp"
#include "service/scenes.hpp"

namespace rdmasio::test {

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
