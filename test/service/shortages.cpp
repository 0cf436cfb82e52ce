// Descriptors, threads and addresses that are lacking for a while.
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>

#include <filesystem>
#include <set>

#include "service/names.hpp"
#include "service/retry_schedule.hpp"
#include "service/scenes.hpp"
#include "support/captured_log.hpp"
#include "support/shell.hpp"

namespace rdmasio::test {
namespace {

/// Leaves the process `spare` free descriptors.
class descriptor_shortage {
 public:
  explicit descriptor_shortage(std::size_t spare = 0) {
    getrlimit(RLIMIT_NOFILE, &before_);
    const rlimit low{.rlim_cur = 256, .rlim_max = before_.rlim_max};
    setrlimit(RLIMIT_NOFILE, &low);
    for (int taken = 0; (taken = dup(STDERR_FILENO)) >= 0;) {
      taken_.push_back(taken);
    }
    give_back(spare);
  }
  descriptor_shortage(const descriptor_shortage&) = delete;
  descriptor_shortage& operator=(const descriptor_shortage&) = delete;
  ~descriptor_shortage() {
    give_back(taken_.size());
    setrlimit(RLIMIT_NOFILE, &before_);
  }

  void give_back(std::size_t count) {
    for (; count != 0; --count) {
      close(taken_.back());
      taken_.pop_back();
    }
  }

 private:
  rlimit before_{};
  std::vector<int> taken_;
};

/// No stack of the size that new threads get fits the address space.
class thread_shortage {
 public:
  thread_shortage() { set_stack_size(std::size_t{1} << 60U); }
  thread_shortage(const thread_shortage&) = delete;
  thread_shortage& operator=(const thread_shortage&) = delete;
  ~thread_shortage() { set_stack_size(before_); }

 private:
  void set_stack_size(std::size_t size) {
    pthread_attr_t attributes;
    pthread_getattr_default_np(&attributes);
    pthread_attr_getstacksize(&attributes, &before_);
    pthread_attr_setstacksize(&attributes, size);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
  }

  std::size_t before_ = 0;
};

std::set<int> inheritable_descriptors() {
  std::set<int> found;
  for (const auto& each : std::filesystem::directory_iterator("/proc/self/fd")) {
    if (const int number = std::stoi(each.path().filename()); fcntl(number, F_GETFD) == 0) {
      found.insert(number);
    }
  }
  return found;
}

void expect_echo(asio::io_context& io, const address_list::entry& where) {
  any_stream client(io);
  BOOST_TEST_REQUIRE(is(wait_for(io, client.async_connect(where.to_string())), {}));
  BOOST_TEST(result_of(io, ask(client, "hello")) == "hello");
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(late_addresses, with_context)

BOOST_AUTO_TEST_CASE(a_port_that_was_in_use_is_listened_on_once_it_is_free) {
  any_stream::acceptor rival(io, rdma_here() + "," + tcp_here);
  const address_list taken = rival.local_addresses();
  const server<any_stream> host(io, taken.to_string() + "," + tcp_here, echoing);
  BOOST_TEST(host.passed_over().size() == 2U);
  rival.close();
  run_until(io, [&] { return host.passed_over().empty(); });
  BOOST_TEST(host.local_addresses().to_string().starts_with(taken.to_string()));
  expect_echo(io, taken[0]);
  expect_echo(io, taken[1]);
}

BOOST_AUTO_TEST_CASE(an_idle_acceptor_that_lacks_an_address_lets_run_return) {
  const any_stream::acceptor partly(io, address_list(site::here().without_rdma).to_string() +
                                            ",tcp://nowhere.test:1," + tcp_here);
  io.run();
  BOOST_TEST(partly.passed_over().size() == 2U);
}

BOOST_AUTO_TEST_CASE(tries_and_surveys_get_rarer_but_never_end) {
  detail::retry_schedule schedule;
  const detail::retry_schedule::clock::time_point start;
  schedule.restart(start);
  BOOST_TEST((schedule.next_try() == start + 250ms));
  int tries = 0;
  int surveys = 0;
  for (; schedule.next_try() < start + 1h; ++tries) {
    const auto now = schedule.next_try();
    surveys += schedule.begin_try(now) ? 1 : 0;
    BOOST_TEST((schedule.next_try() <= now + 2s));
  }
  BOOST_TEST((tries < 1900 && surveys >= 60 && surveys < 70));
}

BOOST_AUTO_TEST_SUITE_END()

// These need no device, and so run only once.
BOOST_FIXTURE_TEST_SUITE(tcp_shortages, with_context, *boost::unit_test::disabled())

BOOST_AUTO_TEST_CASE(a_name_that_comes_later_is_listened_on_at_each_address) {
  const server<any_stream> host(io, std::string("tcp://late.test:0,") + tcp_here, echoing);
  BOOST_TEST(is(host.passed_over().at(0).code, asio::error::host_not_found));
  BOOST_TEST(mentions(host.passed_over().at(0), "late.test"));
  set_addresses("late.test", {"127.0.0.2", "127.0.0.3"});
  run_until(io, [&] { return host.passed_over().empty(); });
  const address_list all = host.local_addresses();
  BOOST_TEST_REQUIRE(all.size() == 3U);
  BOOST_TEST((all[0].where.starts_with("127.0.0.2") && all[1].where.starts_with("127.0.0.3")));
  expect_echo(io, all[1]);
}

BOOST_AUTO_TEST_CASE(a_blocking_accept_takes_up_a_late_address_without_the_context) {
  any_stream::acceptor rival(io, tcp_here);
  const address_list taken = rival.local_addresses();
  any_stream::acceptor listener(io, taken.to_string() + "," + tcp_here);
  rival.close();
  const auto client = std::async(std::launch::async, [&] {
    asio::io_context own;
    any_stream socket(own);
    for (error_code refused; socket.connect(taken, refused);) {
      std::this_thread::sleep_for(10ms);
    }
  });
  BOOST_TEST(listener.accept().local_endpoint() == make_endpoint(taken[0].where));
  client.wait();
}

BOOST_AUTO_TEST_CASE(so_does_a_server_on_a_thread_pool) {
  any_stream::acceptor rival(io, tcp_here);
  const address_list taken = rival.local_addresses();
  asio::thread_pool threads(2);
  server<any_stream> host(threads, taken.to_string() + "," + tcp_here, echoing);
  rival.close();
  run_until(io, [&] { return host.passed_over().empty(); });
  expect_echo(io, taken[0]);
  host.stop(0s);
  threads.join();
}

BOOST_AUTO_TEST_CASE(a_client_waits_while_the_server_lacks_descriptors) {
  const captured_log log(io);
  diagnostics failure;
  const server<any_stream> host(io, tcp_here, echoing,
                                {.on_failure = [&](const diagnostics& each) { failure = each; }});
  any_stream client(io);
  client.connect(host.local_addresses());
  {
    const descriptor_shortage shortage;
    run_until(io, [&] { return failure.code.failed(); });
  }
  BOOST_TEST(is(failure.code, asio::error::no_descriptors));
  BOOST_TEST(mentions(failure, host.local_addresses().to_string()));
  BOOST_TEST(result_of(io, ask(client, "hello")) == "hello");
  BOOST_TEST(log.has("warning accept_failed cause=no_descriptors"), log.lines.str());
}

BOOST_AUTO_TEST_CASE(a_client_that_takes_the_last_descriptor_gets_its_whole_reply) {
  const std::string large = pattern(1 << 20);
  const server<any_stream> host({.count = 2}, tcp_here, [&](any_stream& socket) -> task {
    co_await hear(socket, 1);
    co_await say(socket, large);
  });
  std::array clients{asio::ip::tcp::socket(io, asio::ip::tcp::v4()),
                     asio::ip::tcp::socket(io, asio::ip::tcp::v4())};
  const descriptor_shortage shortage(1);
  for (asio::ip::tcp::socket& client : clients) {  // One for each thread.
    client.set_option(asio::socket_base::receive_buffer_size(16 << 10));
    client.connect(endpoint_of(host));
    result_of(io, say(client, "12"));
    BOOST_TEST((result_of(io, hear(client, large.size())) == large));
    run_until(io, [&] { return host.counters().open == 0; });
  }
  BOOST_TEST(host.counters().failed == 0U);
}

BOOST_AUTO_TEST_CASE(a_wait_for_a_disconnect_needs_no_free_descriptor) {
  any_stream::acceptor listener(io, tcp_here);
  stream_pair ends = connect_to(io, listener, listener.local_addresses().to_string());
  const descriptor_shortage shortage;
  outcome ended;
  ends.client.async_wait_disconnect(ended.handler());
  io.poll();
  BOOST_TEST(ended.calls == 0);
  ends.server.shutdown(any_stream::shutdown_send);
  run_until(io, [&] { return ended.calls != 0; });
  BOOST_TEST(is(ended.code, {}));
}

BOOST_AUTO_TEST_CASE(a_checkout_waits_while_descriptors_are_lacking) {
  const server<any_stream> host(io, tcp_here, echoing);
  connection_pool<any_stream> pool(io, host.local_addresses(), {.limits = unhurried});
  any_stream client(io);
  outcome checkout;
  {
    const descriptor_shortage shortage;
    BOOST_TEST(is(wait_for(io, client.async_connect(host.local_addresses())),
                  asio::error::no_descriptors));
    pool.async_checkout(checkout.handler());
    run_until(io, [&] { return pool.counters().failed_connects != 0; });
    BOOST_TEST(is(pool.diagnostics().code, asio::error::no_descriptors));
  }
  run_until(io, [&] { return checkout.calls != 0; });
  BOOST_TEST(is(checkout.code, {}));
  BOOST_TEST(is(wait_for(io, client.async_connect(host.local_addresses())), {}));
}

BOOST_AUTO_TEST_CASE(a_server_names_the_lack_of_descriptors_at_each_step_of_its_start) {
  const auto start = [] { server<any_stream>({.count = 2}, tcp_here, echoing); };
  start();
  descriptor_shortage shortage;
  int failures = 0;
  for (diagnostics failure; (failure = failure_of(start)).code; ++failures) {
    BOOST_TEST(is(failure.code, asio::error::no_descriptors));
    BOOST_TEST(!failure.step.empty());
    shortage.give_back(1);
  }
  BOOST_TEST(failures > 2);
}

BOOST_AUTO_TEST_CASE(a_server_whose_threads_cannot_start_says_so_and_frees_its_port) {
  const address_list where = vacated(io, "tcp://" + own_loopback().to_string() + ":0");
  {
    const thread_shortage shortage;
    const diagnostics failure =
        failure_of([&] { server<any_stream>({.count = 2}, where, echoing); });
    BOOST_TEST(mentions(failure, "start thread 1 of a server's 2"));
    BOOST_TEST(mentions(failure, "limit"));
  }
  const server<any_stream> host({.count = 2}, where, echoing);
  expect_echo(io, where[0]);
}

BOOST_AUTO_TEST_CASE(a_program_that_is_started_inherits_no_socket) {
  const std::set<int> before = inheritable_descriptors();
  any_stream::acceptor listener(io, tcp_here);
  const stream_pair ends = connect_to(io, listener, listener.local_addresses().to_string());
  any_stream client(io);
  client.connect(listener.local_addresses());
  const any_stream served = listener.accept();
  BOOST_TEST(inheritable_descriptors() == before);
}

BOOST_AUTO_TEST_SUITE_END()

// These add interfaces and devices, so they run only in a guest.
BOOST_FIXTURE_TEST_SUITE(hot_plug, with_context)

BOOST_AUTO_TEST_CASE(an_address_and_its_device_are_listened_on_when_they_come) {
  for (const char* const kind : {"rxe", "siw"}) {
    BOOST_TEST_INFO_SCOPE(kind);
    const server<any_stream> host(
        io, std::string("rdma://192.0.5.1:7471,tcp://192.0.5.1:7470,") + tcp_here, echoing);
    BOOST_TEST(host.passed_over().size() == 2U);
    const spare_device spare(io, kind);
    run_until(io, [&] { return host.passed_over().empty(); });
    expect_echo(io, host.local_addresses()[0]);
    expect_echo(io, host.local_addresses()[1]);
  }
}

BOOST_AUTO_TEST_CASE(a_link_local_address_with_its_scope_works_over_tcp) {
  const spare_device spare(io, "rxe");
  shell(io, "ip address add fe80::5/64 dev spare nodad");
  endpoint seen;
  const auto admit = [&](const endpoint& client) { return seen = client, true; };
  const server<any_stream> host(io, "tcp://[fe80::5%spare]:0", echoing, {.admit = admit});
  expect_echo(io, host.local_addresses()[0]);
  BOOST_TEST(seen.to_string().starts_with("[fe80::5%spare]:"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
