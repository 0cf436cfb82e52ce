// The ways in which the library waits: spinning, helper threads, time limits and name lookups.
#include <algorithm>
#include <atomic>
#include <future>

#include "core/helper_pool.hpp"
#include "core/spin_policy.hpp"
#include "support/site.hpp"

namespace rdmasio::test {
namespace {

using detail::most_jobs_per_key;
using detail::spin_policy;
using decision = spin_policy::decision;

/// A policy on a clock that the test moves.
struct spinner {
  explicit spinner(wait_mode mode) : policy(mode, 50us, 1000us) {}

  bool begin() {
    policy.begin_iteration();
    return policy.begin_spin([this] { return now; });
  }
  decision after(std::chrono::microseconds time, bool found_work = false) {
    return policy.judge(now += time, time / poll_time, found_work);
  }
  unsigned sleeps_before_next_spin() {
    unsigned sleeps = 0;
    while (!begin()) {
      ++sleeps;
    }
    return sleeps;
  }

  spin_policy policy;
  std::chrono::nanoseconds poll_time{20};
  spin_policy::clock::time_point now;
};

/// Helper jobs that stay stuck until they are released.
struct stuck_jobs {
  stuck_jobs() = default;
  stuck_jobs(const stuck_jobs&) = delete;
  stuck_jobs& operator=(const stuck_jobs&) = delete;
  ~stuck_jobs() { release(); }

  void add(const std::string& key, std::size_t count) {
    for (added += count; count > 0; --count) {
      detail::run_on_helper(key, [this, opened = gate_opened] {
        ++started;
        if (++running > bound) {
          exceeded = true;
        }
        opened.wait();
        --running;
        ++finished;
      });
    }
  }
  void release() {
    gate = {};
    run_until(io, [this] { return finished == added; });
  }

  asio::io_context io;
  std::promise<void> gate;
  std::shared_future<void> gate_opened = gate.get_future();
  std::size_t added = 0;
  std::size_t bound = most_jobs_per_key;
  std::atomic<std::size_t> started = 0;
  std::atomic<std::size_t> running = 0;
  std::atomic<std::size_t> finished = 0;
  std::atomic<bool> exceeded = false;
};

struct with_resolver : stuck_jobs {
  template <class... Names>
  error_code look_up(Names... names) {
    std::optional<error_code> result;
    subject.async_resolve(names..., [&](error_code code, resolver::results_type endpoints) {
      result = code;
      found = std::move(endpoints);
    });
    run_until(io, [&] { return result.has_value(); });
    return result.value_or(error_code());
  }
  bool has_found(const endpoint& where) const { return std::ranges::count(found, where) == 1; }

  resolver subject{io};
  resolver::results_type found;
};

BOOST_AUTO_TEST_SUITE(spinning)

BOOST_AUTO_TEST_CASE(event_mode_never_spins) { BOOST_TEST(!spinner(wait_mode::event).begin()); }

BOOST_AUTO_TEST_CASE(adaptive_mode_backs_off_until_spinning_pays_again) {
  spinner loop(wait_mode::adaptive);
  for (const unsigned expected : {0U, 1U, 3U, 7U, 15U, 31U, 63U, 127U, 255U, 255U}) {
    BOOST_TEST(loop.sleeps_before_next_spin() == expected);
    BOOST_TEST((loop.after(49us) == decision::spin));
    BOOST_TEST((loop.after(1us) == decision::sleep));
  }
  loop.sleeps_before_next_spin();
  BOOST_TEST((loop.after(10us, true) == decision::work));
  BOOST_TEST(loop.sleeps_before_next_spin() == 0U);
  BOOST_TEST((loop.after(50us) == decision::sleep));
  BOOST_TEST(loop.sleeps_before_next_spin() == 1U);
}

BOOST_AUTO_TEST_CASE(adaptive_mode_is_more_patient_on_a_slow_machine) {
  spinner loop(wait_mode::adaptive);
  loop.poll_time = 4 * spin_policy::slowest_poll;
  BOOST_TEST(loop.begin());
  BOOST_TEST((loop.after(192us) == decision::spin));
  BOOST_TEST((loop.after(8us) == decision::sleep));
}

BOOST_AUTO_TEST_CASE(busy_mode_yields_every_iteration_and_sleeps_without_traffic) {
  spinner loop(wait_mode::busy);
  for (int round = 0; round < 3; ++round) {
    BOOST_TEST(loop.begin());
    BOOST_TEST((loop.after(249us) == decision::spin));
    BOOST_TEST((loop.after(1us) == decision::yield));
  }
  BOOST_TEST(loop.begin());
  BOOST_TEST((loop.after(250us) == decision::sleep));
  BOOST_TEST(loop.begin());
}

BOOST_AUTO_TEST_CASE(traffic_extends_the_spin_but_not_the_iteration) {
  spinner loop(wait_mode::adaptive);
  BOOST_TEST(loop.begin());
  for (int round = 0; round < 6; ++round) {
    BOOST_TEST((loop.after(40us) == decision::spin));
    loop.policy.saw_traffic();
    BOOST_TEST(loop.policy.begin_spin([&] { return loop.now; }));
  }
  BOOST_TEST((loop.after(10us, true) == decision::yield));
}

BOOST_AUTO_TEST_SUITE_END()
BOOST_FIXTURE_TEST_SUITE(helper_threads, stuck_jobs)

BOOST_AUTO_TEST_CASE(a_stuck_key_delays_no_other) {
  add("stuck", 100);
  std::atomic<bool> served = false;
  detail::run_on_helper("other", [&] { served = true; });
  run_until(io, [&] { return served && started >= most_jobs_per_key; });
  BOOST_TEST(started == most_jobs_per_key);
  release();
  BOOST_TEST(!exceeded);
}

BOOST_AUTO_TEST_CASE(nor_do_many_keys_or_jobs_that_share_none) {
  bound = 200;
  add(detail::unshared_key, bound / 2);
  while (added < bound) {
    add(std::to_string(added), 1);
  }
  run_until(io, [&] { return started == bound; });
  BOOST_TEST(finished == 0U);
}

BOOST_AUTO_TEST_SUITE_END()
BOOST_AUTO_TEST_SUITE(timeouts)

BOOST_AUTO_TEST_CASE(an_adapter_may_be_a_variable) {
  asio::io_context io;
  asio::steady_timer slow(io, 1h);
  auto adapter = asio::as_tuple(asio::deferred);
  error_code outcome;
  slow.async_wait(timeout(1ms, adapter))(
      [&](std::tuple<error_code> results) { outcome = std::get<0>(results); });
  io.run();
  BOOST_TEST(is(outcome, asio::error::timed_out));
}

BOOST_AUTO_TEST_CASE(a_timer_gives_its_result_or_times_out) {
  asio::io_context io;
  asio::steady_timer quick(io, 0ms);
  asio::steady_timer slow(io, 1h);
  asio::steady_timer cancelled(io, 1h);
  std::array<outcome, 3> results;
  quick.async_wait(timeout(1h, results[0].handler()));
  slow.async_wait(timeout(1ms, results[1].handler()));
  cancelled.async_wait(timeout(1h, results[2].handler()));
  cancelled.cancel();
  io.run();
  BOOST_TEST(is(results[0].code, {}));
  BOOST_TEST(is(results[1].code, asio::error::timed_out));
  BOOST_TEST(is(results[2].code, asio::error::operation_aborted));
  BOOST_TEST(std::ranges::count(results, 1, &outcome::calls) == 3);
}

BOOST_AUTO_TEST_CASE(a_socket_keeps_its_bytes_over_a_timeout_and_wins_a_tie) {
  asio::io_context io;
  asio::local::stream_protocol::socket near(io);
  asio::local::stream_protocol::socket far(io);
  asio::local::connect_pair(near, far);
  std::string bytes(4, '-');
  BOOST_TEST(is(wait_for(io, near.async_read_some(asio::buffer(bytes), timeout(1ms))),
                asio::error::timed_out));
  asio::write(far, asio::buffer("abcdef", 6));
  BOOST_TEST(is(wait_for(io, near.async_read_some(asio::buffer(bytes), timeout(0ms))), {}));
  BOOST_TEST(bytes == "abcd");

  std::size_t count = 0;
  asio::async_read(near, asio::buffer(bytes), timeout(1ms, [&](error_code code, std::size_t size) {
                     BOOST_TEST(is(code, asio::error::timed_out));
                     count = size;
                   }));
  io.restart();
  io.run();
  BOOST_TEST(bytes.substr(0, count) == "ef");
}

BOOST_AUTO_TEST_SUITE_END()

// Only names that need no DNS query.
BOOST_FIXTURE_TEST_SUITE(name_lookups, with_resolver)

BOOST_AUTO_TEST_CASE(hosts_and_services_become_endpoints) {
  BOOST_TEST(is(look_up("localhost", "7471"), {}));
  BOOST_TEST(has_found(at("127.0.0.1", 7471)));
  BOOST_TEST(is(look_up("localhost:ssh"), {}));
  BOOST_TEST(has_found(at("127.0.0.1", 22)));
  BOOST_TEST(is(look_up("", "1"), {}));
  BOOST_TEST(has_found(at("0.0.0.0", 1)));
  for (const char* const text :
       {"192.0.2.1:7471", "[2001:db8::1]:0", "[fe80::1%lo]:1", "ib:[fe80::1]:1,pkey=0x8001"}) {
    BOOST_TEST(is(look_up(text), {}));
    BOOST_TEST((found == std::vector{make_endpoint(text)}), text);
  }
}

BOOST_AUTO_TEST_CASE(a_bad_port_is_refused) {
  for (const char* const port : {"65536", "-1", ""}) {
    BOOST_TEST(is(look_up("localhost", port), error::malformed_address));
    BOOST_TEST(mentions(subject.diagnostics(), "0 to 65535"));
  }
  BOOST_TEST(is(look_up("localhost"), error::malformed_address));
  BOOST_TEST(is(look_up("192.0.2.1", "no-such-service"), asio::error::service_not_found));
  BOOST_TEST(mentions(subject.diagnostics(), "no-such-service"));
  BOOST_TEST(found.empty());
}

BOOST_AUTO_TEST_CASE(a_slow_lookup_can_be_cancelled_and_delays_no_other) {
  add("look up localhost", most_jobs_per_key);
  asio::cancellation_signal signal;
  outcome signalled;
  outcome cancelled;
  subject.async_resolve("localhost:1",
                        asio::bind_cancellation_slot(signal.slot(), signalled.handler()));
  subject.async_resolve("localhost:2", cancelled.handler());
  BOOST_TEST(is(look_up("192.0.2.1:3"), {}));
  BOOST_TEST(
      is(wait_for(io, subject.async_resolve("localhost:4", timeout(1ms))), asio::error::timed_out));

  signal.emit(asio::cancellation_type::total);
  run_until(io, [&] { return signalled.calls != 0; });
  BOOST_TEST(cancelled.calls == 0);
  subject.cancel();
  io.run();
  release();
  for (const outcome& each : {signalled, cancelled}) {
    BOOST_TEST(is(each.code, asio::error::operation_aborted));
    BOOST_TEST(each.calls == 1);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
