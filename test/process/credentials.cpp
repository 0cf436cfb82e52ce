// A process that drops its privileges. The kernel then refuses its event channels.
#include <sys/stat.h>
#include <unistd.h>

#include <deque>
#include <latch>
#include <thread>

#include "process/child.hpp"

namespace rdmasio::test {
namespace {

constexpr std::string_view changed_user = "has changed its user";

task do_nothing(stream& /*client*/) { co_return; }

BOOST_AUTO_TEST_SUITE(credentials)

RDMASIO_PROCESS_CASE(a_listener_on_a_privileged_port_outlasts_the_change) {
  asio::io_context io;
  const endpoint privileged = with_port(site::here().local, 471);
  const auto listener = any_acceptor::make(io, kind::stream, privileged);
  io.poll();
  drop_privileges();
  const echo_server server(listener);
  asio::io_context other;
  std::jthread serving([&io] {
    io.restart();
    io.run();
  });
  BOOST_TEST(serves(other, kind::stream, privileged));
  io.stop();
  serving.join();
  const diagnostics refusal = failure_of([&] { acceptor(io, with_port(privileged, 472)); });
  BOOST_TEST(
      (is(refusal.code, asio::error::access_denied) && mentions(refusal, "CAP_NET_BIND_SERVICE")));
}

RDMASIO_PROCESS_CASE(a_server_loses_no_client_if_the_change_comes_before_it_runs) {
  asio::io_context io;
  const server<stream> host(io, site::here().local, do_nothing);
  const endpoint where = make_endpoint(host.local_addresses()[0].where);
  drop_privileges();
  io.poll();
  const pid_t client = start_child([&] {
    asio::io_context own;
    stream(own).connect(where);
  });
  BOOST_TEST(passes(client, &io));
}

RDMASIO_PROCESS_CASE(a_client_that_comes_before_it_is_noticed_is_reported_and_the_next_is_served) {
  asio::io_context io;
  std::vector<diagnostics> failures;
  const server<stream> host(
      io, site::here().local, do_nothing,
      {.on_failure = [&](const diagnostics& each) { failures.push_back(each); }});
  const endpoint where = make_endpoint(host.local_addresses()[0].where);
  io.poll();
  drop_privileges();
  const auto connect = [&] {
    asio::io_context own;
    stream client(own);
    return failure_of([&] { client.connect(where); }).code;
  };
  BOOST_TEST(passes(start_child([&] { BOOST_TEST(connect().failed()); }), &io));
  run_until(io, [&] { return !failures.empty() && !host.local_addresses().empty(); });
  BOOST_TEST(
      (is(failures[0].code, asio::error::access_denied) && mentions(failures[0], changed_user)));
  BOOST_TEST(passes(start_child([&] { BOOST_TEST(is(connect(), {})); }), &io));
  BOOST_TEST(failures.size() == 1U);
}

// A soft device takes its posts through a file, which the kernel refuses as well.
RDMASIO_PROCESS_CASE(a_connection_from_before_it_says_why_it_cannot_send_and_new_ones_work) {
  asio::io_context io;
  std::deque<any_link> links;
  for (const kind type : kinds) {
    links.emplace_back(io, io, type);
  }
  const protection_domain earlier = device_here(io).default_domain();
  drop_privileges();
  for (const any_link& each : links) {
    each.client->give("after", [](error_code) {});
    BOOST_TEST(is(take(io, each.client, 1).first, asio::error::access_denied));
    BOOST_TEST(mentions(each.client->diagnostics(), changed_user));
    BOOST_TEST(take(io, each.server, 1).first.failed());
  }
  connection later(io, {}, earlier);
  BOOST_TEST(wait_for(io, later.async_resolve(with_port(site::here().local, 9))).failed());
  BOOST_TEST(mentions(later.diagnostics(), changed_user));
  BOOST_TEST(std::ranges::count(devices(), device_here(io)) == 1);
  for (const kind type : kinds) {
    BOOST_TEST(works(io, type));
  }
}

RDMASIO_PROCESS_CASE(a_helper_from_before_the_change_fails_no_connect) {
  asio::io_context io;
  std::ignore = devices();
  resolver names(io);
  BOOST_TEST(is(wait_for(io, names.async_resolve("localhost:7471")), {}));
  drop_privileges();
  BOOST_TEST(works(io));
}

RDMASIO_PROCESS_CASE(threads_from_before_the_change_each_use_a_context_of_their_own) {
  std::latch has_changed(1);
  std::mutex one_at_a_time;  // Boost.Test is not thread-safe.
  std::vector<std::jthread> threads;
  while (threads.size() < 3) {
    threads.emplace_back([&] {
      has_changed.wait();
      const std::scoped_lock lock(one_at_a_time);
      asio::io_context io;
      configure(io, {.background_progress = false});  // One thread cannot post for them all.
      BOOST_TEST(works(io));
    });
  }
  drop_privileges();
  has_changed.count_down();
}

RDMASIO_PROCESS_CASE(a_connect_on_a_context_that_they_share_ends_one_way_or_the_other) {
  asio::thread_pool threads(3);
  drop_privileges();
  for (int round = 0; round < 5; ++round) {
    stream client(threads);
    const diagnostics cause = failure_of(
        [&] { client.async_connect(with_port(site::here().local, 9), asio::use_future).get(); });
    BOOST_TEST((cause.code == asio::error::connection_refused || mentions(cause, changed_user)),
               cause);
  }
}

RDMASIO_PROCESS_CASE(a_user_who_may_not_open_the_connection_manager_is_told_at_once) {
  keep_device_files([](const auto& /*path*/) { return true; });
  BOOST_TEST_REQUIRE(chmod("/dev/infiniband/rdma_cm", 0600) == 0);
  asio::io_context io;
  stream::acceptor listener(io, site::here().local);
  const any_link ends(io, io, kind::stream);
  drop_privileges();
  BOOST_TEST(is(wait_for(io, listener.async_accept()), asio::error::access_denied));
  BOOST_TEST(is(take(io, ends.client, 1).first, asio::error::access_denied));
  for (const diagnostics& cause : {listener.diagnostics(), ends.client->diagnostics()}) {
    BOOST_TEST(mentions(cause, changed_user));
    BOOST_TEST(mentions(cause, "may not open /dev/infiniband/rdma_cm"));
  }
  io.restart();
  io.run();
}

RDMASIO_PROCESS_CASE(a_change_of_root_removes_no_device) {
  asio::io_context io;
  const echo_server server(io, kind::stream);
  const any_socket client = connected(io, kind::stream, server.where());
  BOOST_TEST_REQUIRE(chroot("/dev/shm") == 0);
  BOOST_TEST(devices().size() == 2U);
  BOOST_TEST(is(conversation::start(client, 1)->finish(io), {}));
  BOOST_TEST(serves(io, kind::stream, server.where()));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
