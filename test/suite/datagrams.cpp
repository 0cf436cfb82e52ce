#include <array>

#include "support/duet.hpp"

namespace rdmasio::test {
namespace {

constexpr acceptor_options lookups{.space = port_space::datagram};

asio::awaitable<std::string> next_text(datagram_socket& socket, datagram_peer& sender) {
  std::string bytes(socket.max_datagram_size(), '\0');
  bytes.resize(co_await socket.async_receive_from(asio::buffer(bytes), sender));
  co_return bytes;
}

/// Where the device has no datagrams, checks that it says so, and returns false.
bool opens_here(asio::io_context& io) {
  datagram_socket socket(io);
  const diagnostics refusal = failure_of([&] { socket.bind(site::here().local); });
  const device used = device_here(io);
  BOOST_TEST(socket.is_open() == (used.transport() != transport::iwarp && used.name() != "mana_0"));
  BOOST_TEST(socket.is_open() == used.capabilities().datagrams);
  if (!socket.is_open()) {
    BOOST_TEST(is(refusal.code, error::not_supported));
    BOOST_TEST(mentions(refusal, "device has no datagrams"));
  }
  return socket.is_open();
}

task answer_and_echo(acceptor& listener, cue& other, std::size_t count) {
  datagram_socket socket(listener.get_executor());
  socket.accept(co_await listener.async_next_request());
  for (datagram_peer sender; count > 0; --count) {
    const std::string text = co_await next_text(socket, sender);
    co_await socket.async_send_to(asio::buffer(text), sender);
  }
  co_await other.meet();
}

}  // namespace

BOOST_AUTO_TEST_SUITE(two_sided)
BOOST_FIXTURE_TEST_SUITE(datagrams, with_context)

BOOST_AUTO_TEST_CASE(a_lookup_carries_data_and_can_be_refused) {
  if (!opens_here(io)) return;
  duet(
      io,
      [this](acceptor& listener, cue& other) -> task {
        datagram_socket socket(io, listener.local_endpoint());
        connection_request request = co_await listener.async_next_request();
        BOOST_TEST(text_of(request.private_data()) == pattern(180));
        BOOST_TEST(
            is(failure_of([&] { connection(std::move(request)); }).code, error::wrong_state));
        request.reject(asio::buffer("not you"));
        request = co_await listener.async_next_request();
        const std::string welcome = pattern(137, 1);
        BOOST_TEST(
            mentions(failure_of([&] { socket.accept(std::move(request), asio::buffer(welcome)); }),
                     "is 136"));
        socket.accept(std::move(request), asio::buffer(welcome, 136));
        co_await other.exchange(socket.native_queue_pair()->qp_num);
        listener.close();
        co_await other.meet();
      },
      [this](endpoint where, cue& other) -> task {
        datagram_socket socket(io);
        const std::string data = pattern(181);
        auto [ec, result] = co_await socket.async_lookup(where, asio::buffer(data), checked);
        BOOST_TEST(is(ec, error::private_data_too_long));
        std::tie(ec, result) =
            co_await socket.async_lookup(where, asio::buffer(data, 180), checked);
        BOOST_TEST(is(ec, error::rejected));
        BOOST_TEST((result.rejection.refused_by() == refuser::application));
        BOOST_TEST(unpadded(result.rejection.data()) == "not you");

        result = co_await socket.async_lookup(where);
        const std::uint32_t theirs = co_await other.exchange(std::uint32_t{0});
        BOOST_TEST(result.peer.queue_pair_number() == theirs);
        BOOST_TEST(text_of(asio::buffer(result.private_data)) == pattern(136, 1));

        co_await other.meet();
        std::tie(ec, result) = co_await socket.async_lookup(where, asio::const_buffer(), checked);
        BOOST_TEST(is(ec, asio::error::connection_refused));
        BOOST_TEST(result.rejection.nobody_listens());
      },
      lookups);
}

BOOST_AUTO_TEST_CASE(replies_reach_the_sender_and_excess_is_an_error) {
  if (!opens_here(io)) return;
  duet(
      io, [](acceptor& listener, cue& other) { return answer_and_echo(listener, other, 5); },
      [this](endpoint where, cue& other) -> task {
        datagram_socket socket(io);
        const lookup_result found = co_await socket.async_lookup(where);
        const std::size_t most = socket.max_datagram_size();
        const std::string data = pattern(most + 1);
        error_code ec = co_await code_of(socket.async_send_to(asio::buffer(data), found.peer));
        BOOST_TEST(is(ec, asio::error::message_size));
        BOOST_TEST(mentions(socket.diagnostics(), "allows " + std::to_string(most)));
        ec = co_await code_of(socket.async_send_to(asio::buffer("lost"), datagram_peer()));
        BOOST_TEST(is(ec, error::invalid_option));

        datagram_peer sender;
        const std::vector<std::size_t> sizes{0, 1, 41, most};
        for (const std::size_t size : sizes) {
          const std::array<asio::const_buffer, 2> halves{asio::buffer(data, size / 2),
                                                         asio::buffer(data, size) + (size / 2)};
          co_await socket.async_send_to(halves, found.peer);
          const std::string echoed = co_await next_text(socket, sender);
          BOOST_TEST((echoed == data.substr(0, size)));
          BOOST_TEST((sender == found.peer));
        }
        if (socket.device().transport() == transport::roce) {
          BOOST_TEST(sender.address() == where.address());
        }

        co_await socket.async_send_to(asio::buffer(data, 10), found.peer);
        std::array<char, 4> small{};
        const auto [cut, size] =
            co_await socket.async_receive_from(asio::buffer(small), sender, checked);
        BOOST_TEST(is(cut, asio::error::message_size));
        BOOST_TEST(text_of(asio::buffer(small, size)) == data.substr(0, 4));
        co_await other.meet();
      },
      lookups);
}

BOOST_AUTO_TEST_CASE(sends_wait_for_their_route_and_for_room_in_order) {
  if (!opens_here(io)) return;
  static constexpr unsigned count = 40;
  duet(
      io, [](acceptor& listener, cue& other) { return answer_and_echo(listener, other, count); },
      [this](endpoint where, cue& other) -> task {
        const datagram_options narrow{.send_depth = 2};
        datagram_socket socket(io, narrow);
        const lookup_result found = co_await socket.async_lookup(where);
        const std::string data = pattern(count);
        for (unsigned i = 0; i < count; ++i) {
          socket.async_send_to(asio::buffer(data, i), found.peer, asio::detached);
        }
        datagram_peer sender;
        for (unsigned i = 0; i < count; ++i) {
          const std::string echoed = co_await next_text(socket, sender);
          BOOST_TEST_REQUIRE(echoed == data.substr(0, i));
        }
        const error_code ec = co_await code_of(
            socket.async_receive_from(asio::mutable_buffer(), sender, timeout(1ms)));
        BOOST_TEST(is(ec, asio::error::timed_out));
        co_await other.meet();
      },
      lookups);
}

BOOST_AUTO_TEST_CASE(a_group_delivers_to_its_members_until_they_leave) {
  if (!opens_here(io)) return;
  if (site::here().local.family() == address_family::ipv6) {
    datagram_socket socket(io, site::here().local);
    BOOST_TEST(is(wait_for(io, socket.async_join(at("ff05::7471"))), error::not_supported));
    return;
  }
  const endpoint group = at("239.0.74.71");
  if (!device_here(io).capabilities().multicast) {
    datagram_socket socket(io, site::here().local);
    BOOST_TEST(is(wait_for(io, socket.async_join(group)), error::not_supported));
    return;
  }
  duet(
      io,
      [&](acceptor& /*listener*/, cue& other) -> task {
        datagram_socket member(io, site::here().local);
        co_await member.async_join(group);
        const error_code again = co_await code_of(member.async_join(group));
        BOOST_TEST(is(again, asio::error::address_in_use));
        co_await other.meet();
        datagram_peer sender;
        std::string text = co_await next_text(member, sender);
        BOOST_TEST(text == "to all");
        member.leave(group);
        BOOST_TEST(is(failure_of([&] { member.leave(group); }).code, error::wrong_state));
        co_await member.async_send_to(asio::buffer("reply", 5), sender);
        text = co_await next_text(member, sender);
        BOOST_TEST(text == "to you");
        co_await member.async_join(group);  // Closing must leave it.
      },
      [&](endpoint /*where*/, cue& other) -> task {
        datagram_socket speaker(io, site::here().local);
        const error_code unicast = co_await code_of(speaker.async_join(site::here().local));
        BOOST_TEST(is(unicast, error::malformed_address));
        const datagram_peer everyone = co_await speaker.async_join(group, membership::send_only);
        co_await other.meet();
        co_await speaker.async_send_to(asio::buffer("to all", 6), everyone);
        datagram_peer member;
        const std::string first = co_await next_text(speaker, member);
        BOOST_TEST(first == "reply");
        co_await speaker.async_send_to(asio::buffer("unheard", 7), everyone);
        co_await speaker.async_send_to(asio::buffer("to you", 6), member);
      },
      lookups);
}

BOOST_AUTO_TEST_SUITE_END()
BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_CASE(closing_a_datagram_socket_aborts_each_operation_once, with_context) {
  datagram_socket socket(io);
  datagram_peer sender;
  BOOST_TEST(is(wait_for(io, socket.async_receive_from(asio::mutable_buffer(), sender)),
                error::wrong_state));
  BOOST_TEST(mentions(failure_of([&] { socket.bind(endpoint()); }), "cannot take a wildcard"));
  if (!opens_here(io)) return;
  const acceptor mute(io, site::here().local, lookups);
  socket.bind(site::here().local);
  std::array<outcome, 2> results;
  socket.async_receive_from(asio::mutable_buffer(), sender, results[0].handler());
  socket.async_lookup(mute.local_endpoint(), {}, results[1].handler());
  socket.close();
  io.restart();
  io.run();
  for (const outcome& result : results) {
    BOOST_TEST(result.calls == 1);
    BOOST_TEST(is(result.code, asio::error::operation_aborted));
  }
}

}  // namespace rdmasio::test
