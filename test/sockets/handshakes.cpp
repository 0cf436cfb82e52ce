// Accepting, refusing, and connects that fail.
#include "sockets/sockets.hpp"

namespace rdmasio::test {
namespace {

template <class Socket>
using other_kind = std::conditional_t<std::is_same_v<Socket, stream>, channel, stream>;

template <class Socket>
struct listening {
  explicit listening(asio::io_context& io) : listener(io, site::here().local), client(io) {
    client.async_connect(listener.local_endpoint(), connected.handler());
  }

  outcome connected;
  typename Socket::acceptor listener;
  Socket client;
};

BOOST_FIXTURE_TEST_SUITE(handshakes, with_context)

BOOST_AUTO_TEST_CASE_TEMPLATE(an_accepted_socket_is_ready_at_once, Socket, socket_types) {
  listening<Socket> scene(io);
  auto [ec, server] = values_of<Socket>(io, scene.listener.async_accept());
  BOOST_TEST(is(ec, {}));
  BOOST_TEST((server.is_open() && server.is_connected()));
  BOOST_TEST((server.get_executor() == scene.listener.get_executor()));
  BOOST_TEST(is(give_all(io, server, "first"), {}));
  BOOST_TEST(is(result_of(io, scene.connected), {}));
  BOOST_TEST(take_all(io, scene.client, 5).bytes == "first");
  BOOST_TEST(scene.client.remote_endpoint() == scene.listener.local_endpoint());
  BOOST_TEST(server.local_endpoint() == scene.listener.local_endpoint());
  BOOST_TEST(server.remote_endpoint() == scene.client.local_endpoint());
  BOOST_TEST(server.native_handle() != nullptr);
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_server_may_write_and_leave_during_the_handshake, Socket,
                              socket_types) {
  listening<Socket> scene(io);
  scene.listener.async_accept([](error_code, Socket accepted) {
    const auto server = std::make_shared<Socket>(std::move(accepted));
    async_give(*server, asio::buffer("busy", 4), [server](error_code, std::size_t) {});
  });
  BOOST_TEST(is(result_of(io, scene.connected), {}));
  BOOST_TEST(yields(io, scene.client, "busy", asio::error::eof));
}

BOOST_AUTO_TEST_CASE_TEMPLATE(accepting_into_a_socket_needs_one_that_is_not_open, Socket,
                              socket_types) {
  Socket server(io);
  for (int reuse = 0; reuse < 2; ++reuse) {
    listening<Socket> scene(io);
    BOOST_TEST(is(wait_for(io, scene.listener.async_accept(server)), {}));
    BOOST_TEST(is(wait_for(io, scene.listener.async_accept(server)), asio::error::already_open));
    BOOST_TEST(is(result_of(io, scene.connected), {}));
    BOOST_TEST(carries_both_ways(io, scene.client, server));
    BOOST_TEST(is(wait_for(io, server.async_close()), {}));
  }
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_client_is_accepted_onto_a_strand, Socket, socket_types) {
  listening<Socket> scene(io);
  const auto strand = asio::make_strand(io);
  Socket server = values_of<Socket>(io, scene.listener.async_accept(strand)).second;
  bool ran_on_strand = false;
  server.async_close([&](error_code) { ran_on_strand = strand.running_in_this_thread(); });
  run_dry(io);
  BOOST_TEST(ran_on_strand);
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_client_is_accepted_onto_another_context, Socket, socket_types) {
  asio::io_context other;
  listening<Socket> scene(io);
  auto [ec, server] = values_of<Socket>(io, scene.listener.async_accept(other));
  BOOST_TEST(is(ec, {}));
  BOOST_TEST((server.get_executor() == asio::any_io_executor(other.get_executor())));
  run_until(io, [&] {
    serve(other);
    return scene.connected.calls != 0;
  });
  BOOST_TEST(is(give_all(io, scene.client, "over"), {}));
  BOOST_TEST(take_all(other, server, 4).bytes == "over");
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_rejection_arrives_exactly_and_the_client_can_try_again, Socket,
                              socket_types) {
  typename Socket::acceptor listener(io, site::here().local);
  Socket client(io);
  const std::string ends_in_zeros("no\0\0", 4);
  for (std::string reason :
       {std::string(), ends_in_zeros, std::string("rdmasio: "), pattern(300)}) {
    outcome connected;
    client.async_connect(listener.local_endpoint(), connected.handler());
    connection_request request = next_request(io, listener);
    BOOST_TEST(request.private_data().size() == 0U);
    if (const std::size_t most = request.max_private_data().reject; reason.size() > most) {
      BOOST_TEST(is(failure_of([&] { request.reject(asio::buffer(reason, most + 1)); }).code,
                    error::private_data_too_long));
      reason.resize(most);
    }
    request.reject(asio::buffer(reason));
    BOOST_TEST(is(result_of(io, connected), error::rejected));
    BOOST_TEST(text_of(client.rejection().data()) == reason);
    BOOST_TEST((client.rejection().refused_by() == refuser::application));
    BOOST_TEST(!client.is_open());
  }
  Socket server(io);
  join(io, client, io, server);
  BOOST_TEST(!client.rejection());
  BOOST_TEST(carries_both_ways(io, client, server));
}

BOOST_AUTO_TEST_CASE(the_private_data_of_a_channel_arrives_exactly_or_is_refused) {
  channel::acceptor listener(io, site::here().local);
  const auto padded = [](std::size_t size) {
    return pattern(size / 2).append(size - (size / 2), '\0');
  };
  const auto exchange = [&](const std::string& asked, const std::string& answered) {
    channel client(io);
    outcome connected;
    client.async_connect(listener.local_endpoint(), asio::buffer(asked), connected.handler());
    connection_request request = next_request(io, listener);
    const private_data_limits most = request.max_private_data();
    BOOST_TEST(text_of(request.private_data()) == asked);
    channel server(std::move(request));
    BOOST_TEST(is(wait_for(io, server.async_accept(asio::buffer(padded(most.accept + 1)))),
                  error::private_data_too_long));
    BOOST_TEST(is(wait_for(io, server.async_accept(asio::buffer(answered))), {}));
    BOOST_TEST(is(result_of(io, connected), {}));
    BOOST_TEST(text_of(server.private_data()) == asked);
    BOOST_TEST(text_of(client.private_data()) == answered);
    return most;
  };
  const private_data_limits most = exchange("", "");
  BOOST_TEST((most.connect >= 40 && most.accept >= 180));
  exchange(padded(1), padded(1));
  exchange(padded(most.connect), padded(most.accept));
  for (const std::size_t size : {most.connect + 1, std::size_t{252}, std::size_t{256}}) {
    channel client(io);
    BOOST_TEST(is(
        wait_for(io, client.async_connect(listener.local_endpoint(), asio::buffer(padded(size)))),
        error::private_data_too_long));
  }
}

BOOST_AUTO_TEST_CASE_TEMPLATE(strangers_are_refused_in_words, Socket, socket_types) {
  typename Socket::acceptor listener(io, site::here().local);
  Socket server(io);
  outcome accepted;
  listener.async_accept(server, accepted.handler());
  const std::string kind = std::is_same_v<Socket, stream> ? "stream" : "channel";

  connection plain(io);
  BOOST_TEST(is(wait_for(io, plain.async_connect(listener.local_endpoint())), error::rejected));
  BOOST_TEST(text_of(plain.rejection().data()).find(kind) != std::string::npos);
  other_kind<Socket> stranger(io);
  BOOST_TEST(
      is(wait_for(io, stranger.async_connect(listener.local_endpoint())), error::protocol_error));
  BOOST_TEST(text_of(stranger.rejection().data()) == unpadded(plain.rejection().data()));
  BOOST_TEST(accepted.calls == 0);

  Socket client(io);
  BOOST_TEST(is(wait_for(io, client.async_connect(listener.local_endpoint())), {}));
  BOOST_TEST(is(result_of(io, accepted), {}));
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_plain_acceptor_may_meet_either_kind, Socket, socket_types) {
  acceptor listener(io, site::here().local);
  std::array<outcome, 3> connected;

  connection plain(io);
  plain.async_connect(listener.local_endpoint(), connected[0].handler());
  Socket server(next_request(io, listener));
  BOOST_TEST(is(wait_for(io, server.async_accept()), error::protocol_error));
  BOOST_TEST(is(result_of(io, connected[0]), error::rejected));

  Socket client(io);
  client.async_connect(listener.local_endpoint(), connected[1].handler());
  plain = connection(next_request(io, listener));
  plain.async_accept(asio::buffer("HTTP/1.1 400 Bad Request"), asio::detached);
  BOOST_TEST(is(result_of(io, connected[1]), error::protocol_error));

  client.async_connect(listener.local_endpoint(), connected[2].handler());
  server = Socket(next_request(io, listener));
  BOOST_TEST(is(wait_for(io, server.async_accept()), {}));
  BOOST_TEST(is(result_of(io, connected[2]), {}));
  BOOST_TEST(carries_both_ways(io, client, server));
}

BOOST_AUTO_TEST_CASE_TEMPLATE(each_failed_connect_has_its_code_and_leaves_a_usable_object, Socket,
                              socket_types) {
  using acceptor_type = typename Socket::acceptor;
  const endpoint unused = acceptor_type(io, site::here().local).local_endpoint();
  Socket client(io);
  BOOST_TEST(is(wait_for(io, client.async_connect(unused)), code_for_no_listener()));
  BOOST_TEST(client.rejection().nobody_listens() == (code_for_no_listener() != error::rejected));
  BOOST_TEST(is(wait_for(io, client.async_connect(with_port(site::here().without_rdma, 7471))),
                error::no_device_for_address));
  {
    const acceptor_type mute(io, site::here().local);
    Socket hasty(io, {.timeouts = {.handshake = 50ms}});
    BOOST_TEST(
        is(wait_for(io, hasty.async_connect(mute.local_endpoint())), asio::error::timed_out));
    BOOST_TEST(mentions(hasty.diagnostics(), "50 ms"));
    outcome first;
    client.async_connect(mute.local_endpoint(), timeout(50ms, first.handler()));
    BOOST_TEST(is(wait_for(io, client.async_connect(unused)), asio::error::already_started));
    BOOST_TEST(is(result_of(io, first), asio::error::timed_out));
  }
  Socket server(io);
  join(io, client, io, server);
  BOOST_TEST(is(wait_for(io, client.async_connect(unused)), asio::error::already_connected));
  BOOST_TEST(is(wait_for(io, client.async_accept()), error::wrong_state));
  BOOST_TEST(carries_both_ways(io, client, server));
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_socket_connects_again_after_every_kind_of_close, Socket,
                              socket_types) {
  joined<Socket> ends(io);
  for (const std::function<void()>& stop : std::initializer_list<std::function<void()>>{
           [&] { ends.client.close(); }, [&] { ends.client.abort(); },
           [&] { BOOST_TEST(is(wait_for(io, ends.client.async_close()), {})); }}) {
    stop();
    BOOST_TEST(!ends.client.is_open());
    join(io, ends.client, io, ends.server);
    BOOST_TEST(carries_both_ways(io, ends.client, ends.server));
  }
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_client_that_has_left_spoils_only_its_own_accept, Socket,
                              socket_types) {
  listening<Socket> scene(io);
  Socket server(next_request(io, scene.listener), {.timeouts = {.handshake = 500ms}});
  scene.client.close();
  BOOST_TEST(is(result_of(io, scene.connected), asio::error::operation_aborted));
  const error_code ec = wait_for(io, server.async_accept());
  // A Soft-iWARP client that gives up stays until it is answered.
  BOOST_TEST((ec == asio::error::connection_aborted || ec == asio::error::connection_reset ||
              ec == asio::error::timed_out),
             server.diagnostics());
  BOOST_TEST(!server.is_open());

  scene.listener.async_accept(server, asio::detached);
  BOOST_TEST(is(wait_for(io, scene.client.async_connect(scene.listener.local_endpoint())), {}));
  BOOST_TEST(carries_both_ways(io, scene.client, server));
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_socket_without_a_peer_says_so, Socket, socket_types) {
  Socket lonely(io);
  std::array<outcome, 4> results;
  char byte = 0;
  async_give(lonely, asio::buffer(&byte, 1), results[0].handler());
  async_take(lonely, asio::buffer(&byte, 1), results[1].handler());
  lonely.async_close(results[2].handler());
  lonely.async_wait_disconnect(results[3].handler());
  expect_each(io, results, asio::error::bad_descriptor);
  error_code ec;
  std::ignore = lonely.remote_endpoint(ec);
  BOOST_TEST(is(ec, asio::error::bad_descriptor));
  BOOST_TEST((!lonely.is_open() && !lonely.is_connected() && lonely.native_handle() == nullptr));
}

BOOST_AUTO_TEST_CASE_TEMPLATE(bad_timeouts_are_refused_at_once, Socket, socket_types) {
  for (const socket_timeouts& bad : {socket_timeouts{.handshake = 0s}, socket_timeouts{.close = 0s},
                                     socket_timeouts{.keepalive = -1s}}) {
    const typename Socket::options_type options{.timeouts = bad};
    BOOST_TEST(is(failure_of([&] { const Socket s(io, options); }).code, error::invalid_option));
    BOOST_TEST(is(failure_of([&] { const typename Socket::acceptor a(io, options); }).code,
                  error::invalid_option));
  }
  constexpr auto never = std::chrono::milliseconds::max();
  joined<Socket> patient(io, {.timeouts = {never, never, never}});
  BOOST_TEST(is(wait_for(io, patient.client.async_close()), {}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
