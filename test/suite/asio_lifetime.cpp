// What Asio asks of an I/O object's life: work, closing, shutdown, moves and exceptions.
#include <memory>
#include <optional>
#include <stdexcept>

#include "support/link.hpp"

namespace rdmasio::test {

BOOST_AUTO_TEST_SUITE(asio_lifetime)

BOOST_FIXTURE_TEST_CASE(idle_objects_do_not_keep_run_alive_but_are_served, linked) {
  const acceptor listener(io, site::here().local);
  for (int again = 0; again < 2; ++again) {
    io.restart();
    io.run();
  }
  const std::uint64_t spins = counters_of(io.get_executor()).spins;
  asio::steady_timer idle(io, 20ms);
  idle.async_wait(asio::detached);
  io.restart();
  io.run();
  BOOST_TEST(counters_of(io.get_executor()).spins == spins);

  // The server has nothing pending, and still answers.
  outcome disconnect;
  client.async_disconnect(disconnect.handler());
  io.restart();
  io.run();
  BOOST_TEST(disconnect.calls == 1);
  BOOST_TEST(is(disconnect.code, {}));
  run_until(io, [&] { return !server.is_connected(); });
}

BOOST_FIXTURE_TEST_CASE(objects_made_before_run_do_not_stop_the_context, with_context) {
  const acceptor listener(io, site::here().local);
  const connection unused(io);
  BOOST_TEST(!io.stopped());
  bool ran = false;
  asio::post(io, [&ran] { ran = true; });
  io.run();
  BOOST_TEST(ran);
}

BOOST_FIXTURE_TEST_CASE(a_pending_operation_keeps_both_executors_alive, linked) {
  asio::io_context elsewhere;
  outcome receive;
  server.async_receive(asio::bind_executor(elsewhere, receive.handler()));
  io.restart();
  io.poll();
  elsewhere.poll();
  BOOST_TEST(!io.stopped());
  BOOST_TEST(!elsewhere.stopped());
  client.post_send(asio::buffer("now"));
  io.run();
  elsewhere.run();
  BOOST_TEST(receive.calls == 1);
}

BOOST_FIXTURE_TEST_CASE(posted_work_that_waits_for_room_keeps_run_alive, with_context) {
  link_options options{.receives = 50};
  options.client.queues.send_depth = 2;
  link ends(io, options);
  for (int i = 0; i < 50; ++i) {
    ends.client.post_send(asio::buffer("queued"));
  }
  io.restart();
  io.run();
  BOOST_TEST(ends.client.counters().send_posts >= 25U);
  run_until(io, [&] { return ends.server.counters().receives == 50; });
}

BOOST_FIXTURE_TEST_CASE(closing_or_destroying_aborts_each_operation_once, with_context) {
  for (const bool destroy : {false, true}) {
    link_options options;
    options.client.queues.send_depth = 1;
    std::optional<link> ends(std::in_place, io, options);
    std::optional<acceptor> listener(std::in_place, io, site::here().local);
    std::optional<connection> connecting(io);
    std::array<outcome, 7> results;
    const memory_region memory = ends->client.domain().allocate(1000);
    ends->client.post_send(memory);
    ends->client.async_send(memory, results[0].handler());
    ends->client.async_flush(results[1].handler());
    ends->client.async_receive(results[2].handler());
    ends->client.async_wait_disconnect(results[3].handler());
    ends->client.async_disconnect(results[4].handler());
    listener->async_next_request(results[5].handler());
    connecting->async_connect(listener->local_endpoint(), results[6].handler());
    if (destroy) {
      ends->client = connection(io);
      listener.reset();
      connecting.reset();
    } else {
      ends->client.close();
      ends->client.close();
      listener->close();
      connecting->close();
    }
    io.restart();
    io.run();
    for (const outcome& result : results) {
      BOOST_TEST(result.calls == 1);
      BOOST_TEST(is(result.code, asio::error::operation_aborted));
    }
  }
}

BOOST_FIXTURE_TEST_CASE(an_object_can_be_destroyed_in_its_own_handler, linked) {
  auto owned = std::make_unique<connection>(std::move(server));
  outcome second;
  owned->async_receive([&owned](error_code, const received&) { owned.reset(); });
  owned->async_receive(second.handler());
  client.post_send(asio::buffer("last"));
  io.restart();
  io.run();
  BOOST_TEST(!owned);
  BOOST_TEST(is(second.code, asio::error::operation_aborted));
}

BOOST_FIXTURE_TEST_CASE(destroying_the_context_destroys_handlers_uninvoked, clean_slate) {
  const auto witness = std::make_shared<int>(0);
  {
    asio::io_context io;
    link ends(io);
    const auto owner = std::make_shared<connection>(std::move(ends.server));
    owner->async_receive(
        timeout(1h, [owner, witness](error_code, const received&) { ++*witness; }));
    const auto listener = std::make_shared<acceptor>(io, site::here().local);
    listener->async_next_request(
        [listener, witness](error_code, connection_request) { ++*witness; });
    spawn(io, [](connection mine, std::shared_ptr<int> calls) -> task {
      co_await mine.async_receive();
      ++*calls;
    }(std::move(ends.client), witness));
    io.restart();
    io.poll();
    const auto connecting = std::make_shared<connection>(io);
    connecting->async_connect(listener->local_endpoint(),
                              [connecting, witness](error_code) { ++*witness; });
  }
  BOOST_TEST(witness.use_count() == 1);
  BOOST_TEST(*witness == 0);
}

BOOST_FIXTURE_TEST_CASE(a_move_takes_pending_operations_and_leaves_a_fresh_object, linked) {
  outcome receive;
  server.async_receive(receive.handler());
  connection taken = std::move(server);
  client.post_send(asio::buffer("moved"));
  run_until(io, [&] { return receive.calls == 1; });
  BOOST_TEST(is(receive.code, {}));
  BOOST_TEST(taken.is_connected());

  // NOLINTBEGIN(bugprone-use-after-move): that is the point.
  BOOST_TEST(!server.is_connected());
  BOOST_TEST((server.get_executor() == taken.get_executor()));
  connection other(io);
  run(io, join(server, other));
  BOOST_TEST(server.is_connected());
  // NOLINTEND(bugprone-use-after-move)
}

BOOST_FIXTURE_TEST_CASE(objects_are_built_from_a_context_an_executor_or_a_strand, with_context) {
  const asio::any_io_executor plain = io.get_executor();
  const asio::any_io_executor strand = asio::make_strand(io);
  BOOST_TEST((connection(io).get_executor() == plain));
  BOOST_TEST((acceptor(io.get_executor()).get_executor() == plain));
  BOOST_TEST((resolver(strand).get_executor() == strand));
  BOOST_TEST((cm_id(strand).get_executor() == strand));

  const auto typed = asio::make_strand(plain);
  connection client(typed);
  connection server(typed);
  run(io, join(client, server));
  bool ran_on_strand = false;
  client.async_flush([&](error_code) { ran_on_strand = typed.running_in_this_thread(); });
  io.restart();
  io.run();
  BOOST_TEST(ran_on_strand);
}

BOOST_FIXTURE_TEST_CASE(run_resumes_after_a_handler_throws, linked) {
  int calls = 0;
  for (int i = 0; i < 6; ++i) {
    client.post_send(asio::buffer("boom"));
    server.async_receive([&calls](error_code, const received&) {
      ++calls;
      throw std::runtime_error("from a handler");
    });
  }
  io.restart();
  for (int thrown = 1; thrown <= 6; ++thrown) {
    BOOST_CHECK_THROW(io.run(), std::runtime_error);
    BOOST_TEST(calls == thrown);
  }
  io.run();
  BOOST_TEST(io.stopped());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
