// Peers that are stopped, are killed, or fork.
#include <sys/resource.h>

#include <deque>
#include <map>

#include "faults/footprint.hpp"
#include "faults/peer_process.hpp"
#include "support/link.hpp"
#include "support/watchdog.hpp"

namespace rdmasio::test {
namespace {

constexpr settings closes_soon{.timeouts = {.close = 300ms}};

/// Starts more sends than any peer takes without reading, and as many receives.
void queue_work(const any_socket& socket, std::deque<outcome>& results) {
  for (int i = 0; i < 100; ++i) {
    socket->give(std::string(any_socket::largest_piece, 'x'), results.emplace_back().handler());
    socket->take(results.emplace_back().handler());
  }
}

void expect_one_completion_each(asio::io_context& io, const std::deque<outcome>& results) {
  run_until(io, [&] { return std::ranges::all_of(results, &outcome::calls); });
  io.restart();
  io.run();
  BOOST_TEST(std::ranges::all_of(results, [](const outcome& each) { return each.calls == 1; }));
}

/// A client of each kind that has had its data back once.
std::map<kind, any_socket> clients_of(asio::io_context& io, const peer_process& peer,
                                      const settings& chosen = {}) {
  std::map<kind, any_socket> clients;
  for (const kind type : kinds) {
    clients.emplace(type, connected(io, type, peer.listens[type], chosen));
    BOOST_TEST(is(conversation::start(clients.at(type), 1)->finish(io), {}));
  }
  return clients;
}

/// An acceptor of each kind.
struct acceptors {
  explicit acceptors(asio::io_context& io, const acceptor_options& options = {}) {
    for (const kind type : kinds) {
      const std::size_t index = of.size();
      of[type] = any_acceptor::make(io, type, site::here().local, {}, options);
      where.of.at(index) = of[type]->where();
    }
  }

  std::map<kind, std::shared_ptr<any_acceptor>> of;
  server_endpoints where;
};

/// Until the listener closes.
void accept_slowly(asio::io_context& io, const std::shared_ptr<any_acceptor>& listener) {
  listener->accept([&io, listener](error_code ec, const any_socket& server) {
    if (!ec) {
      echo(server);
      const auto pause = std::make_shared<asio::steady_timer>(io, 20ms);
      pause->async_wait([&io, listener, pause](error_code) { accept_slowly(io, listener); });
    }
  });
}

/// Starts `count` connects at once, gives up every fourth, and counts how they end.
std::map<error_code, std::size_t> storm(asio::io_context& io, kind type, const endpoint& server,
                                        std::size_t count) {
  std::map<error_code, std::size_t> endings;
  std::vector<any_socket> clients;
  std::size_t ended = 0;
  while (clients.size() < count) {
    const any_socket& client = clients.emplace_back(io, type, settings{.receives = 1});
    client->connect(server, [&, client](error_code ec) {
      ++endings[ec];
      ++ended;
      restart_watchdog();
      client->abort();
    });
  }
  for (std::size_t i = 0; i < count; i += 4) {
    io.restart();
    io.poll_one();
    clients[i]->cancel();
  }
  run_until(io, [&] { return ended == count; });
  return endings;
}

void expect_to_outlast_storms(asio::io_context& io, kind type,
                              const std::shared_ptr<any_acceptor>& listener) {
  accept_slowly(io, listener);
  auto endings = storm(io, type, listener->where(), 150);
  BOOST_TEST(endings[error::rejected] != 0U);
  BOOST_TEST(endings[error_code()] + endings[error::rejected] +
                 endings[asio::error::operation_aborted] ==
             150U);

  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit few{open_descriptors(), before.rlim_max};
  setrlimit(RLIMIT_NOFILE, &few);
  endings = storm(io, type, listener->where(), 30);
  setrlimit(RLIMIT_NOFILE, &before);
  BOOST_TEST(!endings.contains(asio::error::timed_out));

  const echo_server server(listener);
  while (!serves(io, type, server.where())) {  // Those that left may still fill its queue.
  }
}

// A process is slow to start under emulation, so each serves all three kinds.
BOOST_FIXTURE_TEST_SUITE(processes, with_context)

BOOST_AUTO_TEST_CASE(a_close_towards_a_stopped_peer_ends_at_its_deadline) {
  const peer_process peer;
  const auto idle = clients_of(io, peer, closes_soon);
  const auto full = clients_of(io, peer, closes_soon);
  peer.stop();
  // On iWARP it is the peer's kernel that answers a plain disconnect.
  const error_code unanswered = is_iwarp() ? error_code() : asio::error::timed_out;
  for (const kind type : kinds) {
    BOOST_TEST_INFO_SCOPE(type);
    std::deque<outcome> results;
    queue_work(full.at(type), results);
    const clock::time_point start = clock::now();
    // There, the first message without a buffer may have ended a plain connection already.
    const error_code ec = close(io, full.at(type));
    const bool may_be_reset = type == kind::connection && is_iwarp();
    BOOST_TEST((ec == error::undelivered || (may_be_reset && ec == asio::error::connection_reset)),
               full.at(type)->diagnostics());
    BOOST_TEST(
        is(close(io, idle.at(type)), type == kind::connection ? unanswered : error::undelivered));
    BOOST_TEST((clock::now() - start < 2 * closes_soon.timeouts.close + slack));
    expect_one_completion_each(io, results);
  }
}

BOOST_AUTO_TEST_CASE(every_operation_ends_once_when_the_peer_is_killed) {
  const peer_process peer;
  const auto idle = clients_of(io, peer);
  const auto full = clients_of(io, peer);
  peer.stop();
  std::deque<outcome> results;
  std::ranges::for_each(kinds, [&](kind type) { queue_work(full.at(type), results); });
  io.poll();
  peer.kill();
  for (const kind type : kinds) {
    BOOST_TEST_INFO_SCOPE(type);
    queue_work(full.at(type), results);
    BOOST_TEST(tells_of_death(type, take(io, idle.at(type), 1).first));
    const error_code reset = asio::error::connection_reset;
    // On iWARP, no read can prove any more that its earlier sends arrived.
    const error_code plain = is_iwarp() ? error::undelivered : error_code();
    BOOST_TEST(is(close(io, idle.at(type)), type == kind::connection ? plain : reset));
    run_until(io, [&] { return results.back().calls != 0; });
    BOOST_TEST(tells_of_death(type, results.back().code));
    BOOST_TEST(close(io, full.at(type)).failed());
  }
  expect_one_completion_each(io, results);
}

BOOST_AUTO_TEST_CASE(a_fork_spoils_no_data_and_hides_no_death) {
  const peer_process peer;
  std::map<kind, std::shared_ptr<conversation>> talks;
  for (const auto& [type, client] : clients_of(io, peer)) {
    talks[type] = conversation::start(client);
  }
  BOOST_TEST(is(talks[kind::channel]->advance(io), {}));
  peer.fork_twice();
  for (const auto& [type, talk] : talks) {
    BOOST_TEST(is(talk->advance(io, 5), {}), type);
  }
  peer.kill();
  const clock::time_point start = clock::now();
  for (const auto& [type, talk] : talks) {
    BOOST_TEST(tells_of_death(type, talk->finish(io)), type << ": " << talk->socket->diagnostics());
    BOOST_TEST((talk->ended_at - start < slack));
  }
}

BOOST_AUTO_TEST_CASE(the_resources_of_dead_peers_return_by_themselves) {
  constexpr std::size_t count = 10;
  const acceptors listeners(io);
  const peer_process peers({}, count, listeners.where);
  std::vector<any_socket> servers;
  outcome accepted;
  while (servers.size() < count * kinds.size()) {
    const kind type = kinds.at(servers.size() % kinds.size());
    servers.emplace_back(io, type)->accept(next_request(io, *listeners.of.at(type)),
                                           accepted.handler());
  }
  run_until(io, [&] { return std::cmp_equal(accepted.calls, servers.size()); });
  const auto is_connected = [](const any_socket& each) { return each->is_connected(); };
  BOOST_TEST(std::ranges::all_of(servers, is_connected));
  BOOST_TEST(locked_bytes() > servers.size() * 16 * any_socket::largest_piece);
  peers.kill();
  run_until(io, [&] { return std::ranges::none_of(servers, is_connected); });
  run_until(io, [] { return locked_bytes() == 0; });
  // Soft-RoCE has a queue pair of its own.
  const std::string left = kernel_resources();
  BOOST_TEST((left.find(" qp 1 ") != std::string::npos && left.find(" qp 0 ") != std::string::npos),
             left);
}

BOOST_AUTO_TEST_CASE(a_peer_that_is_silent_in_mid_handshake_delays_nobody) {
  const acceptors listeners(io);
  const peer_process mute({}, 1, listeners.where);
  std::map<kind, connection_request> requests;
  for (const kind type : kinds) {
    requests[type] = next_request(io, *listeners.of.at(type));
  }
  mute.stop();

  ticker timer(io);
  for (const kind type : kinds) {
    BOOST_TEST_INFO_SCOPE(type);
    const any_socket accepting(io, type);
    const any_socket connecting(io, type);
    outcome accepted;
    outcome connected;
    accepting->accept(std::move(requests[type]), accepted.handler());
    connecting->connect(mute.listens[type], connected.handler());
    const echo_server server(listeners.of.at(type));
    BOOST_TEST(serves(io, type, server.where()));
    BOOST_TEST(connected.calls == 0);
    // A plain accept on iWARP waits for nothing.
    BOOST_TEST(accepted.calls == (type == kind::connection && is_iwarp() ? 1 : 0));
    accepting->destroy();
    connecting->destroy();
    BOOST_TEST(serves(io, type, server.where()));
    BOOST_TEST(is(connected.code, asio::error::operation_aborted));
  }
  BOOST_TEST(timer.keeps_ticking());
}

BOOST_AUTO_TEST_CASE(a_storm_of_clients_leaves_the_listener_alive) {
  constexpr std::size_t most_pending = 4;
  constexpr std::size_t clients = 20;
  const acceptors listeners(io, {.max_pending = most_pending});
  {
    // Soft-iWARP frees its listener if a client dies before the kernel's own TCP accept, so there
    // the process lives until all of its requests have come.
    const std::size_t refusals = (clients - most_pending) * kinds.size() / (is_iwarp() ? 1 : 2);
    const peer_process doomed({}, clients, listeners.where);
    run_until(io, [&] { return counters_of(io.get_executor()).requests_over_limit >= refusals; });
  }
  for (const kind type : kinds) {
    BOOST_TEST_INFO_SCOPE(type);
    expect_to_outlast_storms(io, type, listeners.of.at(type));
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
