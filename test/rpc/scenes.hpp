// What the tests of calls share.
#pragma once

#include <deque>

#include "service/scenes.hpp"

namespace rdmasio::test {

inline constexpr std::size_t kib = 1024;
inline constexpr rpc::client_options patient{.unreachable_timeout = 1h, .connect_timeout = 1h};

inline bool is_over_tcp() { return site::here().local.address().is_loopback(); }

/// The transport under test, with a port yet to be picked.
inline std::string here() { return is_over_tcp() ? tcp_here : rdma_here(); }

inline task echo_request(rpc::call& call) { co_await call.async_reply(call.request()); }

/// How one call has ended.
struct answer {
  auto handler() {
    return [this](error_code result, message reply) {
      code = result;
      text = text_of(reply.data());
      ++calls;
    };
  }

  auto sized_handler() {
    return [this](error_code result, std::size_t reply) {
      code = result;
      size = reply;
      ++calls;
    };
  }

  const answer& await(asio::io_context& io) const {
    run_until(io, [this] { return calls != 0; });
    return *this;
  }

  error_code code;
  std::string text;
  std::size_t size = 0;
  int calls = 0;
};

inline answer ask(asio::io_context& io, rpc::client& client, std::string_view method,
                  std::string_view request = {}) {
  answer result;
  client.async_call(method, asio::buffer(request), result.handler());
  return result.await(io);
}

/// What a `co_await` of the operation throws.
template <class Operation>
diagnostics thrown_by(asio::io_context& io, Operation operation) {
  return failure_of([&] {
    result_of(io, [](Operation held) -> task { co_await std::move(held); }(std::move(operation)));
  });
}

/// The methods `echo`, and `hold`, whose handlers wait until they are released or cancelled.
class holding_service {
 public:
  holding_service() {
    methods.on("echo", echo_request).on("hold", [this](rpc::call& call) { return hold(call); });
  }

  /// Lets the handler that was the `nth` to start echo its request.
  void release(std::size_t nth) { gates_.at(nth).expires_at({}); }

  rpc::service methods;
  std::vector<std::string> started;  ///< The start of each request.
  std::size_t cancelled = 0;

 private:
  task hold(rpc::call& call) {
    started.push_back(text_of(asio::buffer(call.request(), 16)));
    asio::steady_timer& gate = gates_.emplace_back(call.get_executor(), 1h);
    co_await gate.async_wait(checked);
    if (gate.expiry() != asio::steady_timer::time_point()) {
      ++cancelled;
      co_return;
    }
    co_await call.async_reply(call.request());
  }

  std::deque<asio::steady_timer> gates_;
};

/// A server of a `holding_service`, whose failures are kept, and a client of it.
struct rpc_scene : with_context, holding_service {
  rpc_scene() = default;
  rpc_scene(const rpc_scene&) = delete;
  rpc_scene& operator=(const rpc_scene&) = delete;

  ~rpc_scene() { end_handlers(); }

  /// Call it before anything is destroyed that a handler may still use.
  void end_handlers() {
    client.reset();
    if (host) {
      host->stop({});
      BOOST_TEST(is(wait_for(io, host->async_wait()), {}));
    }
  }

  void start(rpc::server_options options = {}, const rpc::client_options& of_client = patient,
             const std::string& where = here()) {
    options.on_failure = [this](const diagnostics& each) { failures.push_back(each); };
    host = std::make_unique<rpc::server>(io, where, methods, options);
    client = std::make_unique<rpc::client>(io, host->local_addresses(), of_client);
  }

  answer ask(std::string_view method, std::string_view request = {}) {
    return test::ask(io, *client, method, request);
  }

  /// The first connection still works.
  void expect_undisturbed() {
    BOOST_TEST(ask("echo", "still").text == "still");
    BOOST_TEST(host->counters().admitted == 1U);
    BOOST_TEST(failures.empty(), (failures.empty() ? "" : failures.front().message()));
  }

  std::vector<diagnostics> failures;
  std::unique_ptr<rpc::server> host;
  std::unique_ptr<rpc::client> client;
};

}  // namespace rdmasio::test
