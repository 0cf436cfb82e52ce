#include <rdma/rdma_cma.h>

#include <set>

#include "service/scenes.hpp"
#include "support/backend.hpp"

namespace rdmasio::test {
namespace {

struct both_ways : with_context {
  [[nodiscard]] std::string address(scheme over) const {
    return listener.local_addresses()[over == scheme::rdma ? 0 : 1].to_string();
  }

  any_stream::acceptor listener{io, rdma_here() + "," + tcp_here};
};

constexpr std::array schemes{scheme::rdma, scheme::tcp};

task converse(stream_pair& ends) {
  using namespace asio::experimental::awaitable_operators;
  const std::string large = pattern(300'000);
  BOOST_TEST((co_await (say(ends.client, large) && hear(ends.server, large.size())) == large));
  ends.client.shutdown(any_stream::shutdown_send);
  BOOST_TEST(is(co_await ending_of(ends.server), asio::error::eof));
  co_await say(ends.server, "last words");
  ends.server.close();
  BOOST_TEST(co_await hear(ends.client, 10) == "last words");
  BOOST_TEST(is(co_await ending_of(ends.client), asio::error::eof));
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(any_streams, both_ways)

BOOST_AUTO_TEST_CASE(either_transport_carries_a_conversation) {
  BOOST_TEST(listener.passed_over().empty());
  for (const scheme over : schemes) {
    stream_pair ends = connect_to(io, listener, address(over));
    BOOST_TEST((ends.client.scheme() == over && ends.server.scheme() == over));
    BOOST_TEST(ends.client.remote_endpoint() == ends.server.local_endpoint());
    BOOST_TEST(&ends.client.lowest_layer() == &ends.client);
    BOOST_TEST(
        is(wait_for(io, ends.client.async_connect(address(over))), asio::error::already_connected));
    run(io, converse(ends));
  }
}

BOOST_AUTO_TEST_CASE(reads_can_be_cancelled_and_an_abort_is_a_reset) {
  for (const scheme over : schemes) {
    stream_pair ends = connect_to(io, listener, address(over));
    std::array<char, 4> data{};
    const auto read = ends.server.async_read_some(asio::buffer(data), timeout(1ms));
    BOOST_TEST(is(wait_for(io, read), asio::error::timed_out));
    outcome cancelled;
    ends.server.async_read_some(asio::buffer(data), cancelled.handler());
    any_stream moved(std::move(ends.server));
    moved.cancel();
    run_until(io, [&] { return cancelled.calls == 1; });
    BOOST_TEST(is(cancelled.code, asio::error::operation_aborted));

    run(io, say(ends.client, "data"));
    run_until(io, [&] { return moved.available() == 4; });
    BOOST_TEST(is(wait_for(io, moved.async_read_some(asio::buffer(data))), {}));
    ends.client.abort();
    BOOST_TEST(
        is(wait_for(io, moved.async_read_some(asio::buffer(data))), asio::error::connection_reset));
    BOOST_TEST(!moved.is_connected());
    BOOST_TEST(is(wait_for(io, ends.client.async_write_some(asio::buffer(data))),
                  asio::error::bad_descriptor));
    BOOST_TEST(is(failure_of([&] { std::ignore = ends.client.remote_endpoint(); }).code,
                  asio::error::bad_descriptor));
  }
}

// Only AddressSanitizer sees a failure for certain.
BOOST_AUTO_TEST_CASE(a_cancellation_may_follow_the_end_of_the_socket) {
  const std::vector<std::function<void(any_stream&)>> endings{
      [](any_stream& socket) { socket.close(); }, [](any_stream& socket) { socket.abort(); },
      [&](any_stream& socket) { socket = any_stream(io); },
      [](any_stream& socket) { const any_stream last_owner(std::move(socket)); }};
  for (const scheme over : schemes) {
    for (const auto& end_it : endings) {
      stream_pair ends = connect_to(io, listener, address(over));
      std::array<char, 4> data{};
      asio::cancellation_signal signal;
      outcome read;
      ends.server.async_read_some(asio::buffer(data),
                                  asio::bind_cancellation_slot(signal.slot(), read.handler()));
      end_it(ends.server);
      signal.emit(asio::cancellation_type::terminal);
      run_until(io, [&] { return read.calls == 1; });
      BOOST_TEST(is(read.code, asio::error::operation_aborted));
    }
  }
}

BOOST_AUTO_TEST_CASE(the_first_address_that_works_is_taken) {
  const stream_pair first = connect_to(io, listener, listener.local_addresses().to_string());
  BOOST_TEST((first.client.scheme() == scheme::rdma));
  BOOST_TEST(first.client.passed_over().empty());

  const address_list dead = vacated(io, rdma_here() + "," + tcp_here);
  const stream_pair last = connect_to(io, listener, dead.to_string() + "," + address(scheme::tcp));
  BOOST_TEST((last.client.scheme() == scheme::tcp));
  const std::vector<diagnostics> causes = last.client.passed_over();
  BOOST_TEST_REQUIRE(causes.size() == 2U);
  BOOST_TEST(mentions(causes[0], dead[0].to_string()));
  BOOST_TEST(is(causes[1].code, asio::error::connection_refused));

  any_stream hopeless(io);
  BOOST_TEST(is(wait_for(io, hopeless.async_connect(dead)), asio::error::connection_refused));
  BOOST_TEST(mentions(hopeless.diagnostics(), causes[0].message()));
  BOOST_TEST(mentions(hopeless.diagnostics(), causes[1].message()));
}

BOOST_AUTO_TEST_CASE(an_address_that_does_not_answer_is_given_up) {
  stream::acceptor mute(io, site::here().local);
  const stream_pair ends =
      connect_to(io, listener, mute.local_endpoint().to_string() + "," + address(scheme::tcp),
                 {.connect_timeout = 1s});
  BOOST_TEST_REQUIRE(ends.client.passed_over().size() == 1U);
  BOOST_TEST(is(ends.client.passed_over()[0].code, asio::error::timed_out));
  BOOST_TEST(mentions(ends.client.passed_over()[0], "1000 ms"));
}

BOOST_AUTO_TEST_CASE(a_connect_can_be_ended_and_started_again) {
  stream::acceptor mute(io, site::here().local);
  any_stream client(io, {.connect_timeout = 1h});
  std::vector<connection_request> held;
  const std::vector<std::function<void(asio::cancellation_signal&)>> endings{
      [](auto& signal) { signal.emit(asio::cancellation_type::total); },
      [&](auto& /*signal*/) { client.cancel(); }, [&](auto& /*signal*/) { client.close(); }};
  for (const auto& end_it : endings) {
    asio::cancellation_signal signal;
    outcome result;
    client.async_connect(mute.local_endpoint(),
                         asio::bind_cancellation_slot(signal.slot(), result.handler()));
    run(io, [&]() -> task {
      held.push_back(co_await mute.async_next_request());
      io.stop();
    }());
    BOOST_TEST(is(wait_for(io, client.async_connect("a:1")), asio::error::already_started));
    end_it(signal);
    io.restart();
    io.run();  // Nothing is left to keep it running.
    BOOST_TEST(result.calls == 1);
    BOOST_TEST(is(result.code, asio::error::operation_aborted));
  }
  BOOST_TEST(is(wait_for(io, client.async_connect(address(scheme::tcp))), {}));
}

BOOST_AUTO_TEST_CASE(a_server_of_another_protocol_is_passed_over) {
  const server<channel> stranger(io, rdma_here(), [](channel& /*client*/) -> task { co_return; });
  const stream_pair ends =
      connect_to(io, listener, stranger.local_addresses().to_string() + "," + address(scheme::tcp));
  BOOST_TEST((ends.client.scheme() == scheme::tcp));
  BOOST_TEST_REQUIRE(ends.client.passed_over().size() == 1U);
  BOOST_TEST(is(ends.client.passed_over()[0].code, error::protocol_error));
}

BOOST_AUTO_TEST_CASE(an_applications_refusal_is_no_reason_to_fall_back) {
  int asked = 0;
  any_stream::acceptor strict(io, rdma_here() + "," + tcp_here,
                              {.admit = [&](const endpoint& /*client*/) { return ++asked < 0; }});
  outcome accepted;
  strict.async_accept(accepted.handler());
  any_stream client(io);
  BOOST_TEST(is(wait_for(io, client.async_connect(strict.local_addresses())), error::rejected));
  BOOST_TEST((client.rejection().refused_by() == refuser::application));
  BOOST_TEST(asked == 1);

  // TCP has no refusal, so the reset shows in the connect or in the first read.
  std::array<char, 1> byte{};
  error_code ending = wait_for(io, client.async_connect(strict.local_addresses()[1].to_string()));
  ending = ending ? ending : wait_for(io, client.async_read_some(asio::buffer(byte)));
  BOOST_TEST(is(ending, asio::error::connection_reset));
  BOOST_TEST(accepted.calls == 0);
  strict.close();
  run_until(io, [&] { return accepted.calls == 1; });
  BOOST_TEST(is(accepted.code, asio::error::operation_aborted));
  BOOST_TEST(is(wait_for(io, strict.async_accept()), asio::error::bad_descriptor));
}

BOOST_AUTO_TEST_CASE(no_client_is_lost_among_many_and_among_cancelled_accepts) {
  constexpr std::size_t count = 12;
  const auto client = [&](std::size_t number) -> task {
    any_stream socket(io, {.connect_timeout = 1h});
    co_await socket.async_connect(address(schemes.at(number % 2)));
    co_await say(socket, std::string(1, static_cast<char>('a' + number)));
  };
  for (std::size_t i = 0; i < count; ++i) {
    spawn(io, client(i));
  }
  std::set<std::string> heard;
  run(io, [&]() -> task {
    for (int i = 0; heard.size() < count; ++i) {
      auto [ec, socket] = co_await listener.async_accept(timeout(i % 20 * 10us, checked));
      if (!ec) {
        heard.insert(co_await hear(socket, 1));
      }
    }
  }());
  BOOST_TEST(heard.size() == count);
}

BOOST_AUTO_TEST_CASE(a_client_can_be_accepted_onto_another_context) {
  for (const scheme over : schemes) {
    asio::io_context other;
    any_stream client(io);
    any_stream server;
    outcome connected;
    client.async_connect(address(over), connected.handler());
    listener.async_accept(other, [&](error_code, any_stream made) { server = std::move(made); });
    const auto keeps_running = asio::make_work_guard(other);
    run_until(io, [&] { return other.poll(), connected.calls == 1 && server.is_open(); });
    BOOST_TEST((server.get_executor() == any_stream::executor_type(other.get_executor())));
    run(io, say(client, "x"));
    std::array<char, 1> byte{};
    BOOST_TEST(is(wait_for(other, server.async_read_some(asio::buffer(byte))), {}));
    server.abort();
    client.abort();
  }
}

BOOST_AUTO_TEST_CASE(the_acceptor_fails_only_if_no_address_works) {
  const std::string useless = address_list(site::here().without_rdma).to_string();
  const any_stream::acceptor partly(io, useless + "," + tcp_here);
  BOOST_TEST(partly.local_addresses().size() == 1U);
  BOOST_TEST_REQUIRE(partly.passed_over().size() == 1U);
  BOOST_TEST(is(partly.passed_over()[0].code, error::no_device_for_address));

  const diagnostics none =
      failure_of([&] { any_stream::acceptor(io, address(scheme::tcp) + "," + useless); });
  BOOST_TEST(is(none.code, asio::error::address_in_use));
  BOOST_TEST(mentions(none, "no RDMA device serves"));
  BOOST_TEST(
      is(failure_of([&] { any_stream(io, {.connect_timeout = 0s}); }).code, error::invalid_option));
}

BOOST_AUTO_TEST_CASE(a_port_that_iwarp_and_tcp_both_want_goes_to_tcp,
                     *boost::unit_test::precondition([](auto) {
                       return !backend::is_simulated();
                     })) {
  const stream_pair ends = connect_to(io, listener, address(scheme::rdma));
  const std::string where = vacated(io, "tcp://" + site::here().local.to_string())[0].where;
  const any_stream::acceptor shared(io, "rdma://" + where + ",tcp://" + where);
  if (ends.client.rdma()->native_handle()->verbs->device->transport_type == IBV_TRANSPORT_IWARP) {
    BOOST_TEST(shared.local_addresses().to_string() == "tcp://" + where);
    BOOST_TEST(mentions(shared.passed_over().at(0), "share their ports with TCP"));
  } else {
    BOOST_TEST(shared.local_addresses().size() == 2U);
  }
}

BOOST_AUTO_TEST_CASE(destroying_the_context_destroys_pending_handlers) {
  const auto witness = std::make_shared<int>();
  {
    asio::io_context doomed;
    auto own = std::make_shared<any_stream::acceptor>(doomed, rdma_here() + "," + tcp_here);
    auto client = std::make_shared<any_stream>(doomed);
    own->async_accept([own, witness](auto&&...) { BOOST_ERROR("it ran"); });
    client->async_connect(address(scheme::rdma),
                          [client, witness](auto&&...) { BOOST_ERROR("it ran"); });
    doomed.poll();
  }
  listener.close();
  BOOST_TEST(witness.use_count() == 1);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
