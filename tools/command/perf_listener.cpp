#include "perf_listener.hpp"

#include "addresses.hpp"
#include "background_notes.hpp"
#include "client_count.hpp"
#include "perf_layers.hpp"

namespace rdmasio::command {
namespace {

/// A client that says nothing must not keep the others out for good.
constexpr std::chrono::seconds longest_silence{60};

task read_plan(control_line& client, std::optional<perf_plan>& plan) {
  const std::optional<std::string> line = co_await client.receive();
  plan = line ? std::optional(perf_plan::parse(*line)) : std::nullopt;
}

/// A `connection` would not notice a client that loses power.
task fail_when_gone(stream& control) {
  const auto [failure] = co_await control.async_wait_disconnect(with_code);
  throw diagnosed_error({failure ? failure : asio::error::connection_reset, "serve the test", "",
                         "the client has left"});
}

task serve_tests(control_line& client) {
  const auto executor = co_await asio::this_coro::executor;
  co_await client.socket().rdma()->async_accept(use_awaitable);
  for (;;) {
    std::optional<perf_plan> plan;
    co_await within(longest_silence, "wait for a test", read_plan(client, plan));
    if (!plan) co_return;
    configure(executor, {.waiting = plan->waiting()});
    co_await either(serve_test(*plan, client), fail_when_gone(*client.socket().rdma()));
  }
}

task serve(connection_request request, std::string name, client_count::place held) {
  control_line client(any_stream{stream(std::move(request))});
  std::string complaint;
  try {
    co_await serve_tests(client);
  } catch (const std::exception& failure) {
    complaint = failure.what();
  }
  held.reset();  // Before the client hears of the end, and perhaps starts again.
  note("{}: {}", name, complaint.empty() ? "finished" : complaint);
  if (!complaint.empty() && client.socket().is_connected()) {
    co_await client.send("error " + complaint);
  }
}

task accept_clients(std::string address, client_count& places) {
  const auto executor = co_await asio::this_coro::executor;
  stream::acceptor listener(executor);
  co_await listen(listener, address);
  for (;;) {
    auto [failure, request] = co_await listener.async_next_request(with_code);
    check(failure, listener, "wait for a client");
    if (places.is_full(1)) {
      turn_away(request, "busy with another client");
      continue;
    }
    const std::string name = request.remote_endpoint().to_string();
    note("serving {}", name);
    spawn(executor, serve(std::move(request), name, places.take()), name);
  }
}

}  // namespace

void serve_perf_clients(const std::string& address) {
  client_count places;
  const background_notes notes;
  run(accept_clients(address, places)).throw_failure();
}

}  // namespace rdmasio::command
