// Leaks, the locked-memory limit, and a device that goes. Root must have lost CAP_IPC_LOCK.
#include <sys/resource.h>

#include <cstdlib>

#include "faults/footprint.hpp"
#include "faults/traffic.hpp"
#include "support/shell.hpp"
#include "support/watchdog.hpp"

namespace rdmasio::test {
namespace {

enum class fate : std::uint8_t { clean_close, rejection, cancelled_connect, abort };
constexpr std::size_t fate_count = 4;
constexpr std::size_t mixture = fate_count * kinds.size();

/// For what varies with the number of helper threads. The least leak in each cycle is more.
constexpr std::size_t heap_slack = 8192;

/// Servers of each kind that stay, and clients that come and go.
class churn {
 public:
  explicit churn(asio::io_context& io) : io_(io) {
    for (const kind type : kinds) {
      echoing_.push_back(std::make_unique<echo_server>(io, type));
      refusing_.push_back(any_acceptor::make(io, type));
      refuse(refusing_.back());
    }
  }
  churn(const churn&) = delete;
  churn& operator=(const churn&) = delete;
  ~churn() { std::ranges::for_each(refusing_, &any_acceptor::close); }

  /// Free lists keep their peak, and on a busy machine a server's end may outlive a few cycles.
  void reach_peak() {
    std::vector<any_socket> crowd;
    for (std::size_t i = 0; i < 4 * kinds.size(); ++i) {
      const std::size_t index = i % kinds.size();
      crowd.push_back(connected(io_, kinds.at(index), echoing_[index]->where()));
      crowd.back()->give("?", [](error_code) {});
      BOOST_TEST_REQUIRE(take(io_, crowd.back(), 1).second == "?");
    }
    for (const any_socket& client : crowd) {
      BOOST_TEST_REQUIRE(is(close(io_, client), {}));
    }
  }

  void cycle(std::size_t number) {
    restart_watchdog();
    const std::size_t index = number % kinds.size();
    const auto end = static_cast<fate>(number / kinds.size() % fate_count);
    const any_socket client(io_, kinds.at(index));
    const endpoint server =
        end == fate::rejection ? refusing_[index]->where() : echoing_[index]->where();
    outcome connected;
    client->connect(server, connected.handler());
    if (end == fate::cancelled_connect) {
      for (std::size_t step = number / mixture % 8; step != 0 && connected.calls == 0; --step) {
        io_.run_one();
      }
      client->cancel();
    }
    run_until(io_, [&] { return connected.calls != 0; });
    if (end != fate::cancelled_connect || connected.code != asio::error::operation_aborted) {
      BOOST_TEST_REQUIRE(
          is(connected.code, end == fate::rejection ? error::rejected : error_code()),
          "cycle " << number << ": " << client->diagnostics());
    }
    if (!connected.code) {
      client->give("?", [](error_code) {});
    }
    if (end == fate::clean_close) {
      BOOST_TEST_REQUIRE(take(io_, client, 1).second == "?");
      BOOST_TEST_REQUIRE(is(close(io_, client), {}), "cycle " << number);
    }
    client->abort();
  }

 private:
  static void refuse(const std::shared_ptr<any_acceptor>& listener) {
    listener->async_next_request([listener](error_code ec, connection_request request) {
      if (!ec) {
        request.reject(asio::buffer("no"));
        refuse(listener);
      }
    });
  }

  asio::io_context& io_;
  std::vector<std::unique_ptr<echo_server>> echoing_;
  std::vector<std::shared_ptr<any_acceptor>> refusing_;
};

/// What is held once the last connection has gone, but for the heap.
std::string settled_footprint(asio::io_context& io) {
  std::string last;
  for (std::string before = "?"; last != before || locked_bytes() != 0;) {
    run_for(io, 300ms);
    before = std::exchange(
        last, std::to_string(open_descriptors()) + " descriptors\n" + kernel_resources());
  }
  return last;
}

void limit_locked_memory(rlim_t bytes) {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  limit.rlim_cur = std::min(bytes, limit.rlim_max);
  BOOST_TEST_REQUIRE(setrlimit(RLIMIT_MEMLOCK, &limit) == 0);
}

BOOST_AUTO_TEST_SUITE(resources)

// RDMASIO_CYCLES sets their number.
BOOST_FIXTURE_TEST_CASE(mixed_cycles_leave_everything_where_it_started, with_context) {
  const char* const wanted = std::getenv("RDMASIO_CYCLES");
  const std::size_t count = wanted != nullptr ? std::stoul(wanted) : 600;
  churn clients(io);
  clients.reach_peak();
  constexpr std::size_t warm_up = 16 * mixture;
  for (std::size_t number = 0; number < warm_up; ++number) {
    clients.cycle(number);
  }
  const std::string before = settled_footprint(io);
  const std::size_t heap_before = heap_bytes();
  for (std::size_t number = 0; number < count; ++number) {
    clients.cycle(number);
  }
  const std::string after = settled_footprint(io);
  const std::size_t heap_after = heap_bytes();
  BOOST_TEST_MESSAGE(count << " cycles: heap " << heap_before << " to " << heap_after << "; "
                           << after);
  BOOST_TEST(after == before);
  BOOST_TEST(heap_after <= heap_before + heap_slack);
}

BOOST_FIXTURE_TEST_CASE(answers_from_helper_threads_do_not_pile_up_in_the_heap, with_context) {
  resolver names(io);
  const auto heap_after = [&](int lookups) {
    for (int i = 0; i < lookups; ++i) {
      BOOST_TEST_REQUIRE(is(wait_for(io, names.async_resolve("192.0.2.1:1")), {}));
    }
    return heap_bytes();
  };
  const std::size_t warm = heap_after(50);
  BOOST_TEST(heap_after(1000) <= warm + heap_slack);
}

BOOST_DATA_TEST_CASE_F(with_context, the_locked_memory_limit_refuses_only_that_client, kinds,
                       type) {
  const auto listener = any_acceptor::make(io, type);
  const echo_server server(listener);
  const any_socket first(io, type);
  limit_locked_memory(4096);
  BOOST_TEST(is(await(io, [&](auto done) { first->connect(server.where(), done); }),
                error::locked_memory_limit));
  BOOST_TEST((type == kind::connection || mentions(first->diagnostics(), "limit is 4096 bytes")));
  limit_locked_memory(RLIM_INFINITY);

  const any_socket earlier = connected(io, type, server.where());
  BOOST_TEST(is(conversation::start(earlier, 1)->finish(io), {}));
  asio::io_context client_io;
  const any_socket late(client_io, type);
  outcome refused;
  late->connect(server.where(), refused.handler());
  run_until(client_io, [before = locked_bytes()] { return locked_bytes() > before; });
  const std::size_t limit = locked_bytes();
  limit_locked_memory(limit);
  run_until(io, [&] { return client_io.poll() == 0 && refused.calls != 0; });
  limit_locked_memory(RLIM_INFINITY);
  BOOST_TEST(is(refused.code, error::rejected));
  BOOST_TEST(mentions(listener->last_refusal(),
                      "more bytes are needed; the limit is " + std::to_string(limit)));
  BOOST_TEST(is(conversation::start(earlier, 1)->finish(io), {}));
  BOOST_TEST(serves(io, type, server.where()));
}

BOOST_DATA_TEST_CASE_F(with_context, a_device_is_deleted_in_mid_traffic_and_added_again, kinds,
                       type) {
  const echo_server other_server(io, type);
  const any_socket other = connected(io, type, other_server.where());
  spare_device spare(io, is_iwarp() ? "siw" : "rxe");
  const auto listener = any_acceptor::make(io, type, spare.address);
  const any_link idle(io, io, type, {}, spare.address);
  const any_link busy(io, io, type, {}, spare.address);
  std::array<outcome, 2> results;
  listener->accept(results[0].handler());
  idle.server->take(results[1].handler());
  echo(busy.server);
  const auto doomed = conversation::start(busy.client);
  const auto bystander = conversation::start(other);
  BOOST_TEST(is(doomed->advance(io), {}));

  spare.remove();
  BOOST_TEST(is(doomed->finish(io), error::device_removed), busy.client->diagnostics());
  run_until(io, [&] { return std::ranges::all_of(results, &outcome::calls); });
  for (const outcome& each : results) {
    BOOST_TEST(is(each.code, error::device_removed));
  }
  bystander->last_round = bystander->rounds + 2;
  BOOST_TEST(is(bystander->finish(io), {}));
  spare.add();
  BOOST_TEST(serves(io, type, echo_server(io, type, spare.address).where()));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
