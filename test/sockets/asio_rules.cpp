// What Asio asks of an I/O object and its operations.
#include <future>
#include <memory>
#include <thread>

#include "sockets/sockets.hpp"
#include "support/counting_allocator.hpp"

namespace rdmasio::test {
namespace {

/// Takes a socket through each of its operations; `await` launches one and returns its error code.
template <class Socket>
void use_every_operation(asio::io_context& io, const auto& await) {
  typename Socket::acceptor listener(io, site::here().local);
  Socket client(io);
  Socket server(io);
  std::array<char, 8> inbox{};

  listener.async_accept(server, asio::detached);
  BOOST_TEST(is(await(client.async_connect(listener.local_endpoint())), {}));
  BOOST_TEST(is(await(async_give(client, asio::buffer("hello"))), {}));
  BOOST_TEST(is(await(async_take(server, asio::buffer(inbox))), {}));
  BOOST_TEST(is(await(client.async_close()), {}));
  BOOST_TEST(is(await(server.async_wait_disconnect()), {}));
  BOOST_TEST(is(await(listener.async_accept(server)), asio::error::already_open));
  client.async_connect(listener.local_endpoint(), asio::detached);
  BOOST_TEST(is(await(listener.async_accept()), {}));
}

/// Sends and takes `rounds` pieces, with timeouts in between, and counts those that come back.
template <class Socket>
task ask(Socket client, endpoint server, unsigned rounds, std::atomic<unsigned>& right) {
  co_await client.async_connect(server);
  for (unsigned i = 0; i < rounds; ++i) {
    const char question = static_cast<char>(i);
    char answer = 0;
    co_await async_give(client, asio::buffer(&question, 1));
    while (co_await code_of(async_take(client, asio::buffer(&answer, 1), timeout(200us))) ==
           asio::error::timed_out) {
    }
    right += answer == question ? 1U : 0U;
  }
  co_await client.async_close();
}

template <class Socket>
task answer(Socket server) {
  char byte = 0;
  while (!co_await code_of(async_take(server, asio::buffer(&byte, 1)))) {
    co_await async_give(server, asio::buffer(&byte, 1));
  }
}

BOOST_FIXTURE_TEST_SUITE(asio_rules, with_context)

BOOST_AUTO_TEST_CASE_TEMPLATE(every_operation_takes_every_token, Socket, socket_types) {
  use_every_operation<Socket>(io, [this](auto operation) {
    outcome result;
    std::move(operation)([&result, owned = std::make_unique<int>()](error_code ec, auto...) {
      result.handler()(ec);
    });
    return result_of(io, result);
  });
  use_every_operation<Socket>(io, [this](auto operation) {
    auto future = std::move(operation)(asio::use_future);
    run_until(io, [&] { return future.wait_for(0s) == std::future_status::ready; });
    try {
      future.get();
      return error_code();
    } catch (const boost::system::system_error& failure) {
      return failure.code();
    }
  });
  use_every_operation<Socket>(io, [this](auto operation) {
    outcome result;
    const auto body = [&]() -> task {
      result.code = std::get<0>(
          co_await std::move(operation)(timeout(30s, asio::as_tuple(asio::use_awaitable))));
    };
    run(io, body());
    return result.code;
  });
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_deferred_operation_waits_for_its_launch, Socket, socket_types) {
  joined<Socket> ends(io);
  std::ignore = async_give(ends.client, asio::buffer("never", 5));
  std::ignore = ends.client.async_close();
  auto later = async_give(ends.client, asio::buffer("later", 5));
  run_dry(io);
  const error_code launched = wait_for(io, std::move(later));
  BOOST_TEST(is(launched, {}));
  ends.client.close();
  BOOST_TEST(yields(io, ends.server, "later", asio::error::eof));
}

BOOST_AUTO_TEST_CASE_TEMPLATE(handlers_run_later_and_on_their_executor, Socket, socket_types) {
  joined<Socket> ends(io);
  typename Socket::acceptor closed(io);
  asio::io_context elsewhere;
  const auto strand = asio::make_strand(elsewhere);
  int calls = 0;
  auto handler = asio::bind_executor(strand, [&](error_code, auto&&...) {
    BOOST_TEST(strand.running_in_this_thread());
    ++calls;
  });
  std::array<char, 8> inbox{};
  async_take(ends.server, asio::buffer(inbox), handler);
  serve(io);
  elsewhere.poll();
  BOOST_TEST(!elsewhere.stopped());

  outcome plain;
  async_give(ends.client, asio::buffer("now"), plain.handler());
  Socket(io).async_close(plain.handler());
  closed.async_accept(plain.handler());
  closed.async_accept(ends.server, handler);
  BOOST_TEST(plain.calls == 0);
  run_until(io, [&] { return elsewhere.poll() == 0 && calls == 2 && plain.calls == 3; });
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_bound_allocator_balances_before_the_handler, Socket, socket_types) {
  int total = 0;
  int live = 0;
  std::vector<int> live_in_handlers;
  auto handler =
      asio::bind_allocator(counting_allocator<void>(total, live),
                           [&](error_code, auto&&...) { live_in_handlers.push_back(live); });
  typename Socket::acceptor listener(io, site::here().local);
  Socket client(io);
  Socket server(io);
  listener.async_accept(server, handler);
  BOOST_TEST(live > 0);
  BOOST_TEST(is(wait_for(io, client.async_connect(listener.local_endpoint())), {}));
  char byte = 0;
  async_take(server, asio::buffer(&byte, 1), handler);
  BOOST_TEST(live > 0);
  BOOST_TEST(is(give_all(io, client, "x"), {}));
  run_dry(io);
  BOOST_TEST(live_in_handlers == (std::vector{0, 0}));
}

BOOST_AUTO_TEST_CASE_TEMPLATE(every_cancellation_of_a_wait_loses_nothing, Socket, socket_types) {
  using enum asio::cancellation_type;
  joined<Socket> ends(io);
  typename Socket::acceptor listener(io, site::here().local);
  std::array<char, 8> inbox{};
  for (const asio::cancellation_type type : {terminal, partial, total}) {
    std::array<asio::cancellation_signal, 3> signals;
    std::array<outcome, 3> results;
    const auto handler = [&](std::size_t i) {
      return asio::bind_cancellation_slot(signals.at(i).slot(), results.at(i).handler());
    };
    outcome untouched;
    async_take(ends.server, asio::buffer(inbox), handler(0));
    async_take(ends.server, asio::buffer(inbox), untouched.handler());
    ends.server.async_wait_disconnect(handler(1));
    listener.async_accept(handler(2));
    for (int early_then_late = 0; early_then_late < 2; ++early_then_late) {
      std::ranges::for_each(signals, [type](auto& signal) { signal.emit(type); });
      expect_each(io, results, asio::error::operation_aborted);
    }
    BOOST_TEST(untouched.calls == 0);
    BOOST_TEST(is(give_all(io, ends.client, "x"), {}));
    BOOST_TEST(is(result_of(io, untouched), {}));
  }
  BOOST_TEST(carries_both_ways(io, ends.client, ends.server));
}

BOOST_AUTO_TEST_CASE_TEMPLATE(cancel_close_abort_and_destruction_end_each_operation_once, Socket,
                              socket_types) {
  for (void (*const stop)(Socket&) :
       {+[](Socket& s) { s.cancel(); }, +[](Socket& s) { s.close(); },
        +[](Socket& s) { s.abort(); }, +[](Socket& s) { const Socket doomed(std::move(s)); }}) {
    joined<Socket> ends(io);
    auto listener = std::make_unique<typename Socket::acceptor>(io, site::here().local);
    Socket connecting(io);
    std::array<outcome, 4> results;
    char byte = 0;
    async_take(ends.client, asio::buffer(&byte, 1), results[0].handler());
    ends.client.async_wait_disconnect(results[1].handler());
    connecting.async_connect(listener->local_endpoint(), results[2].handler());
    listener->async_accept(results[3].handler());
    stop(ends.client);
    stop(connecting);
    listener.reset();
    run_dry(io);
    expect_each(io, results, asio::error::operation_aborted);
    BOOST_TEST(!connecting.is_open());
  }
}

BOOST_AUTO_TEST_CASE_TEMPLATE(destroying_the_context_destroys_handlers_uninvoked, Socket,
                              socket_types) {
  const auto witness = std::make_shared<int>(0);
  char byte = 0;
  {
    asio::io_context doomed;
    const auto ends = std::make_shared<joined<Socket>>(doomed);
    const auto listener = std::make_shared<typename Socket::acceptor>(doomed, site::here().local);
    const auto connecting = std::make_shared<Socket>(doomed);
    const auto handler = [=](error_code, auto&&...) {
      *witness += ends && listener && connecting ? 1 : 2;
    };
    async_take(ends->server, asio::buffer(&byte, 1), handler);
    listener->async_accept(handler);
    serve(doomed);
    ends->client.async_close(handler);
    connecting->async_connect(listener->local_endpoint(), handler);
  }
  BOOST_TEST(witness.use_count() == 1);
  BOOST_TEST(*witness == 0);
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_move_takes_pending_operations_and_leaves_a_fresh_object, Socket,
                              socket_types) {
  typename Socket::acceptor listener(io, site::here().local);
  Socket client(io);
  Socket server(io);
  std::array<outcome, 2> results;
  listener.async_accept(server, results[0].handler());
  client.async_connect(listener.local_endpoint(), results[1].handler());
  const typename Socket::acceptor other_listener = std::move(listener);
  Socket other_client = std::move(client);
  expect_each(io, results, {});
  BOOST_TEST(carries_both_ways(io, server, other_client));

  // NOLINTBEGIN(bugprone-use-after-move): that is the point.
  BOOST_TEST((!client.is_open() && !listener.is_open()));
  BOOST_TEST((client.get_executor() == other_client.get_executor()));
  listener.listen(site::here().local);
  BOOST_TEST(listener.local_endpoint() != other_listener.local_endpoint());
  join(io, client, io, server);
  BOOST_TEST(carries_both_ways(io, client, server));
  // NOLINTEND(bugprone-use-after-move)
}

BOOST_AUTO_TEST_CASE_TEMPLATE(run_resumes_after_a_handler_throws, Socket, socket_types) {
  joined<Socket> ends(io);
  std::array<char, 3> inbox{};
  for (char& byte : inbox) {
    async_give(ends.client, asio::buffer("x", 1), asio::detached);
    async_take(ends.server, asio::buffer(&byte, 1),
               [](error_code, std::size_t) { throw std::runtime_error("from a handler"); });
  }
  for (std::size_t i = 0; i < inbox.size(); ++i) {
    BOOST_CHECK_THROW(run_dry(io), std::runtime_error);
  }
  run_dry(io);
  BOOST_TEST(text_of(asio::buffer(inbox)) == "xxx");
}

BOOST_AUTO_TEST_CASE_TEMPLATE(distinct_objects_share_a_context_that_threads_run, Socket,
                              socket_types) {
  constexpr unsigned rounds = 50;
  std::atomic<unsigned> right = 0;
  std::vector<typename Socket::acceptor> listeners;
  for (int i = 0; i < 3; ++i) {
    auto& listener = listeners.emplace_back(io, site::here().local);
    const auto strand = asio::make_strand(io);
    asio::co_spawn(strand, ask(Socket(strand), listener.local_endpoint(), rounds, right),
                   asio::detached);
    listener.async_accept(asio::make_strand(io), [](error_code, Socket server) {
      const asio::any_io_executor own = server.get_executor();
      asio::co_spawn(own, answer(std::move(server)), asio::detached);
    });
  }
  {
    std::array<std::jthread, 3> threads;
    std::ranges::generate(threads, [this] { return std::jthread([this] { io.run(); }); });
  }
  BOOST_TEST(right == 3 * rounds);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
