// Asio's socket options.
#include "differential/sockets.hpp"

namespace rdmasio::test {
namespace {

using asio::socket_base;
using asio::ip::tcp;

template <int Level, int Name>
using integer_option = asio::detail::socket_option::integer<Level, Name>;
using type_of_service = integer_option<IPPROTO_IP, IP_TOS>;

template <class Option, class Holder>
Option option_of(const Holder& holder) {
  Option option;
  holder.get_option(option);
  return option;
}

template <class Option, class Holder>
void note_both_values(transcript& seen, Holder& holder) {
  for (const bool value : {true, false}) {
    holder.set_option(Option(value));
    seen.push_back(line("flag", option_of<Option>(holder).value()));
  }
}

template <class Holder>
void note_usual_options(transcript& seen, Holder& holder) {
  note_both_values<tcp::no_delay>(seen, holder);
  note_both_values<socket_base::keep_alive>(seen, holder);
  note_both_values<socket_base::reuse_address>(seen, holder);
  note_both_values<socket_base::out_of_band_inline>(seen, holder);
  note_both_values<socket_base::enable_connection_aborted>(seen, holder);
  holder.set_option(socket_base::linger(true, 7));
  const auto linger = option_of<socket_base::linger>(holder);
  seen.push_back(
      line(linger.enabled() ? "lingers" : "does not", static_cast<std::size_t>(linger.timeout())));
  holder.set_option(socket_base::linger(false, 0));
  holder.set_option(socket_base::send_buffer_size(150'000));
  holder.set_option(socket_base::receive_buffer_size(160'000));
  seen.push_back(std::to_string(option_of<socket_base::send_buffer_size>(holder).value()));
  seen.push_back(std::to_string(option_of<socket_base::receive_buffer_size>(holder).value()));
  seen.push_back(std::to_string(option_of<socket_base::receive_low_watermark>(holder).value()));
}

/// The bytes that `writer` takes while its peer does not read.
std::size_t capacity_of(asio::io_context& io, stream& writer) {
  const std::string data(1000, 'x');
  std::size_t total = 0;
  for (error_code full; !full;) {
    writer.async_write_some(asio::buffer(data),
                            timeout(200ms, [&](error_code code, std::size_t size) {
                              full = code;
                              total += size;
                              io.stop();
                            }));
    io.restart();
    io.run();
  }
  return total;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(options, clean_slate)

BOOST_AUTO_TEST_CASE(the_usual_ones_can_be_set_and_read_while_it_is_open) {
  expect_same_everywhere([]<class Socket>() -> transcript {
    unaided_context io;
    Socket socket(io);
    transcript seen{
        outcome_of("closed", [&](error_code& ec) { socket.set_option(tcp::no_delay(true), ec); })};
    socket.open(tcp::v4());
    note_usual_options(seen, socket);
    socket_pair<Socket> ends(io);
    note_usual_options(seen, ends.first);
    auto listener = listen_here<Socket>(io);
    note_usual_options(seen, listener);
    return seen;
  });
}

BOOST_AUTO_TEST_CASE(they_outlast_a_connect_are_inherited_and_end_with_a_close) {
  expect_same_everywhere([]<class Socket>() -> transcript {
    unaided_context io;
    auto listener = listen_here<Socket>(io);
    Socket client(io, tcp::v4());
    const auto choose = [](auto& holder) {
      holder.set_option(socket_base::keep_alive(false));
      holder.set_option(socket_base::linger(true, 3));
      holder.set_option(tcp::no_delay(false));
    };
    choose(listener);
    choose(client);
    client.non_blocking(true);
    client.connect(socket_kind<Socket>::address_of(listener));
    Socket server = listener.accept();
    transcript seen{line("mode", client.non_blocking())};
    for (const Socket* const each : {&client, &server}) {
      seen.push_back(line("keepalive", option_of<socket_base::keep_alive>(*each).value()));
      seen.push_back(line("no delay", option_of<tcp::no_delay>(*each).value()));
      seen.push_back(std::to_string(option_of<socket_base::linger>(*each).timeout()));
    }
    client.close();
    client.open(tcp::v4());
    seen.push_back(line("lingers", option_of<socket_base::linger>(client).enabled()));
    seen.push_back(line("mode", client.non_blocking()));
    return seen;
  });
}

BOOST_AUTO_TEST_CASE(a_linger_of_zero_makes_a_close_reset_but_not_a_destructor) {
  expect_same_everywhere([]<class Socket>() -> transcript {
    unaided_context io;
    transcript seen;
    for (const bool closes : {true, false}) {
      socket_pair<Socket> ends(io);
      ends.first.set_option(socket_base::linger(true, 0));
      if (Socket leaving(std::move(ends.first)); closes) {
        leaving.close();
      }
      char byte = 0;
      seen.push_back(outcome_of("read", [&](error_code& ec) {
        return ends.second.read_some(asio::buffer(&byte, 1), ec);
      }));
    }
    return seen;
  });
}

BOOST_AUTO_TEST_CASE(a_close_lingers_until_the_peer_has_all_or_the_time_is_up) {
  unaided_context io;
  const std::string text = pattern(180'000);  // More than the peer has room for.
  socket_pair<stream> ends(io);
  ends.first.set_option(socket_base::linger(true, 1));
  write_all(ends.first, text);
  const auto start = std::chrono::steady_clock::now();
  ends.first.close();
  BOOST_TEST((std::chrono::steady_clock::now() - start >= 1s));
  BOOST_TEST((read_exactly(ends.second, text.size()) == text));

  ends = socket_pair<stream>(io);
  ends.first.set_option(socket_base::linger(true, 3600));
  write_all(ends.first, "last words");
  ends.first.close();
  BOOST_TEST(!ends.second.is_connected());
  BOOST_TEST(read_exactly(ends.second, 10) == "last words");
}

BOOST_AUTO_TEST_CASE(small_buffer_sizes_bound_what_a_stream_holds) {
  asio::io_context io;
  auto listener = listen_here<stream>(io);
  listener.set_option(socket_base::receive_buffer_size(10'000));
  stream client(io, tcp::v4());
  client.set_option(socket_base::send_buffer_size(1));
  BOOST_TEST(option_of<socket_base::send_buffer_size>(client).value() == 4096);
  client.connect(listener.local_endpoint());
  stream server = listener.accept();
  BOOST_TEST(capacity_of(io, client) == 10'000U + 4096U);

  // Once connected, a buffer cannot get smaller than it began.
  server.set_option(socket_base::send_buffer_size(1));
  BOOST_TEST(option_of<socket_base::send_buffer_size>(server).value() == 64 * 1024);
  client.abort();
}

BOOST_AUTO_TEST_CASE(keepalive_is_turned_off_and_on) {
  asio::io_context io;
  stream::acceptor listener(io, site::here().local, {.timeouts = {.keepalive = 0s}});
  stream client(io, {.timeouts = {.keepalive = 2s}});
  client.connect(listener.local_endpoint());
  const stream server = listener.accept();
  const auto let_time_pass = [&io](std::chrono::milliseconds time) {
    asio::steady_timer timer(io, time);
    BOOST_TEST(is(wait_for(io, timer.async_wait(asio::deferred)), {}));
  };
  client.set_option(socket_base::keep_alive(false));
  let_time_pass(200ms);
  const auto posts = client.counters().send_posts;
  let_time_pass(1500ms);
  BOOST_TEST(client.counters().send_posts == posts);
  client.set_option(socket_base::keep_alive(true));
  run_until(io, [&] { return client.counters().send_posts != posts; });
}

BOOST_AUTO_TEST_CASE(v6_only_keeps_ipv4_clients_off) {
  unaided_context io;
  stream::acceptor listener(io, tcp::v6());
  listener.set_option(asio::ip::v6_only(true));
  listener.bind({tcp::v6(), 0});
  BOOST_TEST(is(failure_of([&] { listener.set_option(asio::ip::v6_only(false)); }).code,
                asio::error::invalid_argument));
  listener.listen();
  const endpoint over_ipv4 = with_port(site::here().local, listener.local_endpoint().port());
  // Where the CM finds the port but no listener of that family, it rejects.
  const error_code code = failure_of([&] { stream(io).connect(over_ipv4); }).code;
  BOOST_TEST((code == asio::error::connection_refused || code == error::rejected));
}

BOOST_AUTO_TEST_CASE(one_that_cannot_take_effect_is_an_error) {
  unaided_context io;
  socket_pair<stream> ends(io);
  any_stream unconnected(io, tcp::v4());
  auto listener = listen_here<stream>(io);
  const auto expect_refusals = [](auto& holder) {
    const auto code_for = [&](const auto& option) {
      return failure_of([&] { holder.set_option(option); }).code;
    };
    BOOST_TEST(is(code_for(socket_base::do_not_route(true)), error::not_supported));
    BOOST_TEST(is(code_for(socket_base::do_not_route(false)), {}));
    BOOST_TEST(is(code_for(integer_option<IPPROTO_TCP, TCP_QUICKACK>(0)), {}));
    BOOST_TEST(is(code_for(socket_base::receive_low_watermark(100)), error::not_supported));
    BOOST_TEST(is(code_for(integer_option<SOL_SOCKET, SO_REUSEPORT>(1)), error::not_supported));
    BOOST_TEST(is(code_for(asio::ip::unicast::hops(3)), asio::error::no_protocol_option));
  };
  expect_refusals(ends.first);
  expect_refusals(unconnected);
  expect_refusals(listener);
  for (const diagnostics& refusal :
       {failure_of([&] { ends.first.set_option(type_of_service(32)); }),
        failure_of([&] { listener.set_option(type_of_service(32)); })}) {
    BOOST_TEST(mentions(refusal, "chosen by the client"));
  }
  stream client(io, tcp::v4());
  client.set_option(type_of_service(32));
  client.connect(listener.local_endpoint());
  BOOST_TEST(option_of<type_of_service>(client).value() == 32);
  BOOST_TEST((option_of<integer_option<IPPROTO_IPV6, IPV6_TCLASS>>(client).value() == 32));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
