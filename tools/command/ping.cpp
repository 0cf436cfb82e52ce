#include <algorithm>
#include <numeric>
#include <span>

#include "addresses.hpp"
#include "commands.hpp"
#include "ping_listener.hpp"
#include "ping_report.hpp"

namespace rdmasio::command {
namespace {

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
    co_await explained(server, "ping " + where.to_string(), converse(server, where));
  }

 private:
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
        wanted_.private_data.value_or(fmt::format("{}{}", ping_greeting, wanted_.size));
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

  task make_round_trips(connection& server) {
    const memory_region outbox = server.domain().allocate(wanted_.size);
    const memory_region inbox = server.domain().allocate(wanted_.size);
    const std::span request(reinterpret_cast<unsigned char*>(outbox.data()), outbox.size());
    for (std::uint64_t done = 0; wanted_.count == 0 || done < wanted_.count; ++done) {
      if (done != 0 && wanted_.interval.count() != 0) co_await pause_for(wanted_.interval);
      std::iota(request.begin(), request.end(), static_cast<unsigned char>(done + 1));
      server.post_receive(inbox);
      report_.request();
      start_ = clock::now();
      server.post_send(memory_slice(outbox));
      const auto [failure, reply] = co_await server.async_receive(limited());
      const clock::duration time = clock::now() - start_;
      check(failure, server, "wait for a reply");
      if (text_of(reply.data()) != text_of(outbox.buffer())) {
        throw std::runtime_error("a reply differs from its request");
      }
      report_.reply(time);
      const auto [unfinished] = co_await server.async_flush(limited());  // Frees the outbox.
      check(unfinished, server, "finish a request");
    }
  }

  [[nodiscard]] timeout_token<std::decay_t<decltype(with_code)>> limited() const {
    return timeout(wanted_.timeout, with_code);
  }

  const ping_settings& wanted_;
  ping_report& report_;
  clock::time_point start_;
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
