#include <array>
#include <numeric>

#include "simulated/scenes.hpp"
#include "support/uninterrupted.hpp"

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

/// A client that knows the way to a server on the same device, and has nothing in flight.
struct datagram_pair {
  datagram_pair(asio::io_context& context, const simulated_device& on,
                const datagram_options& options = {})
      : io(context), server(io, at(on.address)), client(io, at(on.address), options) {
    acceptor listener(io, at(on.address), {.space = port_space::datagram});
    client.async_lookup(listener.local_endpoint(), {},
                        [this](error_code /*ec*/, lookup_result found) { peer = found.peer; });
    server.accept(next_request(io, listener));
    run_until(io, [this] { return peer.queue_pair_number() != 0; });
    BOOST_REQUIRE(is(wait_for(io, client.async_send_to(asio::const_buffer(), peer)), {}));
    BOOST_REQUIRE(next_size() == 0U);
    posts_before = fabric::call_count("ibv_post_send");
    signals_before = fabric::traffic().signalled_sends;
  }

  /// Starts a send of `size` bytes, which is how the server tells them apart.
  void send(std::size_t size, asio::cancellation_slot slot = {}) {
    client.async_send_to(
        asio::buffer(bytes, size), peer,
        asio::bind_cancellation_slot(slot, [this, size](error_code ec, std::size_t sent) {
          BOOST_TEST(sent == (ec ? 0 : size));
          ec ? failures.push_back(ec) : completed.push_back(size);
        }));
    ++started;
  }
  void send_each(const std::vector<std::size_t>& sizes) {
    for (const std::size_t size : sizes) {
      send(size);
    }
  }
  void finish_sends() {
    run_until(io, [this] { return completed.size() + failures.size() == started; });
  }

  std::size_t next_size() {
    std::string arrived(bytes.size(), '\0');
    datagram_peer sender;
    std::optional<std::size_t> size;
    server.async_receive_from(asio::buffer(arrived), sender,
                              [&](error_code /*ec*/, std::size_t taken) { size = taken; });
    run_until(io, [&] { return size.has_value(); });
    arrived.resize(size.value_or(0));
    BOOST_TEST(bytes.starts_with(arrived));
    return arrived.size();
  }

  /// Checks that just these sends succeed and arrive, in this order.
  void expect_only(const std::vector<std::size_t>& sizes) {
    finish_sends();
    BOOST_TEST(completed == sizes, boost::test_tools::per_element());
    for (const std::size_t size : sizes) {
      BOOST_TEST(next_size() == size);
    }
    BOOST_TEST(server.counters().receives == 1 + sizes.size());
  }

  std::size_t posts() const { return fabric::call_count("ibv_post_send") - posts_before; }
  std::uint64_t signals() const { return fabric::traffic().signalled_sends - signals_before; }

  asio::io_context& io;
  uninterrupted batches{io};
  const std::string bytes = pattern(64);
  datagram_socket server;
  datagram_socket client;
  datagram_peer peer;
  std::size_t started = 0;
  std::vector<std::size_t> completed;
  std::vector<error_code> failures;
  std::size_t posts_before = 0;
  std::uint64_t signals_before = 0;
};

constexpr std::array datagram_devices{roce0,   roce1,      ib0, ib1,     mlx5, mlx5_without_ece,
                                      bnxt_re, irdma_roce, hns, unlisted};

std::vector<std::size_t> sizes_up_to(std::size_t last) {
  std::vector<std::size_t> sizes(last);
  std::iota(sizes.begin(), sizes.end(), 1);
  return sizes;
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

BOOST_AUTO_TEST_CASE(a_dropped_membership_is_joined_again_and_its_peer_follows) {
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

BOOST_AUTO_TEST_CASE(a_lone_send_is_posted_before_its_call_returns) {
  for (const simulated_device& on : datagram_devices) {
    BOOST_TEST_INFO_SCOPE(on.name);
    datagram_pair ends(io, on);
    ends.send_each(sizes_up_to(8));
    ends.finish_sends();
    for (int round = 0; round < 3; ++round) {
      const std::size_t before = ends.posts();
      ends.send(1);
      BOOST_TEST(ends.posts() == before + 1);
      ends.finish_sends();
    }
  }
}

BOOST_AUTO_TEST_CASE(sends_that_follow_it_share_a_post_and_a_completion) {
  for (const simulated_device& on : datagram_devices) {
    BOOST_TEST_INFO_SCOPE(on.name);
    datagram_pair ends(io, on);
    ends.send_each(sizes_up_to(8));
    BOOST_TEST(ends.posts() == 1U);
    ends.expect_only(sizes_up_to(8));
    BOOST_TEST(ends.posts() == 2U);
    BOOST_TEST(ends.signals() == 2U);
    BOOST_TEST(ends.client.counters().sends == 9U);
    BOOST_TEST(ends.client.counters().send_posts == 3U);
    BOOST_TEST(ends.client.counters().send_completions == 3U);
  }
}

BOOST_AUTO_TEST_CASE(a_burst_beyond_the_depth_goes_in_chains_and_in_order) {
  for (const simulated_device& on : datagram_devices) {
    BOOST_TEST_INFO_SCOPE(on.name);
    datagram_pair ends(io, on);
    ends.send_each(sizes_up_to(48));
    // The first goes alone, then half the depth, then what the slots have room for.
    BOOST_TEST(ends.posts() == 3U);
    ends.expect_only(sizes_up_to(48));
    BOOST_TEST(ends.posts() == 5U);
    BOOST_TEST(ends.signals() == 7U);

    for (const std::uint32_t depth : {1U, 2U, 3U}) {
      datagram_pair narrow(io, on, {.send_depth = depth});
      narrow.send_each(sizes_up_to(10));
      narrow.expect_only(sizes_up_to(10));
    }
  }
}

BOOST_AUTO_TEST_CASE(an_empty_datagram_begins_a_post_where_the_provider_needs_that) {
  const std::vector<std::size_t> sizes{1, 0, 0, 2, 3, 0, 4};
  for (const simulated_device& on : datagram_devices) {
    BOOST_TEST_INFO_SCOPE(on.name);
    datagram_pair ends(io, on);
    ends.send_each(sizes);
    ends.expect_only(sizes);
    BOOST_TEST(ends.posts() == (on.name == bnxt_re.name ? 3U : 2U));
  }
}

BOOST_AUTO_TEST_CASE(a_send_can_be_cancelled_until_its_chain_is_posted) {
  for (const simulated_device& on : datagram_devices) {
    BOOST_TEST_INFO_SCOPE(on.name);
    datagram_pair ends(io, on);
    std::array<asio::cancellation_signal, 4> signals;
    fabric::hold_data_path();
    for (std::size_t i = 0; i < signals.size(); ++i) {
      ends.send(i + 1, signals.at(i).slot());
    }
    signals[3].emit(asio::cancellation_type::total);
    run_until(io, [&] { return ends.posts() == 2; });
    signals[1].emit(asio::cancellation_type::terminal);
    serve(io);
    BOOST_TEST(ends.completed.empty());
    fabric::release_data_path();
    ends.expect_only({1, 2, 3});
    BOOST_TEST((ends.failures == std::vector<error_code>{asio::error::operation_aborted}));
  }
}

BOOST_AUTO_TEST_CASE(closing_aborts_the_sends_of_a_chain_and_those_that_gather) {
  for (const simulated_device& on : datagram_devices) {
    BOOST_TEST_INFO_SCOPE(on.name);
    datagram_pair ends(io, on);
    fabric::hold_data_path();
    ends.send_each(sizes_up_to(12));
    BOOST_TEST(ends.posts() == 2U);
    ends.client.close();
    fabric::release_data_path();
    ends.expect_only({});
    BOOST_TEST((ends.failures == std::vector<error_code>(12, asio::error::operation_aborted)));
  }
}

BOOST_AUTO_TEST_CASE(closing_posts_the_sends_that_gather) {
  for (const simulated_device& on : datagram_devices) {
    BOOST_TEST_INFO_SCOPE(on.name);
    datagram_pair ends(io, on);
    ends.send_each(sizes_up_to(3));
    ends.client.close();
    for (const std::size_t size : sizes_up_to(3)) {
      BOOST_TEST(ends.next_size() == size);
    }
    ends.finish_sends();
  }
}

BOOST_AUTO_TEST_CASE(a_refused_chain_fails_each_of_its_sends) {
  for (const simulated_device& on : datagram_devices) {
    BOOST_TEST_INFO_SCOPE(on.name);
    datagram_pair ends(io, on);
    fabric::fail_call("ibv_post_send", 2, EIO);
    ends.send_each(sizes_up_to(5));
    ends.expect_only({1});
    BOOST_TEST(ends.failures.size() == 4U);
    BOOST_TEST(std::ranges::count(ends.failures, ends.client.diagnostics().code) == 4);
    BOOST_TEST(mentions(ends.client.diagnostics(), "send a datagram"));
    BOOST_TEST(!ends.client.is_open());
  }
}

BOOST_AUTO_TEST_CASE(a_flushed_chain_fails_each_of_its_sends) {
  for (const simulated_device& on : datagram_devices) {
    BOOST_TEST_INFO_SCOPE(on.name);
    datagram_pair ends(io, on);
    fabric::hold_data_path();
    ends.send_each(sizes_up_to(20));
    serve(io);
    fabric::inject_async_event(ends.client.native_queue_pair(), IBV_EVENT_QP_FATAL);
    ends.expect_only({});
    fabric::release_data_path();
    BOOST_TEST(std::ranges::count(ends.failures, ends.client.diagnostics().code) == 20);
    BOOST_TEST(!ends.client.is_open());
  }
}

BOOST_AUTO_TEST_CASE(an_address_handle_lasts_until_the_chain_that_uses_it_has_finished) {
  for (const simulated_device& on : datagram_devices) {
    BOOST_TEST_INFO_SCOPE(on.name);
    datagram_pair ends(io, on);
    fabric::hold_data_path();
    ends.send_each(sizes_up_to(5));
    fabric::inject_async_event(on.name, IBV_EVENT_GID_CHANGE);  // This empties the cache.
    run_until(io, [&] { return ends.posts() == 2; });
    serve(io);
    BOOST_TEST(fabric::live_objects().ahs == 1U);
    fabric::release_data_path();
    ends.expect_only(sizes_up_to(5));
    run_until(io, [] { return fabric::live_objects().ahs == 0; });
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
