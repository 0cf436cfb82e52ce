// What Asio asks of the way an operation starts and reaches its handler.
#include <boost/asio/async_result.hpp>  // Boost 1.81's parallel_group.hpp forgets it.
#include <boost/asio/experimental/parallel_group.hpp>
#include <boost/asio/spawn.hpp>
#include <future>
#include <memory>
#include <thread>

#include "support/counting_allocator.hpp"
#include "support/link.hpp"

namespace rdmasio::test {
namespace {

using asio::experimental::awaitable_operators::operator&&;
using asio::experimental::awaitable_operators::operator||;

/// Takes a connection through every one of its operations; `await` launches each and returns its
/// error code. The server's side runs on the same context.
void use_every_operation(asio::io_context& io, const auto& await) {
  acceptor listener(io, site::here().local);
  resolver names(io);
  connection client(io);
  connection server(io);
  connection_request request;
  const auto take_request = [&] {
    listener.async_next_request(
        [&](error_code, connection_request next) { request = std::move(next); });
    run_until(io, [&] { return static_cast<bool>(request); });
  };
  const endpoint where = listener.local_endpoint();
  outcome other_side;

  BOOST_TEST(is(await(names.async_resolve(where.to_string())), {}));
  BOOST_TEST(is(await(client.async_resolve(where)), {}));
  client.async_connect(where, other_side.handler());
  take_request();
  BOOST_TEST(is(await(request.async_reject()), {}));
  run_until(io, [&] { return other_side.calls == 1; });

  client.async_connect(where, other_side.handler());
  BOOST_TEST(is(await(listener.async_next_request()), {}));
  run_until(io, [&] { return other_side.calls == 2; });

  client.async_connect(where, other_side.handler());
  take_request();
  server = connection(std::move(request));
  post_receives(server, 1);
  BOOST_TEST(is(await(server.async_accept()), {}));
  run_until(io, [&] { return other_side.calls == 3; });
  BOOST_TEST(is(await(client.async_connect(where)), asio::error::already_connected));

  const memory_region memory = server.domain().allocate(64, full_access(server));
  const error_code atomic = client.capabilities().atomics ? error_code() : error::not_supported;
  BOOST_TEST(is(await(client.async_send(asio::buffer("hello"))), {}));
  BOOST_TEST(is(await(server.async_receive()), {}));
  BOOST_TEST(is(await(client.async_write(memory.slice(0, 8), memory.remote())), {}));
  BOOST_TEST(is(await(client.async_read(memory.slice(8, 8), memory.remote())), {}));
  BOOST_TEST(is(await(client.async_fetch_add(memory.remote(), 1)), atomic));
  BOOST_TEST(is(await(client.async_compare_swap(memory.remote(), 1, 2)), atomic));
  BOOST_TEST(is(await(client.async_flush()), {}));
  BOOST_TEST(is(await(client.async_disconnect()), {}));
  BOOST_TEST(is(await(server.async_wait_disconnect()), {}));
}

error_code code_thrown_by(const std::function<void()>& call) {
  try {
    call();
    return {};
  } catch (const boost::system::system_error& failure) {
    return failure.code();
  }
}

}  // namespace

BOOST_AUTO_TEST_SUITE(asio_tokens)

BOOST_FIXTURE_TEST_CASE(every_operation_takes_a_move_only_callback, with_context) {
  use_every_operation(io, [this](auto operation) {
    outcome result;
    std::move(operation)([&result, owned = std::make_unique<int>()](error_code ec, auto...) {
      result.handler()(ec);
    });
    run_until(io, [&] { return result.calls == 1; });
    return result.code;
  });
}

BOOST_FIXTURE_TEST_CASE(every_operation_takes_use_future, with_context) {
  use_every_operation(io, [this](auto operation) {
    auto future = std::move(operation)(asio::use_future);
    run_until(io, [&] { return future.wait_for(0s) == std::future_status::ready; });
    return code_thrown_by([&] { future.get(); });
  });
}

BOOST_FIXTURE_TEST_CASE(every_operation_takes_a_yield_context, with_context) {
  use_every_operation(io, [this](auto operation) {
    error_code ec;
    outcome finished;
    asio::spawn(
        io, [&](asio::yield_context yield) { std::move(operation)(yield[ec]); },
        [&finished](const std::exception_ptr&) { ++finished.calls; });
    run_until(io, [&] { return finished.calls == 1; });
    return ec;
  });
}

BOOST_FIXTURE_TEST_CASE(every_operation_takes_use_awaitable_with_as_tuple_and_timeout,
                        with_context) {
  use_every_operation(io, [this](auto operation) {
    outcome result;
    asio::co_spawn(io, std::move(operation)(timeout(30s, asio::as_tuple(asio::use_awaitable))),
                   [&result](const std::exception_ptr&, auto values) {
                     result.handler()(std::get<0>(values));
                   });
    run_until(io, [&] { return result.calls == 1; });
    return result.code;
  });
}

BOOST_FIXTURE_TEST_CASE(operations_join_and_race, linked) {
  run(io, [](connection& from, connection& to) -> task {
    const auto [sent, message] =
        co_await (from.async_send(asio::buffer("both"), asio::use_awaitable) &&
                  to.async_receive(asio::use_awaitable));
    BOOST_TEST(sent == message.size());

    asio::steady_timer timer(from.get_executor(), 1ms);
    const auto winner =
        co_await (to.async_receive(asio::use_awaitable) || timer.async_wait(asio::use_awaitable));
    BOOST_TEST(winner.index() == 1U);

    from.post_send(asio::buffer("group"));
    const auto [order, lost, won, arrived] =
        co_await asio::experimental::make_parallel_group(to.async_wait_disconnect(),
                                                         to.async_receive())
            .async_wait(asio::experimental::wait_for_one(), asio::deferred);
    BOOST_TEST(order[0] == 1U);
    BOOST_TEST(is(lost, asio::error::operation_aborted));
    BOOST_TEST(unpadded(arrived.data()) == "group");
  }(client, server));
}

BOOST_FIXTURE_TEST_CASE(a_deferred_operation_waits_for_its_launch_and_keeps_its_arguments, linked) {
  std::ignore = client.async_send(asio::buffer("never"));
  auto launched_later = client.async_send(
      std::vector{put(client.domain().allocate(500), pattern(500))}, timeout(30s));
  io.restart();
  io.run();
  BOOST_TEST(client.counters().sends == 0U);

  std::move(launched_later)(asio::detached);
  std::string arrived;
  server.async_receive(
      [&](error_code, const received& message) { arrived = text_of(message.data()); });
  io.restart();
  io.run();
  BOOST_TEST(arrived == pattern(500));
  BOOST_TEST(client.counters().sends == 1U);
}

BOOST_FIXTURE_TEST_CASE(a_strand_can_be_made_from_the_objects_own_executor, linked) {
  const auto strand = asio::make_strand(client.get_executor());
  bool ran_on_strand = false;
  client.async_flush(asio::bind_executor(
      strand, [&](error_code) { ran_on_strand = strand.running_in_this_thread(); }));
  io.restart();
  io.run();
  BOOST_TEST(ran_on_strand);
}

BOOST_FIXTURE_TEST_CASE(a_handler_runs_on_its_strand_even_on_another_context, linked) {
  asio::io_context elsewhere;
  int calls = 0;
  for (const auto& strand : {asio::make_strand(io), asio::make_strand(elsewhere)}) {
    client.async_flush(asio::bind_executor(strand, [&calls, strand](error_code) {
      BOOST_TEST(strand.running_in_this_thread());
      ++calls;
    }));
  }
  io.restart();
  io.run();
  BOOST_TEST(calls == 1);
  elsewhere.run();
  BOOST_TEST(calls == 2);
}

BOOST_FIXTURE_TEST_CASE(nothing_completes_inside_the_call_that_starts_it, linked) {
  client.post_send(asio::buffer("buffered"));
  run_until(io, [&] { return server.counters().receives == 1; });
  outcome results;
  const auto start_all = [&] {
    const int before = results.calls;
    const std::string too_long = pattern(1000);
    client.async_send(asio::buffer("copied"), results.handler());
    client.async_send(asio::buffer(too_long), results.handler());
    server.async_receive(results.handler());
    server.async_flush(results.handler());
    connection(io).async_receive(results.handler());
    BOOST_TEST(results.calls == before);
  };
  start_all();
  client.async_flush([&](error_code) { start_all(); });
  run_until(io, [&] { return results.calls == 10; });
}

BOOST_FIXTURE_TEST_CASE(a_bound_allocator_is_used_and_balanced_before_the_handler, linked) {
  int total = 0;
  int live = 0;
  int live_in_handler = -1;
  const counting_allocator<void> allocator(total, live);
  server.async_receive(asio::bind_allocator(
      allocator, [&](error_code, const received&) { live_in_handler = live; }));
  BOOST_TEST(live == 1);
  client.post_send(asio::buffer("counted"));
  io.restart();
  io.run();
  BOOST_TEST(total == 1);
  BOOST_TEST(live_in_handler == 0);
}

BOOST_FIXTURE_TEST_CASE(a_type_erased_handler_keeps_its_executor, linked) {
  const auto strand = asio::make_strand(io);
  bool ran_on_strand = false;
  client.async_flush(asio::any_completion_handler<void(error_code)>(asio::bind_executor(
      strand, [&](error_code) { ran_on_strand = strand.running_in_this_thread(); })));
  io.restart();
  io.run();
  BOOST_TEST(ran_on_strand);
}

#if BOOST_ASIO_VERSION >= 103200
BOOST_FIXTURE_TEST_CASE(every_operation_takes_cancel_after, with_context) {
  use_every_operation(io, [this](auto operation) {
    outcome result;
    std::move(operation)(asio::cancel_after(30s, result.handler()));
    run_until(io, [&] { return result.calls == 1; });
    return result.code;
  });
  link ends(io);
  outcome nothing;
  ends.server.async_receive(asio::cancel_after(1ms, nothing.handler()));
  run_until(io, [&] { return nothing.calls == 1; });
  BOOST_TEST(is(nothing.code, asio::error::operation_aborted));
}
#endif

#if BOOST_ASIO_VERSION >= 102800
BOOST_FIXTURE_TEST_CASE(an_immediate_executor_gets_only_immediate_completions, linked) {
  outcome send;
  outcome receive;
  const asio::system_executor runs_inline;
  server.async_receive(asio::bind_immediate_executor(runs_inline, receive.handler()));
  client.async_send(asio::buffer("copied"),
                    asio::bind_immediate_executor(runs_inline, send.handler()));
  BOOST_TEST(send.calls == 1);
  BOOST_TEST(receive.calls == 0);
  io.restart();
  io.run();
  BOOST_TEST(send.calls == 1);
  BOOST_TEST(receive.calls == 1);
}
#endif

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
