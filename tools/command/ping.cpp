#include <algorithm>
#include <span>

#include "addresses.hpp"
#include "commands.hpp"
#include "mtu.hpp"
#include "ping_listener.hpp"
#include "ping_report.hpp"

namespace rdmasio::command {
namespace {

/// Four packets at the largest MTU of InfiniBand and RoCE.
constexpr std::size_t large_size = 16'384;

/// With its headers, this much fits the standard Ethernet MTU.
constexpr std::size_t small_packet_size = 1024;

/// The period is a prime, so that a packet in the wrong place changes the message.
void fill(const memory_slice& message, std::uint64_t serial) {
  constexpr std::uint64_t period = 251;
  const std::span bytes(reinterpret_cast<unsigned char*>(message.data()), message.size());
  std::ranges::generate(bytes, [&serial] { return static_cast<unsigned char>(++serial % period); });
}

std::optional<unsigned> path_mtu_of(const connection& server) {
  const route_info route = server.route();
  return route.paths.empty() ? std::nullopt : bytes_of_mtu(route.paths.front().mtu);
}

class pinger {
 public:
  pinger(const ping_settings& wanted, ping_report& report) : wanted_(wanted), report_(report) {}

  task ping(std::string address) {
    start_ = clock::now();
    const std::vector<endpoint> candidates = co_await look_up(address, wanted_.timeout);
    end_step("lookup");
    std::ignore = devices();  // Or the next step would pay for opening them.
    end_step("devices");
    const endpoint where = co_await find_route(candidates);

    connection_options options;
    options.timeouts.handshake = options.timeouts.disconnect = wanted_.timeout;
    connection server(co_await asio::this_coro::executor, options);
    co_await converse(server, where);
  }

 private:
  struct buffers {
    memory_region outbox;
    memory_region inbox;
  };

  void end_step(std::string_view name) {
    report_.step(name, clock::now() - start_);
    start_ = clock::now();
  }

  /// With an id of its own, since a `connection` takes these steps as one.
  asio::awaitable<endpoint> find_route(const std::vector<endpoint>& candidates) {
    cm_id probe(co_await asio::this_coro::executor);
    error_code failure;
    endpoint where;
    for (const endpoint& each : candidates) {
      where = each;
      start_ = clock::now();
      std::tie(failure) = co_await probe.async_resolve_address(where, limited());
      if (!failure) break;
    }
    check(failure, probe, "resolve " + where.to_string());
    end_step("address");
    std::tie(failure) = co_await probe.async_resolve_route(limited());
    check(failure, probe, "find a route to " + where.to_string());
    end_step("route");
    co_return where;
  }

  task converse(connection& server, endpoint where) {
    start_ = clock::now();
    co_await server.async_resolve(where, use_awaitable);
    end_step("queue_pair");
    report_.path(server);
    co_await connect(server, where);
    if (!wanted_.connects_only) co_await make_round_trips(server);
    start_ = clock::now();
    co_await server.async_disconnect(use_awaitable);
    end_step("disconnect");
  }

  task connect(connection& server, endpoint where) {
    const std::string data =
        wanted_.private_data.value_or(fmt::format("{}{}", ping_greeting, largest_size()));
    start_ = clock::now();
    const auto [failure] = co_await server.async_connect(where, asio::buffer(data), with_code);
    if (failure && server.rejection()) report_.refusal(server.rejection());
    check(failure, server, "connect to " + where.to_string());
    end_step("connect");
    if (!wanted_.connects_only && unpadded(server.private_data()) != ping_greeting) {
      throw diagnosed_error({error::protocol_error, "ping " + where.to_string(), "",
                             "it is not 'rdmasio ping --listen'; for other servers, use "
                             "--connect-only"});
    }
  }

  [[nodiscard]] std::size_t largest_size() const { return std::max(wanted_.size, large_size); }

  task make_round_trips(connection& server) {
    const buffers memory{.outbox = server.domain().allocate(largest_size()),
                         .inbox = server.domain().allocate(largest_size())};
    path_mtu_ = path_mtu_of(server);  // The route is gone once the connection has failed.
    for (std::uint64_t done = 0; wanted_.count == 0 || done < wanted_.count; ++done) {
      if (done != 0 && wanted_.interval.count() != 0) co_await pause_for(wanted_.interval);
      report_.request();
      report_.reply(co_await round_trip(server, memory, wanted_.size));
      if (done == 0 && wanted_.size < large_size) {
        report_.large_request(large_size);
        report_.large_reply(co_await round_trip(server, memory, large_size));
      }
    }
  }

  asio::awaitable<clock::duration> round_trip(connection& server, const buffers& memory,
                                              std::size_t size) {
    const memory_slice request = memory.outbox.slice(0, size);
    fill(request, ++serial_);
    server.post_receive(memory.inbox);
    start_ = clock::now();
    server.post_send(request);
    const auto [failure, reply] = co_await server.async_receive(limited());
    const clock::duration time = clock::now() - start_;
    if (failure && size > largest_passed_) fail_at_new_size(failure, server, size);
    check(failure, server, "wait for a reply");
    if (text_of(reply.data()) != text_of(request.buffer())) {
      throw std::runtime_error(fmt::format("a reply differs from its request of {} bytes", size));
    }
    largest_passed_ = std::max(largest_passed_, size);
    const auto [unfinished] = co_await server.async_flush(limited());  // Frees the outbox.
    check(unfinished, server, "finish a request");
    co_return time;
  }

  [[noreturn]] void fail_at_new_size(const error_code& failure, const connection& server,
                                     std::size_t size) const {
    diagnostics cause = server.diagnostics();
    if (cause.code != failure) cause = {failure};
    cause.step = fmt::format("wait for a reply of {} bytes", size);
    if (const std::string advice = mtu_advice(failure, path_mtu_); !advice.empty()) {
      cause.detail += (cause.detail.empty() ? "" : "; ") + advice;
    }
    throw diagnosed_error(cause);
  }

  [[nodiscard]] timeout_token<std::decay_t<decltype(with_code)>> limited() const {
    return timeout(wanted_.timeout, with_code);
  }

  const ping_settings& wanted_;
  ping_report& report_;
  clock::time_point start_;
  std::optional<unsigned> path_mtu_;
  std::uint64_t serial_ = 0;
  std::size_t largest_passed_ = small_packet_size;
};

}  // namespace

int execute(const ping_settings& wanted) {
  const std::string address =
      parse_rdma_address(wanted.address, wanted.listens ? purpose::listen : purpose::connect,
                         ping_settings::default_port);
  if (wanted.listens) {
    answer_pings(address);
    return 0;
  }
  ping_report report(wanted);
  pinger client(wanted, report);
  const ending end = run(client.ping(address));
  report.finish(end.failure);
  // Ctrl-C is the usual way to end a ping that works.
  report.has_replies() ? end.throw_failure() : end.throw_failure_or_signal();
  return 0;
}

}  // namespace rdmasio::command
