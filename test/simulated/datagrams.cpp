#include <array>

#include "simulated/scenes.hpp"

namespace rdmasio::test {
namespace {

const endpoint& group() {
  static const endpoint address = at("239.0.74.71");
  return address;
}

datagram_peer joined(asio::io_context& io, datagram_socket& socket, const endpoint& which) {
  datagram_peer peer;
  socket.async_join(which, membership::send_and_receive,
                    [&peer](error_code, datagram_peer result) { peer = result; });
  run_until(io, [&peer] { return peer.queue_pair_number() != 0; });
  return peer;
}

/// Binds, looks up, joins, sends and receives; returns the first error.
error_code use_datagrams(asio::io_context& io) {
  error_code first;
  const auto note = [&first](const error_code& ec) { first = first ? first : ec; };
  const diagnostics thrown = failure_of([&] {
    acceptor listener(io, at("192.0.2.1"), {.space = port_space::datagram});
    datagram_socket server(io, at("192.0.2.1"));
    datagram_socket client(io);
    outcome asked;
    outcome looked_up;
    datagram_peer peer;
    listener.async_next_request([&](error_code ec, connection_request request) {
      ++asked.calls;
      if (!ec) note(failure_of([&] { server.accept(std::move(request)); }).code);
    });
    client.async_lookup(listener.local_endpoint(), {}, [&](error_code ec, lookup_result found) {
      ++looked_up.calls;
      note(ec);
      peer = found.peer;
    });
    run_until(io, [&] { return looked_up.calls == 1; });
    listener.close();
    run_until(io, [&] { return asked.calls == 1; });
    if (!first) note(wait_for(io, server.async_join(group())));
    if (!first) note(wait_for(io, client.async_send_to(asio::const_buffer(), peer)));
    if (!first) note(wait_for(io, server.async_receive_from(asio::mutable_buffer(), peer)));
  });
  note(thrown.code);
  return first;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(datagrams, with_context)

BOOST_AUTO_TEST_CASE(whichever_call_fails_it_ends_and_leaks_nothing) {
  BOOST_TEST(is(use_datagrams(io), {}));
  std::size_t errors = 0;
  for (std::size_t nth = 1; nth == 1 || fabric::failed_call(); ++nth) {
    fabric::fail_nth_call(nth);
    errors += use_datagrams(io) ? 1U : 0U;
  }
  fabric::fail_nth_call(0);
  BOOST_TEST(errors > 20U);
}

BOOST_AUTO_TEST_CASE(address_handles_are_cached_up_to_a_bound) {
  const datagram_options two_handles{.cached_addresses = 2};
  datagram_socket socket(io, at("192.0.2.1"), two_handles);
  const std::array peers{joined(io, socket, at("239.0.0.1")), joined(io, socket, at("239.0.0.2")),
                         joined(io, socket, at("239.0.0.3"))};
  for (const unsigned which : {0U, 1U, 0U, 2U, 0U}) {
    BOOST_TEST(is(wait_for(io, socket.async_send_to(asio::const_buffer(), peers.at(which))), {}));
  }
  BOOST_TEST(fabric::call_count("ibv_create_ah") == 3U);
  BOOST_TEST(fabric::live_objects().ahs == 2U);
}

BOOST_AUTO_TEST_CASE(removing_the_device_fails_the_socket_and_leaves_its_groups) {
  datagram_socket socket(io, at("192.0.3.1"));
  datagram_peer sender = joined(io, socket, group());
  outcome receive;
  socket.async_receive_from(asio::mutable_buffer(), sender, receive.handler());
  fabric::remove_device("roce1");
  run_until(io, [&] { return receive.calls == 1 && fabric::removal_finished("roce1"); });
  BOOST_TEST(is(receive.code, error::device_removed));
  BOOST_TEST(fabric::live_objects().memberships == 0U);
  BOOST_TEST(!socket.is_open());
}

BOOST_AUTO_TEST_CASE(a_removal_is_named_even_if_a_post_was_refused_first) {
  datagram_socket socket(io, at("192.0.3.1"));
  datagram_peer sender = joined(io, socket, group());
  outcome receive;
  socket.async_receive_from(asio::mutable_buffer(), sender, receive.handler());
  fabric::fail_call("ibv_post_send", 1, EIO);
  fabric::before_next_call("ibv_post_send", [] { fabric::remove_device("roce1"); });
  const error_code sent = wait_for(io, socket.async_send_to(asio::const_buffer(), sender));
  BOOST_TEST(fabric::failed_call().has_value());
  BOOST_TEST(is(sent, error::device_removed));
  BOOST_TEST(is(result_of(io, receive), error::device_removed));
  run_until(io, [] { return fabric::removal_finished("roce1"); });
}

BOOST_AUTO_TEST_CASE(a_dropped_membership_is_joined_again) {
  datagram_socket socket(io, at("192.0.4.1"));
  const datagram_peer everyone = joined(io, socket, group());
  const std::size_t held = fabric::live_objects().memberships;
  fabric::inject_cm_event(socket.native_handle(), RDMA_CM_EVENT_MULTICAST_ERROR, 0);
  run_until(io, [&] {
    return fabric::call_count("rdma_join_multicast_ex") == 2 &&
           fabric::live_objects().memberships == held;
  });
  datagram_peer sender;
  BOOST_TEST(is(wait_for(io, socket.async_send_to(asio::const_buffer(), everyone)), {}));
  BOOST_TEST(is(wait_for(io, socket.async_receive_from(asio::mutable_buffer(), sender)), {}));
}

BOOST_AUTO_TEST_CASE(infiniband_hardware_takes_the_flag_that_blocks_loopback) {
  const datagram_options no_echo{.creation_flags = IBV_QP_CREATE_BLOCK_SELF_MCAST_LB};
  datagram_socket quiet(io, at("192.0.4.1"), no_echo);
  datagram_socket other(io, at("192.0.4.1"));
  datagram_peer peer = joined(io, other, group());
  BOOST_TEST(
      is(wait_for(io, quiet.async_send_to(asio::const_buffer(), joined(io, quiet, group()))), {}));
  BOOST_TEST(is(wait_for(io, other.async_receive_from(asio::mutable_buffer(), peer)), {}));
  BOOST_TEST(quiet.counters().receives == 0U);
  BOOST_TEST(mentions(failure_of([&] { datagram_socket(io, at("192.0.2.1"), no_echo); }),
                      "on roce0: the device or connection lacks this feature"));
}

BOOST_AUTO_TEST_CASE(a_monitor_hears_of_an_address_change_on_any_id) {
  datagram_socket socket(io, at("192.0.2.1"));
  device_monitor monitor(io, socket.device());
  std::vector<device_event_type> heard;
  fabric::inject_async_event("roce0", IBV_EVENT_PORT_ERR);
  for (int i = 0; i < 2; ++i) {
    monitor.async_next_event([&](error_code, device_event event) { heard.push_back(event.type); });
  }
  run_until(io, [&] { return heard.size() == 1; });
  fabric::inject_cm_event(socket.native_handle(), RDMA_CM_EVENT_ADDR_CHANGE);
  run_until(io, [&] { return heard.size() == 2; });
  BOOST_TEST(
      (heard == std::vector{device_event_type::port_down, device_event_type::address_change}));
  BOOST_TEST(socket.is_open());
}

BOOST_AUTO_TEST_CASE(a_peer_that_gets_another_mac_address_is_reached_again) {
  acceptor listener(io, at(hns.address), {.space = port_space::datagram});
  datagram_socket server(io, at(hns.address));
  datagram_socket client(io, at(mlx5.address));
  datagram_peer peer;
  client.async_lookup(listener.local_endpoint(), {},
                      [&](error_code /*ec*/, lookup_result found) { peer = found.peer; });
  server.accept(next_request(io, listener));
  run_until(io, [&] { return peer.queue_pair_number() != 0; });
  const auto gets_through = [&] {
    BOOST_REQUIRE(is(wait_for(io, client.async_send_to(asio::const_buffer(), peer)), {}));
    datagram_peer sender;
    return !wait_for(io, server.async_receive_from(asio::mutable_buffer(), sender, timeout(50ms)));
  };
  BOOST_TEST(gets_through());
  fabric::change_link_address(hns.name);
  const std::size_t handles_made = fabric::call_count("ibv_create_ah");
  while (!gets_through()) {
  }
  BOOST_TEST(fabric::call_count("ibv_create_ah") == handles_made + 1);

  // An event spares the wait.
  fabric::change_link_address(hns.name);
  fabric::inject_async_event(mlx5.name, IBV_EVENT_GID_CHANGE);
  run_until(io, [] { return fabric::live_objects().ahs == 0; });
  BOOST_TEST(gets_through());
}

BOOST_AUTO_TEST_CASE(what_an_adapter_lacks_is_not_supported) {
  BOOST_TEST(
      is(failure_of([&] { datagram_socket(io, at(mana.address)); }).code, error::not_supported));
  datagram_socket socket(io, at(bnxt_re.address));
  BOOST_TEST(!socket.device().capabilities().multicast);
  BOOST_TEST(is(wait_for(io, socket.async_join(group())), error::not_supported));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
