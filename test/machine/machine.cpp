// These run only in a guest, whose links and devices they add, change and remove.
#include <sys/resource.h>

#include <array>

#include "support/duet.hpp"
#include "support/shell.hpp"

namespace rdmasio::test {
namespace {

device_event_type next_port_event(asio::io_context& io, device_monitor& monitor) {
  device_event event{device_event_type::address_change};
  while (event.type == device_event_type::address_change) {
    outcome result;
    monitor.async_next_event([&](error_code ec, device_event next) {
      result.handler()(ec);
      event = next;
    });
    run_until(io, [&] { return result.calls == 1; });
    BOOST_TEST_REQUIRE(is(result.code, {}));
  }
  return event.type;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(one_guest, with_context)

BOOST_AUTO_TEST_CASE(removing_a_device_fails_its_operations_and_finishes) {
  link bystander(io);
  for (const char* const kind : {"rxe", "siw"}) {
    spare_device spare(io, kind);
    link ends(io, {.address = spare.address});
    const memory_region still_held = ends.client.domain().allocate(4096);
    acceptor listener(io, spare.address);
    device_monitor monitor(io, ends.client.domain().device());
    std::array<outcome, 2> results;
    ends.server.async_receive(results[0].handler());
    listener.async_next_request(results[1].handler());

    spare.remove();
    run_until(io, [&] { return results[0].calls == 1 && results[1].calls == 1; });
    BOOST_TEST(is(results[0].code, error::device_removed));
    BOOST_TEST(is(results[1].code, error::device_removed));
    BOOST_TEST((next_port_event(io, monitor) == device_event_type::removal));
    BOOST_TEST(is(wait_for(io, monitor.async_next_event()), error::device_removed));
    BOOST_TEST(still_held.native_handle() == nullptr);
    BOOST_TEST(is(failure_of([&] { std::ignore = still_held.domain().allocate(1); }).code,
                  error::device_removed));

    spare.add();
    BOOST_TEST(link(io, {.address = spare.address}).client.is_connected());
  }
  bystander.client.post_send(asio::buffer("unaffected"));
  BOOST_TEST(is(wait_for(io, bystander.server.async_receive()), {}));
}

BOOST_AUTO_TEST_CASE(an_idle_wildcard_acceptor_does_not_hold_up_a_removal) {
  spare_device spare(io, "rxe");
  BOOST_TEST(devices().size() == 3U);
  const acceptor listener(io, make_endpoint(":0"));
  spare.remove();
  BOOST_TEST(devices().size() == 2U);
  BOOST_TEST(listener.is_open());
}

BOOST_AUTO_TEST_CASE(port_events_can_be_awaited) {
  const acceptor keeps_watch(io, site::here().local);
  for (const char* const kind : {"rxe", "siw"}) {
    const spare_device spare(io, kind);
    cm_id probe(io);
    probe.bind(spare.address);
    device_monitor monitor(io, probe.device());
    shell(io, "ip link set spare down");
    BOOST_TEST((next_port_event(io, monitor) == device_event_type::port_down));
    shell(io, "ip link set spare up");
    while (next_port_event(io, monitor) != device_event_type::port_up) {
    }
  }
}

BOOST_AUTO_TEST_CASE(running_out_of_descriptors_removes_no_device) {
  link ends(io);
  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit none{0, before.rlim_max};
  setrlimit(RLIMIT_NOFILE, &none);
  const std::size_t found = devices().size();
  setrlimit(RLIMIT_NOFILE, &before);
  BOOST_TEST(found == 2U);
  ends.client.post_send(asio::buffer("unaffected"));
  BOOST_TEST(is(wait_for(io, ends.server.async_receive()), {}));
}

BOOST_AUTO_TEST_CASE(silent_iwarp_peers_delay_nobody_and_let_go_of_their_threads) {
  std::vector<connection> stuck;
  std::array<outcome, 8> results;
  for (outcome& result : results) {
    stuck.emplace_back(io).async_connect(at("198.51.100.99", 7471), timeout(2s, result.handler()));
  }
  const link good(io, {.address = at("198.51.100.1")});
  BOOST_TEST(good.client.is_connected());
  run_until(io, [&] { return std::ranges::all_of(results, &outcome::calls); });
  for (const outcome& result : results) {
    BOOST_TEST(is(result.code, asio::error::timed_out));
  }
  // The fixture then finds nothing left, long before TCP would have given up.
}

BOOST_AUTO_TEST_CASE(a_native_address_on_roce_resolves_but_says_that_it_cannot_connect) {
  const acceptor listener(io, make_endpoint("ib:[::]:7471"));
  BOOST_TEST(listener.local_endpoint().infiniband().service_id == 0x01061d2fU);
  cm_id id(io);
  const endpoint target = make_endpoint("ib:[::ffff:192.0.2.1]:7471");
  BOOST_TEST(is(wait_for(io, id.async_resolve_address(target)), {}));
  BOOST_TEST((id.remote_endpoint().infiniband().gid == target.infiniband().gid));
  BOOST_TEST(is(wait_for(io, id.async_resolve_route()), error::not_supported));
  BOOST_TEST(mentions(id.diagnostics(), "can listen and resolve, but not connect"));
}

BOOST_AUTO_TEST_SUITE_END()

// Run with a limit of 1 MiB, and without the capability that exempts root from it.
BOOST_FIXTURE_TEST_CASE(locked_memory_limit, with_context) {
  for (const char* const address : {"192.0.2.1", "198.51.100.1"}) {
    link ends(io, {.address = at(address)});
    const diagnostics refusal =
        failure_of([&] { std::ignore = ends.client.domain().allocate(2'000'000); });
    BOOST_TEST(is(refusal.code, error::locked_memory_limit));
    BOOST_TEST(mentions(refusal, "2000000 more bytes are needed; the limit is 1048576 bytes"));
    BOOST_TEST(is(wait_for(io, ends.client.async_send(ends.client.domain().allocate(1000))), {}));
  }
}

BOOST_FIXTURE_TEST_SUITE(two_guests, with_context)

BOOST_AUTO_TEST_CASE(an_address_that_nobody_has_is_unreachable) {
  connection client(io);
  BOOST_TEST(is(wait_for(io, client.async_connect(site::here().unassigned)),
                asio::error::host_unreachable));
}

BOOST_AUTO_TEST_CASE(a_loopback_acceptor_admits_no_other_machine) {
  duet(
      io,
      [this](acceptor& /*listener*/, cue& other) -> task {
        acceptor local_only(io, make_endpoint("127.0.0.1:0"));
        co_await other.exchange(local_only.local_endpoint());
        co_await other.meet();
        const error_code ec = co_await code_of(local_only.async_next_request(timeout(0s)));
        BOOST_TEST(is(ec, asio::error::timed_out));
      },
      [this](endpoint /*where*/, cue& other) -> task {
        const endpoint where = co_await other.exchange(endpoint());
        connection client(io);
        const error_code ec = co_await code_of(client.async_connect(where));
        BOOST_TEST(is(ec, error::rejected));
        co_await other.meet();
      });
}

BOOST_AUTO_TEST_CASE(a_client_with_a_larger_mtu_is_rejected_in_words) {
  duet(
      io,
      [](acceptor& /*listener*/, cue& other) -> task {
        const changed_mtu smaller(1500);
        co_await other.meet();
        co_await other.meet();
      },
      [this](endpoint where, cue& other) -> task {
        co_await other.meet();
        connection client(io);
        const error_code ec = co_await code_of(client.async_connect(where));
        BOOST_TEST(is(ec, error::rejected));
        BOOST_TEST(mentions(client.diagnostics(), "and the server's only 1024"));
        co_await other.meet();
      });
}

BOOST_AUTO_TEST_CASE(the_default_parameters_notice_a_dead_peer) {
  connected_duet(
      io, [](end& /*self*/) -> task { co_return; },
      [](end& self) -> task {
        const impaired_link cut("loss 100%");
        const auto [ec, size] = co_await self.link.async_send(self.memory.slice(0, 1000), checked);
        BOOST_TEST(is(ec, asio::error::timed_out));
      });
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
