// What only hardware has: native InfiniBand, creation flags, iWARP's own statuses and failover.
#include <algorithm>

#include "simulated/scenes.hpp"

namespace rdmasio::test {
namespace {

constexpr std::uint32_t simulated_vendor = 0x15b3;

endpoint native_server() { return make_endpoint("ib:[fe80::2:c903:0:1]:7471"); }

std::uint32_t ece_of(const connection& end) {
  ibv_ece found{};
  BOOST_REQUIRE(ibv_query_ece(end.native_queue_pair(), &found) == 0);
  return found.options;
}

struct native_listener : with_context {
  /// A queue pair for a bare `cm_id` to name in its handshake.
  std::uint32_t spare_queue_pair() {
    BOOST_REQUIRE(is(wait_for(io, spare.async_resolve(native_server())), {}));
    return spare.native_queue_pair()->qp_num;
  }

  acceptor listener{io, native_server()};
  connection spare{io};
};

BOOST_AUTO_TEST_SUITE(hardware)

BOOST_FIXTURE_TEST_CASE(native_endpoints_are_whole_on_both_sides, with_context) {
  const endpoint from = with_port(native_server(), 7000);
  link ends(io, {.client = {.local = from}, .address = native_server()});
  BOOST_TEST(carries_data(io, ends));
  BOOST_TEST(ends.client.local_endpoint() == from);
  BOOST_TEST(ends.client.remote_endpoint() == native_server());
  BOOST_TEST(ends.server.local_endpoint() == native_server());
  BOOST_TEST((ends.server.remote_endpoint().infiniband().gid == from.infiniband().gid));

  for (const connection* const end : {&ends.client, &ends.server}) {
    const address_info where = end->addresses();
    BOOST_TEST(where.local == end->local_endpoint());
    BOOST_TEST(where.remote == end->remote_endpoint());
    BOOST_TEST(where.device_guid == end->domain().device().guid());
    BOOST_TEST(where.port == 1);
    BOOST_TEST(where.partition_key == 0xffff);
    const route_info route = end->route();
    BOOST_REQUIRE(route.paths.size() == 1U);
    BOOST_TEST(std::ranges::equal(route.paths[0].dgid.raw, from.infiniband().gid));
    BOOST_TEST(route.paths[0].dlid != 0);
  }
}

BOOST_FIXTURE_TEST_CASE(a_native_request_holds_92_bytes_that_start_with_zero, native_listener) {
  connection client(io);
  const auto connecting = [&](const std::string& data) {
    return wait_for(io, client.async_connect(native_server(), asio::buffer(data)));
  };
  const std::string most = std::string(2, '\0') + pattern(90);
  BOOST_TEST(is(connecting(most + "x"), error::private_data_too_long));
  BOOST_TEST((client.max_private_data() == private_data_limits{92, 196, 148}));
  BOOST_TEST(is(connecting("token"), error::invalid_option));
  BOOST_TEST(mentions(client.diagnostics(), "byte 0"));
  BOOST_TEST(is(connecting({'\0', '\x45'}), error::invalid_option));

  outcome connected;
  client.async_connect(native_server(), asio::buffer(most), connected.handler());
  connection server(next_request(io, listener));
  BOOST_TEST(text_of(server.private_data()) == most);
  const std::string reply = pattern(196, 1);
  BOOST_TEST(is(wait_for(io, server.async_accept(asio::buffer(reply))), {}));
  BOOST_TEST(is(result_of(io, connected), {}));
  BOOST_TEST(text_of(client.private_data()) == reply);
}

BOOST_FIXTURE_TEST_CASE(a_supplied_path_replaces_route_resolution, native_listener) {
  const std::uint32_t queue_pair = spare_queue_pair();
  ibv_sa_path_rec path = spare.route().paths.at(0);
  path.sl = 5;
  path.mtu = IBV_MTU_512;
  path.traffic_class = 9;
  cm_id id(io);
  BOOST_TEST(is(wait_for(io, id.async_resolve_address(native_server())), {}));
  BOOST_TEST(is(failure_of([&] { std::ignore = id.route(); }).code, error::wrong_state));
  BOOST_TEST(is(wait_for(io, id.async_set_route(path)), {}));
  BOOST_TEST(fabric::call_count("rdma_resolve_route") == 1U);
  const ibv_sa_path_rec taken = id.route().paths.at(0);
  BOOST_TEST(taken.sl == path.sl);
  BOOST_TEST(taken.mtu == path.mtu);
  BOOST_TEST(taken.traffic_class == path.traffic_class);
  BOOST_TEST(taken.dlid == path.dlid);
  id.async_connect(queue_pair, {}, {}, asio::detached);
  BOOST_TEST(next_request(io, listener).local_endpoint() == native_server());

  cm_id on_roce(io);
  BOOST_TEST(is(wait_for(io, on_roce.async_resolve_address(at(roce0.address, 1))), {}));
  BOOST_TEST(is(wait_for(io, on_roce.async_set_route(path)), error::not_supported));
  BOOST_TEST(is(wait_for(io, on_roce.async_resolve_route()), {}));
}

BOOST_FIXTURE_TEST_CASE(a_server_narrows_its_vendor_options_to_the_offer, native_listener) {
  cm_id client(io);
  BOOST_TEST(is(wait_for(io, client.async_resolve_address(native_server())), {}));
  BOOST_TEST(is(wait_for(io, client.async_resolve_route()), {}));
  BOOST_TEST(is(failure_of([&] { client.set_local_ece({}); }).code, error::invalid_option));
  client.set_local_ece({simulated_vendor, 0xf0f});
  outcome answered;
  client.async_connect(spare_queue_pair(), {}, {}, answered.handler());
  connection server(next_request(io, listener));
  server.async_accept(asio::detached);
  BOOST_TEST(is(result_of(io, answered), {}));
  BOOST_TEST((client.remote_ece() == ece_options{simulated_vendor, 0x0f}));
  BOOST_TEST(ece_of(server) == 0x0fU);
}

BOOST_FIXTURE_TEST_CASE(a_client_applies_the_vendor_options_of_the_answer, native_listener) {
  connection client(io);
  outcome connected;
  client.async_connect(native_server(), connected.handler());
  cm_id server(next_request(io, listener));
  BOOST_TEST((server.remote_ece() == ece_options{simulated_vendor, 0xff}));
  server.set_local_ece({simulated_vendor, 0x03});
  BOOST_TEST(is(wait_for(io, server.async_accept(spare_queue_pair())), {}));
  BOOST_TEST(is(result_of(io, connected), {}));
  BOOST_TEST(ece_of(client) == 0x03U);
}

BOOST_FIXTURE_TEST_CASE(roce_listens_and_resolves_natively_but_does_not_connect, with_context) {
  const acceptor listener(io, make_endpoint("ib:[::]:7471"));
  BOOST_TEST(listener.local_endpoint() == make_endpoint("ib:[::]:7471"));
  const endpoint server = make_endpoint("ib:[2001:db8::1]:7471");
  cm_id id(io);
  BOOST_TEST(is(wait_for(io, id.async_resolve_address(server)), {}));
  BOOST_TEST(id.device().name() == roce0.name);
  connection client(io);
  BOOST_TEST(is(wait_for(io, client.async_connect(server)), error::not_supported));
  BOOST_TEST(mentions(client.diagnostics(), "can listen and resolve, but not connect"));
}

BOOST_FIXTURE_TEST_CASE(creation_flags_are_accepted_or_refused_by_name, with_context) {
  constexpr std::uint32_t loopback = IBV_QP_CREATE_BLOCK_SELF_MCAST_LB;
  const connection_options flagged{.queues = {.creation_flags = loopback}};
  link ends(io, {.client = flagged, .server = flagged, .address = at(ib0.address)});
  BOOST_TEST(carries_data(io, ends));

  const auto refusal = [&](const simulated_device& on, std::uint32_t flags) {
    connection client(io, {.queues = {.creation_flags = flags}});
    BOOST_TEST(is(wait_for(io, client.async_resolve(at(on.address, 1))), error::not_supported));
    BOOST_TEST(client.diagnostics().device == on.name);
    return client.diagnostics();
  };
  BOOST_TEST(mentions(refusal(roce0, loopback), "IBV_QP_CREATE_BLOCK_SELF_MCAST_LB"));
  BOOST_TEST(mentions(refusal(iwarp0, loopback), "IBV_QP_CREATE_BLOCK_SELF_MCAST_LB"));
  BOOST_TEST(refusal(ib0, loopback | IBV_QP_CREATE_SCATTER_FCS).detail ==
             "the device refuses creation flag IBV_QP_CREATE_SCATTER_FCS");
}

BOOST_FIXTURE_TEST_CASE(hardware_iwarp_proves_a_refusal_only_by_its_data, with_context) {
  acceptor listener(io, at(cxgb4.address));
  const endpoint where = listener.local_endpoint();
  connection client(io);
  for (const std::string_view reason : {"full", ""}) {
    outcome connected;
    client.async_connect(where, connected.handler());
    next_request(io, listener).reject(asio::buffer(reason));
    BOOST_TEST(is(result_of(io, connected), error::rejected));
    const rejection& refusal = client.rejection();
    BOOST_TEST(refusal.status() == -ECONNREFUSED);
    BOOST_TEST(is_consumer_reject(refusal.transport(), refusal.status()));
    BOOST_TEST(text_of(refusal.data()) == reason);
    BOOST_TEST(
        (refusal.refused_by() == (reason.empty() ? refuser::unknown : refuser::application)));
  }
  listener.close();
  BOOST_TEST(is(wait_for(io, client.async_connect(where)), asio::error::connection_refused));
  BOOST_TEST((client.rejection().refused_by() == refuser::stack));
}

BOOST_FIXTURE_TEST_CASE(address_changes_and_unknown_events_can_be_awaited, with_context) {
  cm_id id(io);
  id.bind(at(roce0.address));
  id.listen();
  std::vector<std::pair<int, int>> seen;
  const auto note = [&](error_code code, cm_event event) {
    BOOST_TEST(is(code, {}));
    seen.emplace_back(static_cast<int>(event.type), event.status);
  };
  id.async_next_event(note);
  fabric::inject_cm_event(id.native_handle(), RDMA_CM_EVENT_ADDR_CHANGE);
  fabric::inject_cm_event(id.native_handle(), 99, -EIO);
  run_until(io, [&] { return seen.size() == 1; });
  id.async_next_event(note);
  run_until(io, [&] { return seen.size() == 2; });
  BOOST_TEST((seen == decltype(seen){{RDMA_CM_EVENT_ADDR_CHANGE, 0}, {99, -EIO}}));
  BOOST_TEST((id.state() == cm_state::listening));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
