// What a pool does when its connections end, and when its servers are full or do not answer.
#include <map>

#include "service/dial_table.hpp"
#include "service/names.hpp"
#include "service/scenes.hpp"

namespace rdmasio::test {
namespace {

using clock = std::chrono::steady_clock;

template <class Socket>
lease<Socket> checked_out(asio::io_context& io, connection_pool<Socket>& pool) {
  return result_of(io, pool.async_checkout(asio::use_awaitable));
}

void send_stray(any_stream& socket) { socket.write_some(asio::buffer("stray", 5)); }
void send_stray(stream& socket) { socket.write_some(asio::buffer("stray", 5)); }
void send_stray(channel& socket) { socket.async_send(asio::buffer("stray", 5), asio::detached); }
void send_stray(connection& socket) { socket.post_send(asio::buffer("stray", 5)); }

/// What a server can do to an idle connection.
template <class Socket>
std::map<std::string, std::function<void(Socket&)>> acts_of_server() {
  std::map<std::string, std::function<void(Socket&)>> acts{
      {"sends", [](Socket& socket) { send_stray(socket); }},
      {"closes", [](Socket& socket) { socket.close(); }}};
  if constexpr (requires(Socket socket) { socket.abort(); }) {
    acts["aborts"] = [](Socket& socket) { socket.abort(); };
  }
  if constexpr (requires { Socket::shutdown_send; }) {
    acts["shuts down"] = [](Socket& socket) { socket.shutdown(Socket::shutdown_send); };
  }
  return acts;
}

template <class Socket>
void check_idle_connections(asio::io_context& io, const std::string& where) {
  Socket* served = nullptr;
  const server<Socket> host(io, where, [&](Socket& socket) {
    served = &socket;
    return echo(socket);
  });
  connection_pool_limits limits = unhurried;
  limits.check_interval = 1ms;
  connection_pool<Socket> pool(io, host.local_addresses(), {.limits = limits});
  std::uint64_t replaced = 0;
  for (const auto& [name, act] : acts_of_server<Socket>()) {
    BOOST_TEST_INFO_SCOPE(name);
    lease<Socket> held = checked_out(io, pool);
    BOOST_TEST(result_of(io, ask(*held, name)) == name);
    if constexpr (std::same_as<Socket, connection>) {
      post_receives(*held, 1);
    }
    held.give_back();
    BOOST_TEST(pool.counters().idle == 1U);
    act(*served);
    ++replaced;
    run_until(io, [&] { return pool.counters().found_dead == replaced; });
    run_until(io, [&] { return host.counters().open == 0; });
  }
  BOOST_TEST((pool.counters().connects == replaced && pool.counters().failed_connects == 0));
}

void check_borrowers(asio::io_context& io, const std::string& where) {
  any_stream* served = nullptr;
  const server<any_stream> host(io, where, [&](any_stream& socket) -> task {
    served = &socket;
    co_await say(socket, "hello");
    co_await echo(socket);
  });
  connection_pool_limits limits = unhurried;
  limits.min_size = limits.max_size = 1;
  limits.check_interval = 1h;
  connection_pool<any_stream> pool(io, host.local_addresses(), {.limits = limits});
  const auto next = [&] {
    lease<any_stream> held = checked_out(io, pool);
    BOOST_TEST(result_of(io, hear(*held, 5)) == "hello");
    return held;
  };
  const std::vector<std::function<void(lease<any_stream>&)>> spoilers{
      [](auto& held) { held->shutdown(any_stream::shutdown_send); },
      [](auto& held) { held->close(); }, [](auto& held) { held->abort(); },
      [&](auto& held) {
        result_of(io, say(*held, "its reply is left"));
        BOOST_TEST(is(wait_for(io, held->async_wait(any_stream::wait_read)), {}));
      },
      [&](auto& held) {  // It is idle by the time that the server shuts down.
        any_stream& idle = *held;
        held.give_back();
        served->shutdown(any_stream::shutdown_send);
        BOOST_TEST(is(wait_for(io, idle.async_wait(any_stream::wait_read)), {}));
      }};
  lease<any_stream> held = next();
  for (const auto& spoil : spoilers) {
    spoil(held);
    held.give_back();
    held = next();
  }
  held->expires_after(0s);
  held.give_back();
  held = checked_out(io, pool);
  BOOST_TEST(result_of(io, ask(*held, "in time")) == "in time");
  BOOST_TEST(pool.counters().connects == 1 + spoilers.size());
  run_until(io, [&] { return host.counters().open == 1; });
}

void check_greeting(asio::io_context& io, const std::string& where) {
  const server<any_stream> host(io, where, [](any_stream& socket) -> task {
    co_await say(socket, "hello");
    co_await echo(socket);
  });
  const auto connect = [](any_stream& socket, address_list to) -> task {
    co_await socket.async_connect(to);
    co_await socket.async_wait(any_stream::wait_read);
  };
  connection_pool<any_stream> pool(io, host.local_addresses(),
                                   {.limits = unhurried, .connect = connect});
  const lease<any_stream> held = checked_out(io, pool);
  BOOST_TEST(result_of(io, hear(*held, 5)) == "hello");
  BOOST_TEST(pool.counters().connects == 1U);
}

task use_until_it_works(connection_pool<any_stream>& pool) {
  for (;;) {
    lease<any_stream> held = co_await pool.async_checkout();
    std::array<char, 1> byte{};
    co_await code_of(held->async_write_some(asio::buffer(byte)));
    const error_code ending = co_await code_of(held->async_read_some(asio::buffer(byte)));
    if (!ending) {
      held.give_back();
      co_return;
    }
  }
}

/// The server ends each connection as `drop` does, as a distant one would: after it was leased.
void check_dropping_server(asio::io_context& io, const std::string& where,
                           const std::function<void(any_stream&)>& drop) {
  std::vector<clock::time_point> tries;
  const server<any_stream> rude(io, where, [&](any_stream& socket) -> task {
    tries.push_back(clock::now());
    if (tries.size() > 4) {
      co_await echo(socket);
    }
    co_await socket.async_wait(any_stream::wait_read);
    drop(socket);
  });
  connection_pool_limits limits = unhurried;
  limits.first_backoff = 10ms;
  connection_pool<any_stream> pool(io, rude.local_addresses(), {.limits = limits});
  result_of(io, use_until_it_works(pool));
  BOOST_TEST_REQUIRE(tries.size() == 5U);
  BOOST_TEST((tries[4] - tries[3] >= 40ms));
  BOOST_TEST(mentions(pool.diagnostics(), "accepted the connection and then dropped it"));
}

/// A pool whose connects to 127.0.0.2 wait until the test decides on them.
struct with_mute_address : with_context {
  connection_pool_options<any_stream> options() {
    const auto connect = [this](any_stream& socket, address_list to) -> task {
      if (to[0].where.starts_with("127.0.0.2")) {
        ++probes;
        co_await until([this] { return verdict.has_value(); });
        if (const error_code failure = std::exchange(verdict, std::nullopt).value()) {
          throw boost::system::system_error(failure);
        }
      }
      co_await socket.async_connect(to);
    };
    return {.limits = {.checkout_timeout = 1h,
                       .connect_timeout = 6s,
                       .first_backoff = 1ms,
                       .longest_backoff = 1ms},
            .connect = connect};
  }

  void check_failover(const std::string& addresses) {
    connection_pool<any_stream> pool(io, addresses, options());
    const auto host_of_next = [&] {
      return held.emplace_back(checked_out(io, pool))->remote_endpoint().address().to_string();
    };
    BOOST_TEST(host_of_next() == "127.0.0.1");
    BOOST_TEST(host_of_next() == "127.0.0.1");
    BOOST_TEST((probes == 1 && pool.counters().failed_connects == 0));

    verdict = asio::error::timed_out;
    run_until(io, [&] { return pool.counters().failed_connects == 1; });
    while (probes == 1) {  // Until its backoff is over.
      BOOST_TEST(host_of_next() == "127.0.0.1");
      held.pop_back();
    }
    BOOST_TEST((pool.counters().connecting == 1 && pool.counters().failed_connects == 1));

    verdict = error_code();
    run_until(io, [&] { return pool.counters().idle == 1; });
    BOOST_TEST(host_of_next() == "127.0.0.2");
    verdict = error_code();
    // It has its head start again, which a machine that pauses may still use up.
    const clock::time_point start = clock::now();
    BOOST_TEST((host_of_next() == "127.0.0.2" || clock::now() - start >= 1s));
  }

  server<any_stream> good{io, tcp_here, echoing};
  const std::string port = std::to_string(endpoint_of(good).port());
  server<any_stream> slow{io, "tcp://127.0.0.2:" + port, echoing};
  std::optional<error_code> verdict;
  int probes = 0;
  std::vector<lease<any_stream>> held;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(pool_faults, with_context)

BOOST_AUTO_TEST_CASE_TEMPLATE(an_idle_connection_that_the_server_spoils_is_replaced, Socket,
                              socket_types) {
  check_idle_connections<Socket>(io, rdma_here());
}

BOOST_AUTO_TEST_CASE(no_borrower_spoils_the_next_lease) { check_borrowers(io, rdma_here()); }

BOOST_AUTO_TEST_CASE(a_greeting_waits_for_the_first_borrower) { check_greeting(io, rdma_here()); }

BOOST_AUTO_TEST_CASE(a_lease_is_no_proof_that_the_server_works) {
  check_dropping_server(io, rdma_here(), [](any_stream& socket) { socket.abort(); });
}

BOOST_AUTO_TEST_CASE(a_reset_is_no_reason_to_fall_back_nor_after_an_answer_to_back_off) {
  const server<any_stream> host(io, rdma_here() + "," + tcp_here, [](any_stream& socket) -> task {
    while (co_await hear(socket, 1) != "!") {
      co_await say(socket, "x");
    }
    socket.abort();
  });
  connection_pool<any_stream> pool(io, host.local_addresses(), {.limits = unhurried});
  for (const bool is_answered : {true, false, true}) {
    const lease<any_stream> held = checked_out(io, pool);
    BOOST_TEST((held->scheme() == scheme::rdma));
    if (is_answered) {
      result_of(io, ask(*held, "x"));
    } else {
      BOOST_TEST(is(pool.diagnostics().code, {}));
    }
    result_of(io, say(*held, "!"));
    BOOST_TEST(is(result_of(io, ending_of(*held)), asio::error::connection_reset));
  }
  BOOST_TEST(mentions(pool.diagnostics(), "dropped it"));
}

BOOST_AUTO_TEST_CASE(an_idle_connection_to_a_silent_server_gives_up_its_place) {
  asio::io_context apart;
  configure(apart, {.background_progress = false});
  const server<stream> host(apart, rdma_here(), echoing);
  connection_pool_limits limits = unhurried;
  limits.check_interval = 1ms;
  connection_pool<stream> pool(io, host.local_addresses(),
                               {.socket = {.timeouts = {.keepalive = 100ms}}, .limits = limits});
  outcome leased;
  pool.async_checkout([&](error_code code, lease<stream> held) {
    held.give_back();
    leased.handler()(code);
  });
  run_until(io, [&] { return apart.poll(), leased.calls != 0; });
  run_until(io, [&] { return pool.counters().found_dead == 1; });
  BOOST_TEST(pool.counters().idle == 0U);
}

BOOST_AUTO_TEST_CASE(what_is_cancelled_says_what_it_was_waiting_for) {
  stream::acceptor mute(io, site::here().local);
  const address_list dead = vacated(io, tcp_here);
  const address_list silent(mute.local_endpoint());
  const std::string both = dead.to_string() + "," + silent.to_string();
  std::vector<connection_request> held;
  const auto cancel_when_asked = [&](auto start) {
    asio::cancellation_signal signal;
    diagnostics said;
    start(signal.slot(), said);
    held.push_back(next_request(io, mute));
    signal.emit(asio::cancellation_type::terminal);  // As a `timeout` does.
    run_until(io, [&] { return said.code.failed(); });
    BOOST_TEST(mentions(said, "waiting for an answer from " + silent.to_string()));
    BOOST_TEST(mentions(said, dead.to_string() + ": Connection refused"));
  };
  any_stream client(io, {.connect_timeout = 1h});
  cancel_when_asked([&](asio::cancellation_slot slot, diagnostics& said) {
    client.async_connect(
        both, asio::bind_cancellation_slot(slot, [&](error_code) { said = client.diagnostics(); }));
  });
  connection_pool<any_stream> pool(io, both, {.limits = unhurried});
  cancel_when_asked([&](asio::cancellation_slot slot, diagnostics& said) {
    pool.async_checkout(
        asio::bind_cancellation_slot(slot, [&](auto&&...) { said = pool.diagnostics(); }));
  });
}

BOOST_AUTO_TEST_CASE(a_slow_address_has_a_head_start_only_once) {
  using detail::step_verdict;
  const address_list servers("a:1,b:1");
  detail::backoff_table entries(servers, {}, 1);
  detail::dial_table dials(500ms);
  const detail::dial_step first{servers[0], "rdma://192.0.2.7:1"};
  const detail::dial_step second{servers[1], "rdma://192.0.2.8:1"};
  clock::time_point now;
  const auto begin = [&](unsigned number, const detail::dial_step& step) {
    dials.add(number, nullptr);
    const std::size_t claimed = entries.claim(now, number).size();
    BOOST_TEST((dials.begin_step(number, step, now) == step_verdict::go));
    return claimed;
  };
  BOOST_TEST(begin(1, first) == 2U);
  BOOST_TEST((dials.overtake(now + 499ms, entries) == now + 500ms && dials.in_front() == 1));
  dials.overtake(now += 500ms, entries);
  BOOST_TEST(dials.in_front() == 0U);

  // Nothing can overtake the last address.
  BOOST_TEST(begin(2, second) == 1U);
  dials.overtake(now += 1h, entries);
  BOOST_TEST(dials.in_front() == 1U);

  dials.note_failure(1, now);
  BOOST_TEST((dials.begin_step(1, second, now) == step_verdict::stop));
  for (const unsigned number : {1U, 2U}) {
    dials.remove(number);
    entries.release(number);
  }
  begin(3, first);
  dials.overtake(now, entries);
  BOOST_TEST(dials.in_front() == 0U);

  dials.note_success(3);
  entries.connected(servers[0]);
  begin(4, first);
  BOOST_TEST((dials.overtake(now, entries) == now + 500ms));
}

BOOST_AUTO_TEST_CASE(a_lookup_that_is_overtaken_still_leads_to_a_connect) {
  using detail::step_verdict;
  const address_list servers("a:1,b:1");
  detail::backoff_table entries(servers, {}, 1);
  detail::dial_table dials(500ms);
  const clock::time_point now;
  dials.add(1, nullptr);
  dials.begin_step(1, {servers[0], "rdma://a:1", true}, now);
  BOOST_TEST(dials.awaited() == "the lookup of rdma://a:1");
  dials.overtake(now + 1s, entries);
  BOOST_TEST(dials.in_front() == 0U);
  BOOST_TEST((dials.begin_step(1, {servers[0], "rdma://192.0.2.7:1"}, now) == step_verdict::go));
  BOOST_TEST((dials.begin_step(1, {servers[1], "rdma://b:1", true}, now) == step_verdict::stop));
}

BOOST_AUTO_TEST_SUITE_END()

// These need no device, and so run only once.
BOOST_FIXTURE_TEST_SUITE(tcp_pool_faults, with_context, *boost::unit_test::disabled())

BOOST_AUTO_TEST_CASE(an_idle_connection_that_the_server_spoils_is_replaced) {
  check_idle_connections<any_stream>(io, tcp_here);
}

BOOST_AUTO_TEST_CASE(no_borrower_spoils_the_next_lease) { check_borrowers(io, tcp_here); }

BOOST_AUTO_TEST_CASE(a_greeting_waits_for_the_first_borrower) { check_greeting(io, tcp_here); }

BOOST_AUTO_TEST_CASE(a_lease_is_no_proof_that_the_server_works) {
  check_dropping_server(io, tcp_here, [](any_stream& socket) { socket.abort(); });
}

BOOST_AUTO_TEST_CASE(a_slow_login_sends_nobody_to_the_standby) {
  const server<any_stream> primary(io, tcp_here, echoing);
  const server<any_stream> standby(io, tcp_here, echoing);
  const auto log_in = [](any_stream& socket, address_list to) -> task {
    socket.connect(to);
    co_await asio::steady_timer(socket.get_executor(), 1500ms).async_wait(asio::deferred);
  };
  connection_pool<any_stream> pool(
      io, primary.local_addresses().to_string() + "," + standby.local_addresses().to_string(),
      {.limits = {.checkout_timeout = 1h, .connect_timeout = 7s}, .connect = log_in});
  const lease<any_stream> held = checked_out(io, pool);
  BOOST_TEST(held->remote_endpoint().port() == endpoint_of(primary).port());
  BOOST_TEST((pool.counters().connecting == 0 && pool.counters().connects == 1));
}

BOOST_AUTO_TEST_CASE(checkouts_wait_for_room_at_a_full_server) {
  const server<any_stream> small(io, tcp_here, echoing, {.max_connections = 1});
  any_stream first(io);
  first.connect(small.local_addresses());
  connection_pool_limits limits = unhurried;
  limits.first_backoff = 10ms;
  connection_pool<any_stream> pool(io, small.local_addresses(), {.limits = limits});
  auto used = asio::co_spawn(io, use_until_it_works(pool), asio::use_future);
  run_until(io, [&] { return pool.counters().failed_connects >= 3; });
  BOOST_TEST(pool.counters().discarded <= 2U);
  first.close();
  run_until(io, [&] { return used.wait_for(0s) == std::future_status::ready; });
}

BOOST_AUTO_TEST_CASE(a_distant_full_servers_connections_are_not_leased_dead) {
  int dropped = 0;
  const server<any_stream> full(io, tcp_here, [&](any_stream& socket) -> task {
    const auto delay = ++dropped == 1 ? 3'600'000ms : 10ms;
    co_await code_of(socket.async_wait(any_stream::wait_read, timeout(delay)));
    socket.abort();
  });
  connection_pool_limits limits = unhurried;
  limits.first_backoff = limits.longest_backoff = 10ms;
  connection_pool<any_stream> pool(io, full.local_addresses(), {.limits = limits});
  asio::co_spawn(io, use_until_it_works(pool), asio::detached);
  run_until(io, [&] { return dropped > 10; });
  // Only the first is, unless this machine pauses for longer than the pool watches a connection.
  BOOST_TEST(pool.counters().discarded <= 4U);
  pool.close();
  run_until(io, [&] { return pool.counters().connecting == 0 && full.counters().open == 0; });
}

BOOST_AUTO_TEST_CASE(a_server_that_ends_each_connection_after_one_request_is_not_backed_off_from) {
  for (const std::string_view how : {"reply", "reply, reset", "no reply"}) {
    BOOST_TEST_INFO_SCOPE(how);
    const server<any_stream> host(io, tcp_here, [how](any_stream& socket) -> task {
      co_await hear(socket, 1);
      co_await say(socket, how == "no reply" ? "" : "x");
      how == "reply, reset" ? socket.abort() : socket.close();
    });
    connection_pool_limits limits = unhurried;
    limits.first_backoff = limits.longest_backoff = 1h;
    connection_pool<any_stream> pool(io, host.local_addresses(), {.limits = limits});
    for (int round = 0; round < 3; ++round) {
      lease<any_stream> held = checked_out(io, pool);
      result_of(io, say(*held, "?"));
      while (!result_of(io, ending_of(*held))) {
      }
      round == 1 ? held.give_back() : held.discard();
    }
    BOOST_TEST(is(pool.diagnostics().code, {}));
  }
}

BOOST_FIXTURE_TEST_CASE(no_checkout_waits_for_a_mute_entry, with_mute_address) {
  check_failover("tcp://127.0.0.2:" + port + ",tcp://127.0.0.1:" + port);
}

BOOST_FIXTURE_TEST_CASE(nor_for_a_mute_address_of_a_name, with_mute_address) {
  set_addresses("pair.test", {"127.0.0.2", "127.0.0.1"});
  check_failover("tcp://pair.test:" + port);
}

BOOST_FIXTURE_TEST_CASE(a_probe_takes_no_place_and_leaves_none_too_many, with_mute_address) {
  connection_pool_options<any_stream> one = options();
  one.limits.max_size = 1;
  connection_pool<any_stream> pool(io, "tcp://127.0.0.2:" + port + ",tcp://127.0.0.1:" + port, one);
  held.push_back(checked_out(io, pool));
  BOOST_TEST(pool.counters().failed_connects == 0U);
  verdict = error_code();
  run_until(io, [&] { return slow.counters().admitted == 1 && slow.counters().open == 0; });
  BOOST_TEST(pool.counters().idle == 0U);

  BOOST_TEST(is(wait_for(io, pool.async_checkout(timeout(1ms))), asio::error::timed_out));
  held.clear();
  BOOST_TEST(mentions(pool.diagnostics(), "all 1 connections are leased"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
