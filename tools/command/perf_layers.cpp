#include "perf_layers.hpp"

#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>
#include <vector>

#include "output.hpp"

namespace rdmasio::command {
namespace {

constexpr std::chrono::seconds longest_wait_for_client{60};

// ---- connection

/// A `connection` has no flow control, and on iWARP a message that finds no buffer is fatal. So the
/// server posts twice this many receives, and sends an acknowledgement each time that this many
/// have arrived.
std::size_t messages_per_receipt(std::size_t size) {
  return std::clamp<std::size_t>((std::size_t{1} << 20U) / size, 1, 64);
}

task send_with_receipts(connection& server, memory_slice message, perf_meter& meter) {
  const std::size_t step = messages_per_receipt(message.size());
  const memory_slice receipt = server.domain().allocate(1);
  std::size_t due = 0;
  for (std::size_t left = step; meter.next_message();) {
    if (--left == 0) {
      server.post_receive(receipt);
      left = step;
      ++due;
    }
    server.post_send(message);
    if (due == 2) {
      co_await server.async_receive();
      --due;
    }
  }
  if (due != 0) co_await server.async_receive();
}

task drive(connection& server, const perf_plan& plan, perf_meter& meter) {
  const memory_slice message = server.domain().allocate(plan.size);
  if (plan.echoes()) {
    const memory_slice reply = server.domain().allocate(plan.size);
    while (meter.next_round_trip()) {
      server.post_receive(reply);
      server.post_send(message);
      co_await server.async_receive();
    }
  } else {
    co_await send_with_receipts(server, message, meter);
  }
  co_await server.async_disconnect();
}

task serve(connection& client, const perf_plan& plan, std::uint64_t& bytes) {
  const memory_slice sink = client.domain().allocate(plan.size);  // Nobody looks at the bytes.
  const memory_slice answer = client.domain().allocate(plan.echoes() ? plan.size : 1);
  const std::size_t step = plan.echoes() ? 1 : messages_per_receipt(plan.size);
  for (std::size_t i = 0; i < 2 * step; ++i) client.post_receive(sink);
  co_await client.async_accept();
  for (std::size_t left = step;;) {
    std::optional<received> message = client.try_receive();
    if (!message) message = co_await client.async_receive();
    bytes += message->size();
    client.post_receive(sink);
    if (--left == 0) {
      client.post_send(answer);
      left = step;
    }
  }
}

// ---- channel

task drive(channel& server, const perf_plan& plan, perf_meter& meter) {
  const memory_slice message = server.domain().allocate(plan.size);
  if (plan.echoes()) {
    while (meter.next_round_trip()) {
      co_await server.async_send(message);
      co_await server.async_receive(message);
    }
  } else {
    while (meter.next_message()) co_await server.async_send(message);
  }
  co_await server.async_close();
}

task serve(channel& client, const perf_plan& plan, std::uint64_t& bytes) {
  co_await client.async_accept();
  const memory_slice message = client.domain().allocate(plan.size);
  for (const bool echoes = plan.echoes();;) {
    bytes += co_await client.async_receive(message);
    if (echoes) co_await client.async_send(message);
  }
}

// ---- stream

task drive(stream& server, const perf_plan& plan, perf_meter& meter) {
  std::vector<std::byte> message(plan.size);
  if (plan.echoes()) {
    while (meter.next_round_trip()) {
      co_await asio::async_write(server, asio::buffer(message), asio::deferred);
      co_await asio::async_read(server, asio::buffer(message), asio::deferred);
    }
  } else {
    while (meter.next_message()) {
      co_await asio::async_write(server, asio::buffer(message), asio::deferred);
    }
  }
  co_await server.async_close();
}

task serve(stream& client, const perf_plan& plan, std::uint64_t& bytes) {
  std::vector<std::byte> room(plan.echoes() ? plan.size : std::size_t{64} * 1024);
  co_await client.async_accept();
  if (!plan.echoes()) {
    for (;;) bytes += co_await client.async_read_some(asio::buffer(room));
  }
  for (;;) {
    bytes += co_await asio::async_read(client, asio::buffer(room), asio::deferred);
    co_await asio::async_write(client, asio::buffer(room), asio::deferred);
  }
}

// ---- any of them

template <class Layer>
task drive_on(const perf_plan& plan, endpoint where, perf_meter& meter) {
  Layer server(co_await asio::this_coro::executor);
  const auto [failure] = co_await server.async_connect(where, with_code);
  check(failure, server, "connect to " + where.to_string());
  co_await drive(server, plan, meter);
}

template <class Layer>
task serve_on(const perf_plan& plan, control_line& control) {
  endpoint where = control.socket().local_endpoint();
  where.port(0);
  typename Layer::acceptor listener(co_await asio::this_coro::executor, where);
  co_await control.send(fmt::format("port {}", listener.local_endpoint().port()));
  auto [failure, request] =
      co_await listener.async_next_request(timeout(longest_wait_for_client, with_code));
  check(failure, listener, "wait for the test's connection");

  Layer client(std::move(request));
  std::uint64_t bytes = 0;
  try {
    co_await serve(client, plan, bytes);
  } catch (const diagnosed_error& end) {
    if (end.code() != asio::error::eof) throw;
  }
  co_await control.send(fmt::format("bytes {}", bytes));
}

}  // namespace

task drive_test(const perf_plan& plan, endpoint server, perf_meter& meter) {
  if (plan.layer == "connection") return drive_on<connection>(plan, server, meter);
  if (plan.layer == "channel") return drive_on<channel>(plan, server, meter);
  return drive_on<stream>(plan, server, meter);
}

task serve_test(const perf_plan& plan, control_line& client) {
  if (plan.layer == "connection") return serve_on<connection>(plan, client);
  if (plan.layer == "channel") return serve_on<channel>(plan, client);
  return serve_on<stream>(plan, client);
}

}  // namespace rdmasio::command
