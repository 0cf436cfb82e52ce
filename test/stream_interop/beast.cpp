// Beast's HTTP and WebSocket over a stream.
#include <boost/beast/http.hpp>
#include <future>

#include "stream_interop/layers.hpp"

namespace rdmasio::test {
namespace {

namespace http = beast::http;
using request = http::request<http::string_body>;
using response = http::response<http::string_body>;

/// Answers each request with its target and body, until one asks for the end.
task serve_http(stream client) {
  beast::flat_buffer buffer;
  for (bool keep_alive = true; keep_alive;) {
    request asked;
    co_await http::async_read(client, buffer, asked, use_awaitable);
    response answer(http::status::ok, 11, std::string(asked.target()) + asked.body());
    keep_alive = asked.keep_alive();
    if (keep_alive) {
      answer.prepare_payload();  // Otherwise only the end of the stream ends the body.
    }
    co_await http::async_write(client, answer, use_awaitable);
  }
}

struct with_http : with_streams {
  task post(std::string target, std::string body, bool keep_alive) {
    request asked(http::verb::post, target, 11, std::move(body));
    asked.keep_alive(keep_alive);
    asked.prepare_payload();
    co_await http::async_write(client, asked, use_awaitable);
  }

  asio::awaitable<std::string> next_body() {
    response answer;
    co_await http::async_read(client, buffer, answer, use_awaitable);
    co_return answer.body();
  }

  task expect_answer(std::string target, std::string body, bool keep_alive) {
    co_await post(target, body, keep_alive);
    const std::string answer = co_await next_body();
    BOOST_TEST((answer == target + body));
  }

  void against_server(const std::function<task()>& part) {
    run(io, serve_http(std::move(server)) && part());
  }

  beast::flat_buffer buffer;
};

struct with_websockets : with_streams {
  with_websockets() { run(io, shake_hands(accepted, connected)); }

  websocket::stream<stream> accepted{std::move(server)};
  websocket::stream<stream> connected{std::move(client)};
};

task expect_end(stream& at, error_code expected) {
  char byte = 0;
  co_await expect_error(at.async_read_some(asio::buffer(&byte, 1), use_awaitable), expected);
}

task send_bytes(stream& from, std::string bytes) {
  co_await asio::async_write(from, asio::buffer(bytes), use_awaitable);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(beast_http, with_http)

BOOST_AUTO_TEST_CASE(one_connection_carries_many_requests) {
  against_server([this]() -> task {
    for (unsigned i = 0; i < 20; ++i) {
      co_await expect_answer("/" + std::to_string(i), pattern(std::size_t{100} * i, i), true);
    }
    co_await expect_answer("/last", "", false);
    co_await expect_error(next_body(), http::error::end_of_stream);
  });
}

BOOST_AUTO_TEST_CASE(large_bodies_end_by_their_length_or_with_the_stream) {
  against_server([this]() -> task {
    co_await expect_answer("/length", pattern(large, 1), true);
    co_await expect_answer("/end", pattern(large, 2), false);
  });
}

BOOST_AUTO_TEST_CASE(a_read_expires_and_the_connection_goes_on) {
  against_server([this]() -> task {
    client.expires_after(20ms);
    co_await expect_error(next_body(), asio::error::timed_out);
    client.expires_never();
    co_await expect_answer("/", "afterwards", false);
  });
}

BOOST_AUTO_TEST_CASE(a_write_that_nobody_reads_expires) {
  client.expires_after(50ms);
  const auto attempt = [this]() -> task {
    co_await expect_error(post("/", pattern(large), true), asio::error::timed_out);
    client.abort();  // What it has not sent would keep the context running.
  };
  run(io, attempt());
}

BOOST_AUTO_TEST_CASE(a_crash_does_not_pass_for_the_end_of_a_body) {
  run(io, send_bytes(server, "HTTP/1.1 200 OK\r\n\r\nthe first half"));
  run_until(io, [this] { return client.available() != 0; });
  server.abort();
  run(io, expect_error(next_body(), asio::error::connection_reset));
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(beast_websocket, with_websockets)

BOOST_AUTO_TEST_CASE(small_and_large_messages_cross) {
  for (const std::size_t size : {std::size_t{0}, std::size_t{5}, large}) {
    run(io, expect_delivery(connected, accepted, pattern(size, 1)) &&
                expect_delivery(accepted, connected, pattern(size, 2)));
  }
}

BOOST_AUTO_TEST_CASE(a_ping_is_answered) {
  std::string pong;
  connected.control_callback([&pong](websocket::frame_type type, beast::string_view payload) {
    if (type == websocket::frame_type::pong) pong = payload;
  });
  run(io, connected.async_ping("anyone?", use_awaitable));
  run(io, expect_delivery(connected, accepted, "after the ping"));
  run(io, expect_delivery(accepted, connected, "after the pong"));
  BOOST_TEST(pong == "anyone?");
}

BOOST_AUTO_TEST_CASE(the_client_closes) { run(io, expect_clean_close(connected, accepted)); }

BOOST_AUTO_TEST_CASE(the_server_closes) { run(io, expect_clean_close(accepted, connected)); }

BOOST_AUTO_TEST_CASE(an_idle_peer_times_out_and_sees_the_end) {
  run(io, expect_idle_timeout(accepted));
  run(io, expect_error(receive(connected), asio::error::eof));
}

BOOST_AUTO_TEST_CASE(a_close_that_is_not_answered_times_out) {
  connected.set_option(
      websocket::stream_base::timeout{.handshake_timeout = 20ms,
                                      .idle_timeout = websocket::stream_base::none(),
                                      .keep_alive_pings = false});
  run(io, expect_error(connected.async_close(websocket::close_code::normal, use_awaitable),
                       beast::error::timeout));
  BOOST_TEST(!connected.next_layer().is_open());
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(teardown, with_streams)

BOOST_AUTO_TEST_CASE(a_server_shuts_down_first_and_discards_until_the_end) {
  play([this] { return async_teardown(beast::role_type::server, server, use_awaitable); },
       [this]() -> task {
         co_await expect_end(client, asio::error::eof);
         co_await send_bytes(client, pattern(large));
         BOOST_TEST(server.is_open());
         client.shutdown(stream::shutdown_send);
       });
  BOOST_TEST(!server.is_open());
}

BOOST_AUTO_TEST_CASE(a_client_waits_for_the_server_to_shut_down) {
  play([this] { return async_teardown(beast::role_type::client, client, use_awaitable); },
       [this]() -> task {
         co_await send_bytes(server, pattern(large));
         server.expires_after(20ms);
         co_await expect_end(server, asio::error::timed_out);
         server.expires_never();
         server.shutdown(stream::shutdown_send);
         co_await expect_end(server, asio::error::eof);
       });
  BOOST_TEST(!client.is_open());
}

BOOST_AUTO_TEST_CASE(an_any_stream_is_torn_down_alike) {
  any_stream accepted(std::move(server));
  any_stream connected(std::move(client));
  run(io, async_teardown(beast::role_type::server, accepted, use_awaitable) &&
              async_teardown(beast::role_type::client, connected, use_awaitable));
  BOOST_TEST((!accepted.is_open() && !connected.is_open()));
}

BOOST_AUTO_TEST_CASE(it_reports_what_ended_the_connection) {
  client.abort();
  run_until(io, [this] { return !server.is_connected(); });
  run(io, expect_error(async_teardown(beast::role_type::server, server, use_awaitable),
                       asio::error::connection_reset));
}

BOOST_AUTO_TEST_CASE(it_can_be_cancelled) {
  run(io,
      expect_error(async_teardown(beast::role_type::client, client, timeout(20ms, use_awaitable)),
                   asio::error::timed_out));
  BOOST_TEST(client.is_connected());
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(beast_blocking, with_streams)

BOOST_AUTO_TEST_CASE(http_upgrades_to_a_websocket_on_two_threads) {
  const std::string text = pattern(large);
  auto served = std::async(std::launch::async, [socket = any_stream(std::move(server))]() mutable {
    beast::flat_buffer buffer;
    request asked;
    http::read(socket, buffer, asked);
    websocket::stream<any_stream> accepted(std::move(socket));
    accepted.accept(asked);
    accepted.read(buffer);
    accepted.write(buffer.data());
    error_code ending;
    accepted.read(buffer, ending);
    return std::pair(ending, beast::get_lowest_layer(accepted).is_open());
  });
  websocket::stream<stream> connected(std::move(client));
  connected.handshake("example.test", "/");
  connected.write(asio::buffer(text));
  beast::flat_buffer echoed;
  connected.read(echoed);
  BOOST_TEST((text_of(echoed.data()) == text));
  connected.close(websocket::close_code::normal);
  BOOST_TEST(!connected.next_layer().is_open());
  const auto [ending, is_open] = served.get();
  BOOST_TEST(is(ending, websocket::error::closed));
  BOOST_TEST(!is_open);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
