#include "channel/ends.hpp"

namespace rdmasio::test {
namespace {

using namespace asio::experimental::awaitable_operators;

task connect_to(channel& client, endpoint server) { co_await client.async_connect(server); }

task accept_from(acceptor& listener, channel& server, channel_options options) {
  connection_request request = co_await listener.async_next_request();
  server = channel(std::move(request), options);
  co_await server.async_accept();
}

task play(channel& self, cue& other, const channel_part& part) {
  co_await part(self, other);
  co_await other.meet();
  BOOST_TEST(is(co_await code_of(self.async_close()), {}));
}

}  // namespace

task join(channel& client, channel& server, channel_options options) {
  acceptor listener(server.get_executor(), site::here().local);
  co_await (connect_to(client, listener.local_endpoint()) &&
            accept_from(listener, server, options));
}

channel_ends::channel_ends(asio::io_context& io, const channel_options& for_client,
                           const channel_options& for_server)
    : client(io, for_client), server(io) {
  bool is_joined = false;
  asio::co_spawn(io, join(client, server, for_server), [&](const std::exception_ptr& failure) {
    if (failure) {
      std::rethrow_exception(failure);
    }
    is_joined = true;
  });
  run_until(io, [&] { return is_joined; });
}

void channel_duet(asio::io_context& io, const channel_part& server, const channel_part& client,
                  const channel_options& options) {
  duet(
      io,
      [&](acceptor& listener, cue& other) -> task {
        channel self(io);
        co_await accept_from(listener, self, options);
        co_await play(self, other, server);
      },
      [&](endpoint where, cue& other) -> task {
        channel self(io, options);
        co_await self.async_connect(where);
        co_await play(self, other, client);
      });
}

std::string next_text(asio::io_context& io, channel& from) {
  std::optional<std::string> text;
  from.async_receive(
      [&](error_code code, message next) { text = code ? code.message() : text_of(next.data()); });
  run_until(io, [&] { return text.has_value(); });
  return text.value_or("");
}

void round_trip(asio::io_context& io, channel& one, channel& other) {
  one.async_send(asio::buffer("there", 5), asio::detached);
  BOOST_TEST(next_text(io, other) == "there");
  other.async_send(asio::buffer("back", 4), asio::detached);
  BOOST_TEST(next_text(io, one) == "back");
}

remote_buffer hand_over(asio::io_context& io, channel_ends& ends, const memory_window& window) {
  const auto encoded = window.remote().encode();
  ends.server.async_send(asio::buffer(encoded), asio::detached);
  return remote_buffer::decode(asio::buffer(next_text(io, ends.client)));
}

void settle(asio::io_context& io, channel_ends& bystanders) {
  round_trip(io, bystanders.client, bystanders.server);
  round_trip(io, bystanders.client, bystanders.server);
}

error_code result_of(asio::io_context& io, std::span<const outcome> pending) {
  error_code first;
  for (const outcome& each : pending) {
    run_until(io, [&] { return each.calls != 0; });
    BOOST_TEST(each.calls == 1);
    first = first ? first : each.code;
  }
  return first;
}

raw_peer::raw_peer(asio::io_context& io, channel& server, const channel_options& options)
    : io_(io), link_(io) {
  const detail::channel_hello own{
      .frames = 64, .max_message_size = 1 << 30, .eager_limit = 1024, .budget = 65536};
  acceptor listener(io, site::here().local);
  BOOST_REQUIRE(is(wait_for(io, link_.async_resolve(listener.local_endpoint())), {}));
  post_receives(link_, own.frames);
  spawn(io, accept_from(listener, server, options));
  const auto hello = own.encode();
  BOOST_REQUIRE(
      is(wait_for(io, link_.async_connect(listener.local_endpoint(), asio::buffer(hello))), {}));
  protocol_ = std::make_unique<detail::channel_protocol>(
      own, detail::channel_hello::decode(link_.private_data()));
  // Soft-iWARP may leave the first frame unread until another follows.
  do {
    protocol_->control().request_ping();
    if (const auto ping = protocol_->next_control_message(false)) {
      send(*ping);
    }
    const auto patience = std::chrono::steady_clock::now() + 1s;
    run_until(io,
              [&] { return server.is_connected() || std::chrono::steady_clock::now() > patience; });
  } while (!server.is_connected());
  await(detail::frame_kind::pong);
}

void raw_peer::send(asio::const_buffer bytes) {
  const memory_region memory = link_.domain().allocate(bytes.size() + 1);
  link_.post_send(put(memory, text_of(bytes)));
}

raw_peer::frame raw_peer::await(detail::frame_kind kind) {
  for (;;) {
    std::optional<frame> next;
    link_.async_receive([&](error_code code, const received& arrived) {
      BOOST_REQUIRE(is(code, {}));
      take_frame(*protocol_, {arrived.slice().data(), arrived.size()});
      next.emplace().body = text_of(arrived.data() + sizeof(detail::frame_header));
      std::memcpy(&next->header, arrived.slice().data(), sizeof next->header);
      link_.post_receive(arrived.slice());
    });
    run_until(io_, [&] { return next.has_value(); });
    if (next && next->header.kind == kind) {
      return *next;
    }
  }
}

error_code raw_peer::read(const remote_buffer& source) {
  return wait_for(io_, link_.async_read(link_.domain().allocate(source.size), source));
}

void raw_peer::offer(std::uint32_t size, const remote_buffer& where) {
  protocol_->offers().open(size);
  send(protocol_->offer({remote_buffer{where.address, size, where.key}}));
}

void raw_peer::ping() {
  protocol_->control().request_ping();
  send(protocol_->next_control_message(false).value_or(detail::control_frame()));
  await(detail::frame_kind::pong);
}

}  // namespace rdmasio::test
