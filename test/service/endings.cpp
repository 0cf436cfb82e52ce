// Each way in which a server's handler can end, against each thing that its client can have done.
#include <linux/filter.h>

#include <list>
#include <map>
#include <thread>

#include "core/scope_exit.hpp"
#include "service/child_process.hpp"
#include "service/scenes.hpp"
#include "service/tcp_state.hpp"

namespace rdmasio::test {
namespace {

using asio::socket_base;

/// It fits the server's buffer but not the client's, so that a handler returns with most unsent.
const std::string& reply() {
  static const std::string bytes = pattern(100'000);
  return bytes;
}
constexpr int small_buffer = 16 << 10;
constexpr int large_buffer = 200 << 10;

// clang-format off
enum class handler_does : std::uint8_t {
  nothing, replies, replies_and_shuts_down, replies_and_closes, aborts, throws, throws_backend_eof,
  reads_for_ever, writes_for_ever, is_cut_off };

enum class client_has : std::uint8_t {
  waited, sent_more, shut_down, closed, closed_with_unread, aborted, stopped_reading, gone_silent };

/// What `on_failure` hears: - nothing, R connection_reset, U undelivered, T timed_out, E eof, and X
/// the exception. ! is any of them, and ? any or none, where two limits race. Lower-case is nothing
/// over RDMA, and that failure over TCP, where a close looks like a shutdown.
constexpr std::array<std::string_view, 8> failures{
  // nothing
  // | replies
  // | | and shuts down
  // | | | and closes
  // | | | | aborts
  // | | | | | throws
  // | | | | | | a backend's eof
  // | | | | | | | reads for ever
  // | | | | | | | | writes for ever
  // | | | | | | | | | is cut off
    "- - - - - X E T T -",   // waited
    "- - - - - X E T T -",   // sent more
    "- - - - - X E - T -",   // shut down
    "- - - - - X e - - -",   // closed
    "- - - - - X e - - -",   // closed with unread
    "- R R R - X - R R -",   // aborted
    "- U U - - X E T T -",   // stopped reading
    "? ! ! ? - X ? T T -"};  // gone silent
// clang-format on

/// Its kernel answers nothing more, as if the host had lost power.
void silence(asio::ip::tcp::socket& socket) {
  socket.set_option(socket_base::keep_alive(false));
  sock_filter drop_all{.code = BPF_RET | BPF_K, .jt = 0, .jf = 0, .k = 0};
  const sock_fprog program{.len = 1, .filter = &drop_all};
  BOOST_TEST_REQUIRE(setsockopt(socket.native_handle(), SOL_SOCKET, SO_ATTACH_FILTER, &program,
                                sizeof program) == 0);
}

struct inflow {
  std::string bytes;
  error_code ending;
};

task take_all(any_stream& socket, inflow& taken, bool keeps_sending) {
  for (std::array<char, 8192> data{}; !taken.ending;) {
    if (keeps_sending) {
      co_await code_of(socket.async_write_some(asio::buffer(data, 1)));
    }
    const auto [code, size] = co_await socket.async_read_some(asio::buffer(data), checked);
    taken.bytes.append(data.data(), std::min(size, (2 * reply().size()) - taken.bytes.size()));
    taken.ending = code;
  }
}

/// A server with one place, and its client.
struct scene {
  scene(asio::io_context& io, asio::io_context& of_client, scheme over, handler_does handler,
        client_has client_state)
      : does(handler),
        has(client_state),
        host(io, over == scheme::tcp ? tcp_here : rdma_here(),
             [this](any_stream& socket) { return serve(socket); },
             {.socket = {.rdma = {.send_buffer_size = large_buffer, .timeouts = limits(over)}},
              .max_connections = 1,
              .on_failure = [this](const diagnostics& each) { failure = each; }}),
        client(of_client, asio::ip::tcp::v4()) {
    client.set_option(socket_base::receive_buffer_size(small_buffer));
    spawn(of_client, begin());
  }

  /// Only a limit that is meant to pass is short.
  [[nodiscard]] socket_timeouts limits(scheme over) const {
    socket_timeouts chosen{.handshake = 1h, .close = 1h, .keepalive = 1h};
    const bool has_reply = does >= handler_does::replies && does < handler_does::aborts;
    if (has == client_has::gone_silent || (has == client_has::stopped_reading && has_reply)) {
      chosen.close = 150ms;
    }
    if (has == client_has::gone_silent) {
      chosen.keepalive = over == scheme::tcp ? 1s : 2s;  // Over RDMA it runs during the greetings.
    }
    return chosen;
  }

  task begin() {
    co_await client.async_connect(host.local_addresses());
    co_await hear(client, has == client_has::closed_with_unread ? 1 : 2);
    co_await say(client, "?");
    is_greeted = true;
  }

  task serve(any_stream& socket) {
    if (socket.tcp() != nullptr) {
      socket.set_option(socket_base::send_buffer_size(large_buffer));
    }
    co_await say(socket, "hi");
    co_await code_of(asio::async_read(socket, asio::buffer(scratch, 1), asio::deferred));
    served = &socket;
    co_await until([this] { return is_released; });
    const detail::scope_exit note_end([this] { has_handler_ended = true; });
    co_await act(socket);
  }

  task act(any_stream& socket) {
    if (does >= handler_does::replies && does < handler_does::aborts) {
      co_await say(socket, reply());
    }
    // Only a handler can tell how long a live client may take.
    const bool is_endless = does == handler_does::writes_for_ever ||
                            (does == handler_does::reads_for_ever && has != client_has::shut_down);
    if (is_endless && (is_reading() || has == client_has::stopped_reading)) {
      socket.expires_after(20ms);
    }
    while (does == handler_does::reads_for_ever) {
      co_await socket.async_read_some(asio::buffer(scratch));
    }
    while (does == handler_does::writes_for_ever) {
      co_await say(socket, reply());
    }
    co_await until([this] { return does != handler_does::is_cut_off; });
    finish(socket);
  }

  void finish(any_stream& socket) const {
    error_code has_gone;
    switch (does) {
      case handler_does::replies_and_shuts_down:
        std::ignore = socket.shutdown(any_stream::shutdown_send, has_gone);
        break;
      case handler_does::replies_and_closes:
        socket.close();
        break;
      case handler_does::aborts:
        socket.abort();
        break;
      case handler_does::throws:
        throw std::logic_error("a bug");
      case handler_does::throws_backend_eof:
        throw boost::system::system_error(asio::error::eof);
      default:
        break;
    }
  }

  /// Returns once the server's socket shows it.
  void let_client_act(asio::io_context& io) {
    if (has == client_has::sent_more) {
      result_of(io, say(client, "a second request"));
    } else if (has == client_has::shut_down) {
      client.shutdown(any_stream::shutdown_send);
    } else if (has == client_has::closed || has == client_has::closed_with_unread) {
      client.close();
    } else if (has == client_has::aborted) {
      client.abort();
    } else {
      if (has == client_has::gone_silent && client.tcp() != nullptr) {
        silence(*client.tcp());
      }
      return;
    }
    BOOST_TEST(is(wait_for(io, served->async_wait(any_stream::wait_read)), {}));
    run_until(io, [this] { return is_reading() || !served->is_connected(); });
  }

  [[nodiscard]] bool is_reading() const { return has <= client_has::shut_down; }

  /// The client reads only now, when what it sends finds the handler gone.
  task read_late() {
    co_await until([this] { return has_handler_ended; });
    if (does == handler_does::writes_for_ever) {
      // The simulated fabric fails a send to a pair that is gone at once, and so before the reset.
      co_await until([this] { return !client.is_connected(); });
    }
    co_await take_all(client, taken, has == client_has::sent_more && does < handler_does::aborts);
  }

  const handler_does does;
  const client_has has;
  std::array<char, 64> scratch{};
  any_stream* served = nullptr;
  bool is_greeted = false;
  bool is_released = false;
  bool has_handler_ended = false;
  diagnostics failure;
  inflow taken;
  server<any_stream> host;
  any_stream client;
};

void check_failure(const scene& each, scheme over) {
  char letter =
      failures.at(static_cast<std::size_t>(each.has)).at(2 * static_cast<std::size_t>(each.does));
  if (letter == 'e') {
    letter = over == scheme::tcp ? 'E' : '-';
  }
  const std::map<char, error_code> codes{{'-', {}},
                                         {'R', asio::error::connection_reset},
                                         {'U', error::undelivered},
                                         {'T', asio::error::timed_out},
                                         {'E', asio::error::eof},
                                         {'X', asio::error::connection_aborted}};
  if (codes.contains(letter)) {
    BOOST_TEST(is(each.failure.code, codes.at(letter)));
  }
  BOOST_TEST((letter != '!' || each.failure.code == error::undelivered ||
              each.failure.code == asio::error::timed_out));
  BOOST_TEST((letter != 'U' || mentions(each.failure, "deliver the reply to")));
  BOOST_TEST(each.host.counters().failed == (each.failure.code ? 1U : 0U));
  BOOST_TEST(each.host.counters().cut_off == (each.does == handler_does::is_cut_off ? 1U : 0U));
}

/// A reply is whole and ends in order, or ends with a reset.
void check_inflow(const scene& each) {
  const bool is_orderly =
      each.does < handler_does::aborts ||
      (each.does == handler_does::reads_for_ever && each.has == client_has::shut_down);
  BOOST_TEST(is(each.taken.ending, is_orderly ? error_code(asio::error::eof)
                                              : error_code(asio::error::connection_reset)));
  if (is_orderly) {
    const bool has_reply = each.does >= handler_does::replies && each.does < handler_does::aborts;
    BOOST_TEST(each.taken.bytes.size() == (has_reply ? reply().size() : 0));
    BOOST_TEST(reply().starts_with(each.taken.bytes));
  }
}

/// The cells of a row run side by side, as some wait for a limit.
void check_row(asio::io_context& io, scheme over, client_has has) {
  // Over RDMA a client is silent once nothing drives its context.
  asio::io_context apart;
  configure(apart, {.background_progress = false});
  const auto keeps_running = asio::make_work_guard(apart);
  std::list<scene> row;
  for (int does = 0; does <= static_cast<int>(handler_does::is_cut_off); ++does) {
    row.emplace_back(io, has == client_has::gone_silent ? apart : io, over,
                     static_cast<handler_does>(does), has);
  }
  run_until(io, [&] {
    apart.poll();
    return std::ranges::all_of(row,
                               [](const scene& each) { return each.is_greeted && each.served; });
  });
  for (scene& each : row) {
    each.let_client_act(io);
  }
  for (scene& each : row) {
    each.is_released = true;
    if (each.is_reading()) {
      spawn(io, each.read_late());
    }
    if (each.does == handler_does::is_cut_off) {
      each.host.stop(1ms);
      each.has_handler_ended = true;
    }
  }
  for (scene& each : row) {
    BOOST_TEST_INFO_SCOPE("row " << static_cast<int>(has) << ", column "
                                 << static_cast<int>(each.does));
    run_until(io, [&] {
      return each.host.counters().open == 0 && (!each.is_reading() || each.taken.ending);
    });
    check_failure(each, over);
    if (each.is_reading()) {
      check_inflow(each);
    }
    each.client.abort();
  }
}

void check_table(asio::io_context& io, scheme over) {
  for (int has = 0; has <= static_cast<int>(client_has::gone_silent); ++has) {
    check_row(io, over, static_cast<client_has>(has));
  }
}

/// The handler has returned, and most of its reply is still to go.
void check_endings_during_the_close(asio::io_context& io, scheme over) {
  const auto after = [&](const std::function<void(scene&)>& act) {
    scene one(io, io, over, handler_does::replies, client_has::waited);
    one.is_released = true;
    run_until(io, [&] { return one.has_handler_ended && !one.served->is_open(); });
    BOOST_TEST(one.host.counters().open == 1U);
    act(one);
    run_until(io, [&] { return one.host.counters().open == 0; });
    return one.failure;
  };
  const diagnostics aborted = after([](scene& one) { one.client.abort(); });
  BOOST_TEST(is(aborted.code, asio::error::connection_reset));
  BOOST_TEST(mentions(aborted, "deliver the reply to"));
  BOOST_TEST(mentions(after([](scene& one) { one.client.close(); }), "deliver the reply to"));
  const diagnostics stopped = after([&](scene& one) {
    one.host.stop(0s);
    BOOST_TEST(wait_for(io, one.client.async_wait_disconnect()).failed());
    result_of(io, take_all(one.client, one.taken, false));
    BOOST_TEST(is(one.taken.ending, asio::error::connection_reset));
  });
  BOOST_TEST(is(stopped.code, {}));
}

/// A pair whose client has written `reply()`, and has left input unread.
stream_pair with_reply_under_way(asio::io_context& io, asio::io_context& of_client, scheme over) {
  any_stream::acceptor listener(io, over == scheme::tcp ? tcp_here : rdma_here());
  listener.set_option(socket_base::receive_buffer_size(small_buffer));
  stream_pair ends{any_stream(of_client, {.rdma = {.send_buffer_size = large_buffer}}),
                   any_stream(io)};
  auto accepted = std::async(std::launch::async, [&] { listener.accept(ends.server); });
  BOOST_TEST_REQUIRE(
      is(wait_for(of_client, ends.client.async_connect(listener.local_addresses())), {}));
  accepted.get();
  if (over == scheme::tcp) {
    ends.client.set_option(socket_base::send_buffer_size(large_buffer));
  }
  result_of(io, say(ends.server, "unread"));
  result_of(of_client, say(ends.client, reply()));
  BOOST_TEST(is(wait_for(of_client, ends.client.async_wait(any_stream::wait_read)), {}));
  return ends;
}

void expect_reply(asio::io_context& io, any_stream& reader) {
  inflow taken;
  result_of(io, take_all(reader, taken, true));
  BOOST_TEST(taken.bytes.size() == reply().size());
  BOOST_TEST(is(taken.ending, asio::error::eof));
}

/// The writer's context does not run meanwhile.
void check_closes_without_a_wait(asio::io_context& io, scheme over) {
  const std::vector<std::function<void(any_stream&)>> endings{
      [](any_stream& socket) { socket.close(); },
      [](any_stream& socket) { const any_stream last_owner(std::move(socket)); },
      [](any_stream& socket) {
        socket.async_close(asio::detached);
        socket.close();
      },
      [](any_stream& socket) {
        socket.set_option(socket_base::linger(true, 0));  // A destructor ignores it.
        const any_stream last_owner(std::move(socket));
      }};
  for (const auto& end_it : endings) {
    asio::io_context standing;
    stream_pair ends = with_reply_under_way(io, standing, over);
    end_it(ends.client);
    expect_reply(io, ends.server);
  }

  // A handler owns it when its context is destroyed.
  auto doomed = std::make_unique<asio::io_context>();
  stream_pair ends = with_reply_under_way(io, *doomed, over);
  asio::post(*doomed, [owned = std::make_shared<any_stream>(std::move(ends.client))] {});
  ends.client = any_stream();
  const auto destroyed = std::async(std::launch::async, [&] { doomed.reset(); });
  expect_reply(io, ends.server);
  destroyed.wait();
}

void check_unfinished_reply_at_the_contexts_end(asio::io_context& io, scheme over) {
  any_stream client(io);
  {
    asio::io_context doomed;
    const server<any_stream> host(doomed, over == scheme::tcp ? tcp_here : rdma_here(),
                                  [](any_stream& socket) -> task {
                                    co_await say(socket, "half");
                                    co_await until([] { return false; });
                                  });
    client.async_connect(host.local_addresses(), asio::detached);
    run_until(io, [&] { return doomed.poll(), client.scheme() && client.available() == 4; });
  }
  inflow taken;
  result_of(io, take_all(client, taken, false));
  BOOST_TEST(is(taken.ending, asio::error::connection_reset));
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(endings, with_context)

BOOST_AUTO_TEST_CASE(of_a_handler_against_each_state_of_its_client) {
  check_table(io, scheme::rdma);
}

BOOST_AUTO_TEST_CASE(during_a_servers_close) { check_endings_during_the_close(io, scheme::rdma); }

BOOST_AUTO_TEST_CASE(of_an_any_stream_with_input_unread_lose_nothing) {
  check_closes_without_a_wait(io, scheme::rdma);
}

BOOST_AUTO_TEST_CASE(of_a_servers_context_do_not_look_like_that_of_a_reply) {
  check_unfinished_reply_at_the_contexts_end(io, scheme::rdma);
}

BOOST_AUTO_TEST_SUITE_END()

// These need no device, and so run only once.
BOOST_FIXTURE_TEST_SUITE(tcp_endings, with_context, *boost::unit_test::disabled())

BOOST_AUTO_TEST_CASE(of_a_handler_against_each_state_of_its_client) {
  check_table(io, scheme::tcp);
}

BOOST_AUTO_TEST_CASE(during_a_servers_close) { check_endings_during_the_close(io, scheme::tcp); }

BOOST_AUTO_TEST_CASE(of_an_any_stream_with_input_unread_lose_nothing) {
  check_closes_without_a_wait(io, scheme::tcp);
}

BOOST_AUTO_TEST_CASE(of_a_servers_context_do_not_look_like_that_of_a_reply) {
  check_unfinished_reply_at_the_contexts_end(io, scheme::tcp);
}

BOOST_AUTO_TEST_CASE(a_megabyte_arrives_although_a_second_request_is_unread) {
  const std::string large = pattern(1 << 20);
  const server<any_stream> host(io, tcp_here, [&](any_stream& socket) -> task {
    co_await hear(socket, 1);
    co_await say(socket, large);
  });
  asio::ip::tcp::socket client(io);
  client.connect(endpoint_of(host));
  result_of(io, say(client, "12"));
  BOOST_TEST((result_of(io, hear(client, large.size())) == large));
  BOOST_TEST(is(result_of(io, ending_of(client)), asio::error::eof));
  run_until(io, [&] { return host.counters().open == 0; });
  BOOST_TEST(host.counters().failed == 0U);
}

BOOST_AUTO_TEST_CASE(a_close_that_lingers_loses_nothing_either) {
  asio::io_context standing;
  stream_pair ends = with_reply_under_way(io, standing, scheme::tcp);
  ends.client.set_option(socket_base::linger(true, 3600));
  const auto closed = std::async(std::launch::async, [&] { ends.client.close(); });
  BOOST_TEST((closed.wait_for(20ms) == std::future_status::timeout));
  expect_reply(io, ends.server);
}

BOOST_AUTO_TEST_CASE(a_socket_that_has_written_nothing_can_be_handed_on) {
  any_stream::acceptor listener(io, tcp_here);
  stream_pair ends = connect_to(io, listener, listener.local_addresses().to_string());
  result_of(io, say(ends.client, "request"));
  asio::ip::tcp::socket heir(io, asio::ip::tcp::v4(), dup(ends.server.tcp()->native_handle()));
  ends.server.close();
  BOOST_TEST(result_of(io, hear(heir, 7)) == "request");
  result_of(io, say(heir, "reply"));
  BOOST_TEST(result_of(io, hear(ends.client, 5)) == "reply");
}

BOOST_AUTO_TEST_CASE(so_can_a_servers) {
  asio::ip::tcp::socket heir(io);
  const server<any_stream> host(io, tcp_here, [&](any_stream& socket) -> task {
    co_await socket.async_wait(any_stream::wait_read);
    heir.assign(asio::ip::tcp::v4(), dup(socket.tcp()->native_handle()));
  });
  asio::ip::tcp::socket client(io);
  client.connect(endpoint_of(host));
  result_of(io, say(client, "request"));
  run_until(io, [&] { return heir.is_open() && host.counters().open == 0; });
  BOOST_TEST(result_of(io, hear(heir, 7)) == "request");
  result_of(io, say(heir, "reply"));
  BOOST_TEST(result_of(io, hear(client, 5)) == "reply");
  BOOST_TEST(host.counters().failed == 0U);
}

BOOST_AUTO_TEST_CASE(a_handler_may_meet_the_clients_end_on_the_tcp_socket_itself) {
  const server<any_stream> host(io, tcp_here, [](any_stream& socket) -> task {
    for (;;) {
      co_await say(*socket.tcp(), co_await hear(*socket.tcp(), 1));
    }
  });
  asio::ip::tcp::socket client(io);
  client.connect(endpoint_of(host));
  result_of(io, say(client, "x"));
  client.shutdown(socket_base::shutdown_send);
  BOOST_TEST(result_of(io, hear(client, 1)) == "x");
  BOOST_TEST(is(result_of(io, ending_of(client)), asio::error::eof));
  run_until(io, [&] { return host.counters().open == 0; });
  BOOST_TEST(host.counters().failed == 0U);
}

BOOST_AUTO_TEST_CASE(a_descriptor_number_that_is_used_again_is_left_alone) {
  any_stream::acceptor listener(io, tcp_here);
  const std::string addresses = listener.local_addresses().to_string();
  const any_stream_options hasty{.rdma = {.timeouts = {.keepalive = 1s}}};
  stream_pair first = connect_to(io, listener, addresses, hasty);
  stream_pair other = connect_to(io, listener, addresses);
  stream_pair doomed = connect_to(io, listener, addresses, hasty);
  silence(*other.server.tcp());
  silence(*doomed.server.tcp());
  asio::write(first.client, asio::buffer("x", 1));
  BOOST_TEST_REQUIRE(
      dup2(other.client.tcp()->native_handle(), first.client.tcp()->native_handle()) >= 0);
  asio::write(*other.client.tcp(), asio::buffer("x", 1));
  for (int round = 0; round < 2; ++round) {  // So that the other outlasts twice the limit.
    asio::write(doomed.client, asio::buffer("x", 1));
    BOOST_TEST(is(wait_for(io, doomed.client.async_wait_disconnect()), asio::error::timed_out));
    doomed = connect_to(io, listener, addresses, hasty);
    silence(*doomed.server.tcp());
  }
  BOOST_TEST(other.client.is_connected());
  other.client.abort();
  first.client.abort();
}

// No context runs, and the writer blocks.
BOOST_AUTO_TEST_CASE(a_silent_peer_is_timed_out_and_one_that_only_does_not_read_is_not) {
  any_stream::acceptor listener(io, tcp_here);
  const any_stream_options hasty{.rdma = {.timeouts = {.keepalive = 1s}}};
  const std::string addresses = listener.local_addresses().to_string();
  stream_pair live = connect_to(io, listener, addresses, hasty);
  stream_pair dead = connect_to(io, listener, addresses, hasty);
  live.client.non_blocking(true);
  std::size_t written = 0;
  for (error_code full; !full;) {
    written += live.client.write_some(asio::buffer(reply()), full);
  }
  silence(*dead.server.tcp());
  for (int round = 0; round < 2; ++round) {  // So that the live peer outlasts twice the limit.
    error_code ending;
    while (!ending) {
      dead.client.write_some(asio::buffer(reply()), ending);
    }
    BOOST_TEST(is(ending, asio::error::timed_out));
    BOOST_TEST(is(wait_for(io, dead.client.async_wait_disconnect()), asio::error::timed_out));
    dead = connect_to(io, listener, addresses, hasty);
    silence(*dead.server.tcp());
  }
  BOOST_TEST(result_of(io, hear(live.server, written)).size() == written);
  BOOST_TEST(live.client.is_connected());
}

BOOST_AUTO_TEST_CASE(a_peer_that_never_acknowledges_a_half_close_is_timed_out) {
  any_stream::acceptor listener(io, tcp_here);
  stream_pair ends = connect_to(io, listener, listener.local_addresses().to_string(),
                                {.rdma = {.timeouts = {.keepalive = 1s}}});
  // The reply acknowledges the request, so the last sign of life is newer than the last data sent.
  result_of(io, say(ends.client, "request"));
  BOOST_TEST(result_of(io, hear(ends.server, 7)) == "request");
  result_of(io, say(ends.server, "reply"));
  BOOST_TEST(result_of(io, hear(ends.client, 5)) == "reply");
  silence(*ends.server.tcp());
  ends.client.shutdown(socket_base::shutdown_send);
  BOOST_TEST(is(result_of(io, ending_of(ends.client)), asio::error::timed_out));
  // The kernel would give up too, but only after all its resends.
  BOOST_TEST((rdmasio::detail::user_timeout(ends.client.tcp()->native_handle()) == 1s));
}

BOOST_AUTO_TEST_CASE(a_process_that_exits_with_input_unread_loses_nothing) {
  any_stream::acceptor listener(io, tcp_here);
  listener.set_option(socket_base::receive_buffer_size(small_buffer));
  const child_process writer("exiting_writer", listener.local_addresses());
  any_stream reader = listener.accept();
  any_stream tells_of_exit = listener.accept();
  result_of(io, say(reader, "unread"));
  BOOST_TEST(is(result_of(io, ending_of(tells_of_exit)), asio::error::eof));
  // A process that does not wait is gone long before this.
  BOOST_TEST(
      is(wait_for(io, reader.async_wait_disconnect(timeout(300ms))), asio::error::timed_out));
  BOOST_TEST((result_of(io, hear(reader, reply().size())) == reply()));
}

BOOST_AUTO_TEST_CASE(a_thread_that_goes_on_writing_does_not_hold_up_the_exit) {
  any_stream::acceptor listener(io, tcp_here);
  listener.set_option(socket_base::receive_buffer_size(small_buffer));
  const child_process writer("endless_writer", listener.local_addresses());
  any_stream reader = listener.accept();
  error_code ending;
  for (std::array<char, 1024> data{}; !ending;) {
    reader.read_some(asio::buffer(data), ending);
  }
  BOOST_TEST(is(ending, asio::error::eof));
}

BOOST_AUTO_TEST_SUITE_END()

// Not tests: what a `child_process` runs.
BOOST_AUTO_TEST_CASE(endless_writer, *boost::unit_test::disabled()) {
  static auto* const io = new asio::io_context;
  static auto* const socket = new any_stream(*io, {.rdma = {.timeouts = {.close = 1h}}});
  socket->connect(child_process::where());
  socket->set_option(socket_base::send_buffer_size(large_buffer));
  asio::write(*socket, asio::buffer(reply()));
  std::thread([] {
    for (const std::string bytes = pattern(large_buffer);;) {
      asio::write(*socket, asio::buffer(bytes));
    }
  }).detach();
  while (detail::unacknowledged_bytes(socket->tcp()->native_handle(), false) < large_buffer / 2) {
    std::this_thread::yield();
  }
}

BOOST_AUTO_TEST_CASE(exiting_writer, *boost::unit_test::disabled()) {
  static auto* const io = new asio::io_context;
  static auto* const socket = new any_stream(*io);
  socket->connect(child_process::where());
  any_stream tells_of_exit(*io);
  tells_of_exit.connect(child_process::where());
  socket->set_option(socket_base::send_buffer_size(large_buffer));
  asio::write(*socket, asio::buffer(reply()));
  socket->wait(any_stream::wait_read);
}

}  // namespace rdmasio::test
