// Destroying and cancelling at awkward moments.

#include "faults/traffic.hpp"

namespace rdmasio::test {
namespace {

/// Connects, sends, receives and closes, and destroys the socket after `steps` handlers of the
/// context. Returns whether it had got to the end by then.
bool live_until(asio::io_context& io, kind type, const endpoint& server, std::size_t steps) {
  const any_socket client(io, type, {.timeouts = {.close = 1h}});
  outcome ended;
  const auto step = [&ended](const std::function<void()>& next) {
    return [&ended, next](error_code ec, auto&&...) { ec ? ended.handler()(ec) : next(); };
  };
  const auto end = [&] { client->close(ended.handler()); };
  const auto hear = [&] { client->take(step(end)); };
  client->connect(server, step([&] { client->give("?", step(hear)); }));
  io.restart();
  for (std::size_t done = 0; done < steps && ended.calls == 0; ++done) {
    io.run_one();
  }
  const bool was_over = ended.calls != 0;
  client->destroy();
  BOOST_TEST(serves(io, type, server));
  BOOST_TEST(ended.calls == 1);
  return was_over;
}

std::vector<std::shared_ptr<conversation>> eight_in_mid_traffic(asio::io_context& io, kind type,
                                                                const endpoint& server) {
  std::vector<std::shared_ptr<conversation>> talks;
  std::vector<any_socket> clients;
  std::generate_n(std::back_inserter(clients), 8, [&] { return connected(io, type, server); });
  std::ranges::transform(clients, std::back_inserter(talks),
                         [](const any_socket& each) { return conversation::start(each); });
  BOOST_TEST(is(talks.back()->advance(io), {}));
  return talks;
}

BOOST_AUTO_TEST_SUITE(teardown)

BOOST_DATA_TEST_CASE_F(with_context, a_socket_is_destroyed_in_its_own_handlers, kinds, type) {
  const echo_server server(io, type);
  const auto refusing = any_acceptor::make(io, type);
  refusing->async_next_request([](error_code, connection_request request) { request.reject(); });
  ticker timer(io);
  const auto destroying = [](const any_socket& socket, const any_socket::handler& done) {
    return [socket, done](error_code ec) {
      socket->destroy();
      done(ec);
    };
  };
  for (const auto& [where, expected] : std::vector<std::pair<endpoint, error_code>>{
           {server.where(), {}},
           {refusing->where(), error::rejected},
           {with_port(site::here().without_rdma, 7471), error::no_device_for_address}}) {
    const any_socket client(io, type);
    const endpoint& target = where;
    BOOST_TEST(is(await(io, [&](auto done) { client->connect(target, destroying(client, done)); }),
                  expected));
  }
  const any_link ends(io, io, type);
  ends.client->close([](error_code) {});
  BOOST_TEST(
      is(await(io, [&](auto done) { ends.server->wait_disconnect(destroying(ends.server, done)); }),
         {}));
  BOOST_TEST(timer.keeps_ticking());
}

BOOST_DATA_TEST_CASE_F(with_context, sockets_are_destroyed_in_mid_traffic, kinds, type) {
  std::vector<std::shared_ptr<conversation>> talks;
  {
    const echo_server server(io, type);
    talks = eight_in_mid_traffic(io, type, server.where());
  }
  std::ranges::for_each(talks, [](const auto& each) { each->socket->destroy(); });
  io.restart();
  io.run();
  const error_code closed =
      type == kind::connection ? asio::error::not_connected : asio::error::bad_descriptor;
  for (const auto& each : talks) {
    BOOST_TEST((each->ending == asio::error::operation_aborted || each->ending == closed),
               each->ending.message());
  }
}

BOOST_DATA_TEST_CASE_F(clean_slate, an_exception_takes_the_context_down_in_mid_traffic, kinds,
                       type) {
  std::weak_ptr<conversation> witness;
  const auto program = [&] {
    asio::io_context io;
    const echo_server server(io, type);
    const auto talks = eight_in_mid_traffic(io, type, server.where());
    witness = talks.front();
    talks.front()->socket->give("", [](error_code) { throw std::domain_error("from a handler"); });
    io.restart();
    io.run();
  };
  BOOST_CHECK_THROW(program(), std::domain_error);
  BOOST_TEST(witness.expired());
}

BOOST_DATA_TEST_CASE_F(with_context, a_socket_is_destroyed_at_each_step_of_its_life, kinds, type) {
  const echo_server server(io, type);
  std::size_t steps = 0;
  while (!live_until(io, type, server.where(), steps)) {
    ++steps;
  }
  BOOST_TEST(steps > 3U);
}

BOOST_FIXTURE_TEST_CASE(a_channel_leaves_the_buffer_of_a_cancelled_receive_alone, with_context) {
  constexpr std::size_t size = 1 << 21;
  channel::acceptor listener(io, site::here().local);
  channel sender(io);
  channel receiver(io);
  listener.async_accept(receiver, asio::detached);
  BOOST_REQUIRE(is(wait_for(io, sender.async_connect(listener.local_endpoint())), {}));
  const std::string message(size, 'm');
  const std::string own(size, 'o');
  const memory_region destination = receiver.domain().allocate(size);
  outcome sent;
  outcome taken;
  receiver.async_receive(destination, [&](error_code ec, std::size_t) {
    put(destination, own);
    taken.handler()(ec);
  });
  sender.async_send(asio::buffer(message), sent.handler());
  run_until(io,
            [&] { return *static_cast<volatile const char*>(destination.buffer().data()) != 0; });
  receiver.cancel();
  run_until(io, [&] { return taken.calls != 0 && sent.calls != 0; });
  BOOST_TEST((text_of(destination.buffer()) == own));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
