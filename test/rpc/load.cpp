// 10,000 random calls, each of which must end once, with its own reply or an honest error.
#include <sys/mman.h>

#include <boost/test/unit_test_suite.hpp>

#include "rpc/scenes.hpp"
#include "rpc/storm.hpp"
#include "service/child_process.hpp"
#include "support/backend.hpp"
#include "support/watchdog.hpp"

namespace rdmasio::test {
namespace {

constexpr std::size_t all_calls = 10'000;
constexpr const char* counts_variable = "RDMASIO_TEST_COUNTS";

/// Counts that this process shares with the children that it starts.
class shared_counts {
 public:
  explicit shared_counts(int descriptor = memfd_create("runs", 0)) : descriptor_(descriptor) {
    BOOST_TEST_REQUIRE(ftruncate(descriptor_, all_calls) == 0);
    memory_ = mmap(nullptr, all_calls, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, 0);
    setenv(counts_variable, std::to_string(descriptor_).c_str(), 1);
  }
  shared_counts(const shared_counts&) = delete;
  shared_counts& operator=(const shared_counts&) = delete;
  ~shared_counts() {
    munmap(memory_, all_calls);
    close(descriptor_);
  }

  [[nodiscard]] run_counts all() const {
    return {static_cast<std::atomic<std::uint8_t>*>(memory_), all_calls};
  }

 private:
  int descriptor_;
  void* memory_ = nullptr;
};

/// On the simulated fabric each of the many devices gets a part of the calls.
run_counts share_of(const shared_counts& counts) {
  return counts.all().first(backend::is_simulated() ? all_calls / 5 : all_calls);
}

void run_to(asio::io_context& io, const storm& load, std::size_t completed) {
  while (load.completed() < completed) {
    const std::size_t next = std::min(completed, load.completed() + 500);
    run_until(io, [&] { return load.completed() >= next; });
    restart_watchdog();
  }
}

BOOST_FIXTURE_TEST_SUITE(load, with_context)

BOOST_AUTO_TEST_CASE(random_calls_with_deadlines_and_cancellations_share_one_connection) {
  const shared_counts counts;
  const run_counts runs = share_of(counts);
  rpc::server host({.count = 1}, here(), storm_service(runs), {.max_calls_per_client = 32});
  rpc::client client(io, host.local_addresses(), patient);
  BOOST_TEST_REQUIRE(is(wait_for(io, client.async_connect()), {}));
  const storm load(client, runs, {.domain = client.domain()});
  run_to(io, load, runs.size());
  run_until(io, [&] { return load.is_over(); });
  host.stop(1h);
  run_until(io, [&] { return host.counters().open == 0; });

  load.check(false);
  BOOST_TEST((host.counters().admitted == 1U && host.counters().failed == 0U));
  BOOST_TEST(load.count({}) > runs.size() / 2);
  for (const error_code each :
       std::array<error_code, 4>{asio::error::timed_out, asio::error::operation_aborted,
                                 rpc::error::not_sent, rpc::error::handler_failed}) {
    BOOST_TEST(load.count(each) != 0U, each.message());
  }
}

/// The server of the case below, as a process of its own.
BOOST_AUTO_TEST_CASE(serve_until_killed, *boost::unit_test::disabled()) {
  child_process::live_as_long_as_parent();
  const char* const descriptor = std::getenv(counts_variable);
  BOOST_TEST_REQUIRE(descriptor != nullptr);
  const shared_counts counts(std::stoi(descriptor));
  // The port of the server before may take a moment to become free.
  const std::string where = child_process::where().to_string() + ",tcp://127.0.0.1:0";
  const rpc::server host(io, where, storm_service(counts.all()));
  io.run();
}

BOOST_AUTO_TEST_CASE(a_server_is_killed_and_restarted_under_load) {
  const shared_counts counts;
  const run_counts runs = share_of(counts);
  // Soft-iWARP cannot listen again on a port whose connections TCP still remembers.
  const address_list ports = vacated(io, here() + ',' + here() + ',' + here() + ',' + here());
  std::optional<child_process> child;
  std::optional<rpc::server> in_process;
  const auto restart = [&](std::size_t number) {
    const bool reuses_port = is_over_tcp() || device_here(io).transport() != transport::iwarp;
    const address_list where(ports[reuses_port ? 0 : number].to_string());
    if (backend::is_simulated()) {
      in_process.emplace(server_threads{.count = 1}, where, storm_service(runs));
    } else {
      child.emplace("load/serve_until_killed", where);
    }
  };
  restart(0);
  rpc::client client(io, ports, {.unreachable_timeout = 1h, .longest_backoff = 100ms});
  BOOST_TEST_REQUIRE(is(wait_for(io, client.async_connect()), {}));
  const storm load(client, runs, {.seed = 1, .domain = client.domain()});
  for (std::size_t life = 1; life < ports.size(); ++life) {
    run_to(io, load, life * runs.size() / ports.size());
    restart(life);
  }
  run_to(io, load, runs.size());
  run_until(io, [&] { return load.is_over(); });
  child.reset();
  in_process.reset();

  load.check(true);
  BOOST_TEST(load.count(rpc::error::outcome_unknown) != 0U);
  BOOST_TEST(load.count({}) > runs.size() / 2);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
