#include <charconv>

#include "addresses.hpp"
#include "commands.hpp"
#include "perf_layers.hpp"
#include "perf_listener.hpp"
#include "perf_report.hpp"
#include "socket_end.hpp"

namespace rdmasio::command {
namespace {

using namespace std::chrono_literals;

std::vector<perf_plan> plans_for(const perf_settings& wanted) {
  std::vector<perf_plan> plans;
  for (const std::string& test : wanted.tests) {
    const std::size_t size = wanted.size.value_or(test == "bandwidth" ? 65'536 : 64);
    for (const std::string& layer : wanted.layers) {
      for (const std::string& wait : wanted.waits) plans.push_back({layer, wait, test, size});
    }
  }
  return plans;
}

/// The number in the server's next line, which must start with `word`.
asio::awaitable<std::uint64_t> expect(control_line& server, std::string_view word) {
  constexpr std::string_view complaint = "error ";
  const std::string text = (co_await server.receive()).value_or("");
  std::string_view line = text;
  if (line.starts_with(complaint)) {
    throw std::runtime_error("the listener failed: " + printable(line.substr(complaint.size())));
  }
  if (line.starts_with(word)) {
    line.remove_prefix(word.size());
    std::uint64_t number = 0;
    const auto [end, problem] = std::from_chars(line.begin(), line.end(), number);
    if (problem == std::errc() && end == line.end()) co_return number;
  }
  throw diagnosed_error(
      {error::protocol_error, "agree on a test", "", "the server is not 'rdmasio perf --listen'"});
}

class perf_client {
 public:
  perf_client(const perf_settings& wanted, perf_report& report)
      : wanted_(wanted), plans_(plans_for(wanted)), report_(report) {}

  task run_all(address_list address) {
    any_stream_options options;
    options.connect_timeout = wanted_.timeout;
    control_line server(co_await connect(address, options));
    for (const perf_plan& plan : plans_) {
      perf_meter meter(wanted_.time, plan.size);
      task test = within(wanted_.time + wanted_.timeout,
                         fmt::format("run the {} test on a {}", plan.test, plan.layer),
                         run_one(server, plan, meter));
      if (report_.shows_progress()) {
        co_await either(std::move(test), show_progress(plan, meter));
      } else {
        co_await std::move(test);
      }
      report_.add(plan, meter);
    }
    co_await within(wanted_.timeout, "take leave", take_leave(server));
  }

 private:
  static task run_one(control_line& server, const perf_plan& plan, perf_meter& meter) {
    configure(co_await asio::this_coro::executor, {.waiting = plan.waiting()});
    co_await server.send(plan.to_line());
    endpoint where = server.socket().remote_endpoint();
    where.port(static_cast<std::uint16_t>(co_await expect(server, "port ")));
    co_await both(drive(plan, where, meter), await_count(server, plan, meter));
  }

  /// If the listener has failed, its own account is the better one, and is on its way.
  static task drive(const perf_plan& plan, endpoint where, perf_meter& meter) {
    std::exception_ptr failure;
    try {
      co_return co_await drive_test(plan, where, meter);
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    co_await pause_for(500ms);
    std::rethrow_exception(failure);
  }

  /// The clock stops only when everything is known to have arrived.
  static task await_count(control_line& server, const perf_plan& plan, perf_meter& meter) {
    const std::uint64_t bytes = co_await expect(server, "bytes ");
    meter.stop();
    if (bytes != meter.sent() * plan.size) {
      throw std::runtime_error(fmt::format("{} bytes were sent, but the listener got {}",
                                           meter.sent() * plan.size, bytes));
    }
  }

  /// After this the listener is free for the next client.
  static task take_leave(control_line& server) {
    server.socket().shutdown(any_stream::shutdown_send);
    co_await server.receive();
  }

  task show_progress(const perf_plan& plan, const perf_meter& meter) const {
    for (;;) {
      report_.progress(plan, plans_.size(),
                       std::chrono::duration<double>(meter.elapsed()) / wanted_.time);
      co_await pause_for(250ms);
    }
  }

  const perf_settings& wanted_;
  std::vector<perf_plan> plans_;
  perf_report& report_;
};

}  // namespace

int execute(const perf_settings& wanted) {
  const std::string address =
      parse_rdma_address(wanted.address, wanted.listens ? purpose::listen : purpose::connect,
                         perf_settings::default_port);
  if (wanted.listens) {
    serve_perf_clients(address);
    return 0;
  }
  perf_report report(wanted.json);
  perf_client client(wanted, report);
  const ending end = run(client.run_all(address));
  report.finish(end.failure);
  end.throw_failure_or_signal();
  return 0;
}

}  // namespace rdmasio::command
