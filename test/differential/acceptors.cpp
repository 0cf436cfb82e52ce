// The members of `tcp::acceptor`.
#include "differential/sockets.hpp"

namespace rdmasio::test {
namespace {

using asio::ip::tcp;

error_code code_of_read(stream& socket) {
  char byte = 0;
  return failure_of([&] { socket.read_some(asio::buffer(&byte, 1)); }).code;
}

template <class Socket>
std::string greeting_through(Socket& client, Socket& server) {
  write_all(client, "hi");
  return read_exactly(server, 2);
}

/// Runs `accept(listener, endpoint)` for one client, and describes the socket that it returns.
template <class Socket, class Accept>
std::string served_by(asio::io_context& io, acceptor_for<Socket>& listener, Accept accept) {
  Socket client(io);
  client.connect(socket_kind<Socket>::address_of(listener));
  tcp::endpoint from;
  Socket server = accept(from);
  const std::string where = from == client.local_endpoint() ? " from the client" : "";
  return greeting_through(client, server) + (from == tcp::endpoint() ? " from nowhere" : where);
}

template <class Socket>
task await_every_form(acceptor_for<Socket>& listener, int form, tcp::endpoint& from, Socket& peer) {
  const auto strand = asio::make_strand(listener.get_executor());
  if (form == 0) {
    peer = co_await listener.async_accept(from, asio::use_awaitable);
  } else if (form == 1) {
    peer = co_await listener.async_accept(strand, from, asio::deferred);
  } else {
    co_await listener.async_accept(peer, from, asio::use_awaitable);
  }
}

template <class Socket>
task converse_by_default_token(transcript& seen) {
  using token = asio::as_tuple_t<asio::use_awaitable_t<>>;
  using socket = token::as_default_on_t<Socket>;
  token::as_default_on_t<acceptor_for<Socket>> listener(co_await asio::this_coro::executor,
                                                        any_port_for<Socket>());
  socket client = token::as_default_on(Socket(listener.get_executor()));
  const std::vector<tcp::endpoint> servers{listener.local_endpoint()};
  using namespace asio::experimental::awaitable_operators;
  auto [accept_code, server, connected] =
      co_await (listener.async_accept() && asio::async_connect(client, servers));
  const auto [connect_code, reached] = connected;
  static_assert(std::is_same_v<decltype(server), socket>);
  seen.push_back(line("accept", accept_code) + line(", connect", connect_code));
  seen.push_back(line("reached", reached == servers.front()));
  std::array<char, 2> data{};
  co_await asio::async_write(client, asio::buffer("hi", 2));
  co_await server.async_wait(Socket::wait_read);
  const auto [code, size] = co_await server.async_read_some(asio::buffer(data));
  seen.push_back(line(text_of(asio::buffer(data)), code, size));
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(acceptors, clean_slate)

BOOST_AUTO_TEST_CASE(one_is_opened_bound_and_made_to_listen) {
  expect_same_from_endpoints([]<class Socket>() -> transcript {
    unaided_context io;
    const tcp::endpoint local = any_port_for<Socket>();
    acceptor_for<Socket> listener(io);
    transcript seen{line("open", listener.is_open())};
    const auto step = [&](std::string_view what, auto call) {
      seen.push_back(outcome_of(what, call));
      seen.push_back(line("open", listener.is_open()));
    };
    const auto open = [&](error_code& ec) { listener.open(local.protocol(), ec); };
    const auto bind = [&](error_code& ec) { listener.bind(local, ec); };
    const auto listen = [&](error_code& ec) { listener.listen(1, ec); };
    const auto reuse = [&](error_code& ec) {
      listener.set_option(tcp::acceptor::reuse_address(true), ec);
    };
    const auto ask = [&](error_code& ec) { std::ignore = listener.local_endpoint(ec); };
    step("bind", bind);
    step("listen", listen);
    step("option", reuse);
    step("address", ask);
    step("accept", [&](error_code& ec) { listener.accept(ec); });
    step("open", open);
    step("open again", open);
    step("option", reuse);
    step("bind", bind);
    step("bind again", bind);
    const tcp::endpoint bound = listener.local_endpoint();
    step("listen", listen);
    step("listen again", listen);
    seen.push_back(line("keeps its port", bound.port() != 0 && listener.local_endpoint() == bound));
    seen.push_back(outcome_of("a rival", [&](error_code& ec) {
      acceptor_for<Socket> rival(io, local.protocol());
      rival.bind(bound, ec);
    }));

    // More clients than the backlog are not refused.
    std::array clients{Socket(io), Socket(io)};
    for (Socket& client : clients) {
      client.connect(bound);
    }
    for (Socket& client : clients) {
      Socket server = listener.accept();
      seen.push_back(greeting_through(client, server));
    }
    step("close", [&](error_code& ec) { listener.close(ec); });
    step("open", open);
    return seen;
  });
}

BOOST_AUTO_TEST_CASE(every_constructor_listens_or_opens) {
  expect_same_from_endpoints([]<class Socket>() -> transcript {
    unaided_context io;
    const tcp::endpoint local = any_port_for<Socket>();
    std::vector<acceptor_for<Socket>> listeners;
    listeners.push_back({io, {tcp::v4(), 0}});
    listeners.emplace_back(io.get_executor(), local);
    listeners.emplace_back(asio::make_strand(io), local, false);
    listeners.emplace_back(io, tcp::v4()).listen(asio::socket_base::max_listen_connections);
    transcript seen;
    for (auto& listener : listeners) {
      Socket client(io);
      client.connect(listener.local_endpoint());
      Socket server = listener.accept();
      seen.push_back(greeting_through(client, server));
    }
    return seen;
  });
}

BOOST_AUTO_TEST_CASE(every_form_of_accept_gives_the_client) {
  expect_same_everywhere([]<class Socket>() -> transcript {
    unaided_context io;
    auto listener = listen_here<Socket>(io);
    error_code code = asio::error::fault;
    const auto into = [&](auto&... outputs) {
      Socket peer(io);
      listener.accept(peer, outputs...);
      return peer;
    };
    const std::vector<std::function<Socket(tcp::endpoint&)>> forms{
        [&](auto& /*from*/) { return listener.accept(code); },
        [&](auto& /*from*/) { return listener.accept(io); },
        [&](auto& /*from*/) { return listener.accept(asio::make_strand(io), code); },
        [&](auto& from) { return listener.accept(from); },
        [&](auto& from) { return listener.accept(from, code); },
        [&](auto& from) { return listener.accept(io, from, code); },
        [&](auto& /*from*/) { return into(code); },
        [&](auto& from) { return into(from); },
        [&](auto& from) { return into(from, code); }};
    transcript seen;
    for (const auto& form : forms) {
      seen.push_back(served_by<Socket>(io, listener, form) + line(", code", code));
    }
    for (const int form : {0, 1, 2}) {
      seen.push_back(served_by<Socket>(io, listener, [&](tcp::endpoint& from) {
        Socket peer(io);
        run(io, await_every_form(listener, form, from, peer));
        return peer;
      }));
    }
    Socket open(io, tcp::v4());
    seen.push_back(
        outcome_of("into an open socket", [&](error_code& ec) { listener.accept(open, ec); }));
    seen.push_back(line("the same", wait_for(io, listener.async_accept(open, asio::deferred))));
    return seen;
  });
}

BOOST_AUTO_TEST_CASE(one_that_does_not_block_is_waited_for) {
  expect_same_everywhere([]<class Socket>() -> transcript {
    unaided_context io;
    auto listener = listen_here<Socket>(io);
    listener.non_blocking(true);
    transcript seen{line("mode", listener.non_blocking()),
                    outcome_of("accept", [&](error_code& ec) { listener.accept(ec); })};
    outcome waited;
    listener.async_wait(Socket::wait_read, waited.handler());
    listener.cancel();
    run_until(io, [&] { return waited.calls == 1; });
    seen.push_back(line("cancelled", waited.code));

    listener.async_wait(Socket::wait_read, waited.handler());
    Socket client(io);
    client.connect(socket_kind<Socket>::address_of(listener));
    run_until(io, [&] { return waited.calls == 2; });
    seen.push_back(line("waited", waited.code));
    listener.non_blocking(false);
    listener.wait(Socket::wait_read);
    listener.non_blocking(true);
    Socket server = listener.accept();
    seen.push_back(line("inherits the mode", server.non_blocking()));
    seen.push_back(greeting_through(client, server));
    return seen;
  });
}

BOOST_AUTO_TEST_CASE(a_default_token_reaches_the_sockets) {
  expect_same_from_endpoints([]<class Socket>() -> transcript {
    asio::io_context io;
    transcript seen;
    run(io, converse_by_default_token<Socket>(seen));

    using concrete =
        typename Socket::template rebind_executor<asio::io_context::executor_type>::other;
    concrete socket(io);
    seen.push_back(line("its context", &socket.get_executor().context() == &io));
    return seen;
  });
}

// Where a connect differs from TCP's: it waits for the accept, unless that would be a deadlock.

BOOST_AUTO_TEST_CASE(an_asynchronous_connect_waits_for_its_accept) {
  asio::io_context io;
  auto listener = listen_here<stream>(io);
  stream client(io);
  BOOST_TEST(is(wait_for(io, client.async_connect(listener.local_endpoint(), timeout(300ms))),
                asio::error::timed_out));
}

BOOST_AUTO_TEST_CASE(a_server_that_decides_about_requests_is_waited_for) {
  unaided_context io;
  auto listener = listen_here<stream>(io);
  listener.async_next_request([](error_code, connection_request /*dropped*/) {});
  stream client(io, {.timeouts = {.handshake = 400ms}});
  BOOST_TEST(is(failure_of([&] { client.connect(listener.local_endpoint()); }).code,
                asio::error::timed_out));
}

BOOST_AUTO_TEST_CASE(a_client_that_was_accepted_ahead_can_be_taken_as_a_request) {
  unaided_context io;
  auto listener = listen_here<stream>(io);
  std::array clients{stream(io), stream(io)};
  for (stream& client : clients) {
    client.connect(listener.local_endpoint());
  }
  run(io, [&]() -> task {
    connection_request first = co_await listener.async_next_request();
    BOOST_TEST(first.remote_endpoint() == clients[0].local_endpoint());
    BOOST_TEST(is(failure_of([&] { channel(std::move(first)); }).code, error::protocol_error));
    stream server(std::move(first));  // NOLINT(bugprone-use-after-move): a failure leaves it valid
    co_await server.async_accept();
    BOOST_TEST(greeting_through(clients[0], server) == "hi");
    connection_request second = co_await listener.async_next_request();
    second.reject();
  }());
  BOOST_TEST(is(code_of_read(clients[1]), asio::error::connection_reset));
}

BOOST_AUTO_TEST_CASE(such_a_client_cannot_go_to_another_context) {
  socket_kind<any_stream>::over = scheme::rdma;
  const auto play = []<class Socket>() {
    unaided_context other;
    unaided_context io;
    auto listener = listen_here<Socket>(io);
    Socket client(io);
    client.connect(socket_kind<Socket>::address_of(listener));
    const diagnostics refusal = failure_of([&] { listener.accept(other); });
    BOOST_TEST(is(refusal.code, error::wrong_state));
    BOOST_TEST(mentions(refusal, "blocking connect"));
  };
  play.operator()<stream>();
  play.operator()<any_stream>();
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
