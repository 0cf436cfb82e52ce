// Each fault that a user can inject, on each profile.
#include <rdma/rdma_cma.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "scene.hpp"

namespace rdmasio::test {
namespace {

using clock = std::chrono::steady_clock;
using testing::profile;

device device_of(const stream& connected) {
  const std::vector<device> all = devices();
  const auto found =
      std::ranges::find(all, connected.native_handle()->verbs, &device::native_handle);
  BOOST_TEST_REQUIRE((found != all.end()));
  return *found;
}

bool holds_in_child(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

error_code thrown_by(const std::function<void()>& call) {
  try {
    call();
  } catch (const diagnosed_error& failure) {
    return failure.code();
  }
  return {};
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(faults, checked_fabric)

BOOST_AUTO_TEST_CASE(each_profile_is_a_device_of_its_own_at_a_fixed_address) {
  std::string found;
  for (const profile each : all_profiles()) {
    const echo_scene scene(each);
    found += device_of(scene.client).name() + ' ' + scene.where.address().to_string() + ", ";
  }
  BOOST_TEST(found ==
             "roce0 192.0.2.1, iwarp0 198.51.100.1, ib0 192.0.4.1, mlx5_0 198.18.2.1, "
             "bnxt_re0 198.18.4.1, irdma0 198.18.5.1, irdma1 198.18.6.1, cxgb4_0 198.51.101.1, "
             "hns_0 198.18.7.1, erdma_0 198.18.8.1, mana_0 198.18.9.1, ");
}

BOOST_AUTO_TEST_CASE(a_killed_peer_resets_and_refuses_until_it_is_restored) {
  for (const profile each : all_profiles()) {
    BOOST_TEST_INFO_SCOPE(testing::address_of(each));
    echo_scene scene(each);
    const server<stream> neighbour({.count = 1}, testing::address_of(each, 7472), echo);
    stream bystander(scene.io);
    bystander.connect(testing::address_of(each, 7472));

    testing::kill_peer(scene.where);
    BOOST_TEST(scene.round_trip() == error_code(asio::error::connection_reset));
    BOOST_TEST(scene.reconnect() == (each == profile::alibaba
                                         ? error_code(error::rejected)
                                         : error_code(asio::error::connection_refused)));
    while (scene.host.counters().open != 0) {
      std::this_thread::yield();
    }
    scene.client = std::move(bystander);
    BOOST_TEST(!scene.round_trip());

    testing::restore(scene.where);
    BOOST_TEST(!scene.reconnect());
    BOOST_TEST(!scene.round_trip());
    testing::kill_peer(testing::address_of(each));
    BOOST_TEST(scene.round_trip() == error_code(asio::error::connection_reset));
  }
}

BOOST_AUTO_TEST_CASE(a_peer_that_is_killed_before_it_accepts_fails_the_connect) {
  for (const profile each : all_profiles()) {
    BOOST_TEST_INFO_SCOPE(testing::address_of(each));
    asio::io_context io;
    acceptor listener(io, testing::address_of(each, 7471));
    connection client(io);
    error_code connected;
    error_code accepted;
    std::optional<connection> served;
    client.async_connect(listener.local_endpoint(), [&](error_code code) { connected = code; });
    listener.async_next_request([&](error_code /*none*/, connection_request request) {
      served.emplace(std::move(request));
      testing::kill_peer(listener.local_endpoint());
      served->async_accept([&](error_code code) { accepted = code; });
    });
    io.run();
    BOOST_TEST(connected.failed());
    BOOST_TEST(accepted.failed());
  }
}

BOOST_AUTO_TEST_CASE(a_cut_link_holds_data_back_and_loses_none) {
  for (const profile each : all_profiles()) {
    BOOST_TEST_INFO_SCOPE(testing::address_of(each));
    echo_scene scene(each, {.parameters = {.ack_timeout = 31}});
    testing::cut_link(scene.where);
    asio::write(scene.client, asio::buffer("held", 4));
    std::string back(4, '-');
    error_code outcome;
    asio::async_read(scene.client, asio::buffer(back),
                     timeout(20ms, [&](error_code code, std::size_t /*size*/) { outcome = code; }));
    scene.io.run();
    BOOST_TEST(outcome == error_code(asio::error::timed_out));
    BOOST_TEST(scene.host.counters().rdma.traffic.bytes_received == 1U);

    testing::restore(scene.where);
    asio::read(scene.client, asio::buffer(back));
    BOOST_TEST(back == "held");
  }
}

BOOST_AUTO_TEST_CASE(a_cut_link_hides_the_death_of_a_peer) {
  for (const profile each : all_profiles()) {
    BOOST_TEST_INFO_SCOPE(testing::address_of(each));
    echo_scene scene(each, {.parameters = {.ack_timeout = 31}});
    testing::cut_link(scene.where);
    testing::kill_peer(scene.where);
    error_code outcome;
    char back = 0;
    scene.client.async_read_some(
        asio::buffer(&back, 1),
        timeout(20ms, [&](error_code code, std::size_t /*size*/) { outcome = code; }));
    scene.io.run();
    BOOST_TEST(outcome == error_code(asio::error::timed_out));
    testing::restore(scene.where);
    BOOST_TEST(scene.round_trip() == error_code(asio::error::connection_reset));
  }
}

BOOST_AUTO_TEST_CASE(a_link_that_stays_cut_ends_by_retries_or_by_keepalive) {
  for (const profile each : all_profiles()) {
    BOOST_TEST_INFO_SCOPE(testing::address_of(each));
    echo_scene scene(each, {.parameters = {.ack_timeout = 10}});
    const bool has_retries = device_of(scene.client).transport() != transport::iwarp;
    if (!has_retries) {
      scene.client = stream(scene.io, {.timeouts = {.keepalive = 400ms}});
      scene.client.connect(scene.where);
    }
    testing::cut_link(scene.where);
    BOOST_TEST(scene.round_trip() == error_code(asio::error::timed_out));
    const std::string why = scene.client.diagnostics().message();
    BOOST_TEST((why.find("keepalive") == std::string::npos) == has_retries, why);

    stream later(scene.io, {.timeouts = {.handshake = 20ms}});
    BOOST_TEST(thrown_by([&] { later.connect(scene.where); }) ==
               error_code(asio::error::timed_out));
    testing::restore(scene.where);
  }
}

BOOST_AUTO_TEST_CASE(a_slow_link_takes_at_least_its_delay_and_its_rate) {
  const auto time_of = [](echo_scene& scene, std::size_t size) {
    const clock::time_point start = clock::now();
    BOOST_TEST(!scene.round_trip(size));
    return std::chrono::duration_cast<std::chrono::milliseconds>(clock::now() - start).count();
  };
  for (const profile each : all_profiles()) {
    BOOST_TEST_INFO_SCOPE(testing::address_of(each));
    echo_scene scene(each);
    testing::slow_link(scene.where, {.delay = 15ms});
    BOOST_TEST(time_of(scene, 1) >= 30);
    testing::slow_link(scene.where, {.bytes_per_second = 1'000'000});
    BOOST_TEST(time_of(scene, 20'000) >= 40);

    testing::slow_link(scene.where, {.delay = 1h});
    asio::write(scene.client, asio::buffer("!", 1));
    testing::restore(scene.where);
    char back = 0;
    asio::read(scene.client, asio::buffer(&back, 1));
    BOOST_TEST(back == '!');
  }
}

BOOST_AUTO_TEST_CASE(a_forked_child_has_a_clock_of_its_own) {
  const auto crosses_slow_link = [] {
    echo_scene scene(profile::nvidia_roce);
    testing::slow_link(scene.where, {.delay = 1ms});
    return !scene.round_trip();
  };
  BOOST_TEST(crosses_slow_link());
  BOOST_TEST(testing::finish() == "");
  BOOST_TEST(holds_in_child(crosses_slow_link));
}

BOOST_AUTO_TEST_CASE(a_forked_childs_totals_leave_its_parents_contexts_alone) {
  const echo_scene scene(profile::soft_roce);
  const failure_counts before = counters_of_process().failures;
  BOOST_TEST(holds_in_child([&] {
    const process_counters now = counters_of_process();
    return now.rdma.open == 0 &&
           now.failures.contains(error::wrong_state) == before.contains(error::wrong_state);
  }));
}

BOOST_AUTO_TEST_CASE(a_removed_device_ends_its_connections_and_serves_again_when_it_is_back) {
  for (const profile each : all_profiles()) {
    BOOST_TEST_INFO_SCOPE(testing::address_of(each));
    echo_scene scene(each);
    testing::remove_device(scene.where);
    BOOST_TEST(scene.round_trip() == error_code(error::device_removed));
    BOOST_TEST(scene.reconnect() == error_code(error::no_device_for_address));
    while (!scene.host.local_addresses().empty()) {
      std::this_thread::yield();
    }
    testing::restore(scene.where);
    while (scene.host.local_addresses().empty()) {
      std::this_thread::sleep_for(1ms);
    }
    BOOST_TEST(!scene.reconnect());
    BOOST_TEST(!scene.round_trip());
  }
}

BOOST_AUTO_TEST_CASE(a_limit_on_locked_memory_refuses_new_connections_until_the_test_ends) {
  {
    echo_scene scene(profile::nvidia_roce);
    testing::limit_locked_memory(0);
    BOOST_TEST(counters_of_process().locked_memory_limit.value_or(1) == 0U);
    BOOST_TEST(!scene.round_trip());
    BOOST_TEST(scene.reconnect() == error_code(error::locked_memory_limit));
    testing::cut_link(scene.where);
    testing::kill_peer(scene.where);
    testing::remove_device(testing::address_of(profile::soft_roce));
    testing::restore(scene.where);
  }
  BOOST_TEST(testing::finish() == "");
  const echo_scene again(profile::nvidia_roce);
  const echo_scene plugged_in(profile::soft_roce);
}

BOOST_AUTO_TEST_CASE(an_address_without_a_device_is_refused) {
  const error_code invalid = error::invalid_option;
  for (const char* text : {"127.0.0.1:7471", ":7471", "203.0.113.1:1", "[::1]:1"}) {
    const endpoint where = make_endpoint(text);
    BOOST_TEST(thrown_by([&] { testing::cut_link(where); }) == invalid);
    BOOST_TEST(thrown_by([&] { testing::slow_link(where, {}); }) == invalid);
    BOOST_TEST(thrown_by([&] { testing::kill_peer(where); }) == invalid);
    BOOST_TEST(thrown_by([&] { testing::remove_device(where); }) == invalid);
    BOOST_TEST(thrown_by([&] { testing::restore(where); }) == invalid);
  }
  const endpoint valid = make_endpoint("[2001:db8::1]:1");
  BOOST_TEST(!thrown_by([&] { testing::restore(valid); }));
  BOOST_TEST(thrown_by([&] { testing::slow_link(valid, {.delay = -1us}); }) == invalid);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
