// A service as it would run in production: it logs to standard error, and serves its counters to
// Prometheus with Beast. Its one method, "get", sends the request as a line to a backend, and
// replies with the line that comes back. `pooled_echo server` will do as the backend, and
// `key_value get` as the client.

#include <spdlog/sinks/stdout_sinks.h>

#include <boost/asio/read_until.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>

#include "common.hpp"
#include "prometheus.hpp"

namespace {

namespace http = boost::beast::http;
namespace rpc = rdmasio::rpc;
using namespace std::chrono_literals;
using rdmasio::any_stream;
using backend_pool = rdmasio::connection_pool<any_stream>;

constexpr std::size_t longest_line = 65536;

asio::awaitable<void> ask_backend(rpc::call& call, backend_pool& backend) {
  std::string line(static_cast<const char*>(call.request().data()), call.request().size());
  if (line.find('\n') != std::string::npos) co_return call.fail(400, "that is not one line");
  line += '\n';
  rdmasio::lease<any_stream> lease = co_await backend.async_checkout();
  co_await asio::async_write(*lease, asio::buffer(line), rdmasio::timeout(5s));
  line.clear();
  const std::size_t size = co_await asio::async_read_until(
      *lease, asio::dynamic_buffer(line, longest_line), '\n', rdmasio::timeout(5s));
  lease.give_back();
  co_await call.async_reply(asio::buffer(line, size - 1));
}

asio::awaitable<void> answer_scrape(any_stream& client, const rpc::server& service,
                                    const backend_pool& backend) {
  client.expires_after(10s);
  boost::beast::flat_buffer buffer;
  http::request<http::empty_body> request;
  co_await http::async_read(client, buffer, request, asio::use_awaitable);

  http::response<http::string_body> response(http::status::not_found, request.version());
  if (request.method() == http::verb::get && request.target() == "/metrics") {
    sample::prometheus_page page;
    page.add(rdmasio::counters_of_process());
    page.add("front", service.counters());
    page.add("backend", backend.counters());
    response.result(http::status::ok);
    response.set(http::field::content_type, sample::prometheus_page::content_type);
    response.body() = page.text();
  }
  response.keep_alive(false);
  response.prepare_payload();
  co_await http::async_write(client, response, asio::use_awaitable);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) {
    return sample::usage(
        "monitored_service ADDRESSES BACKEND_ADDRESSES tcp://METRICS_ADDRESS\n"
        "ADDRESSES is a list such as rdma://ADDRESS,tcp://ADDRESS.");
  }
  asio::io_context io;
  rdmasio::configure(io, {.logger = spdlog::stderr_logger_mt("rdmasio")});

  backend_pool backend(io, argv[2]);
  rpc::service methods;
  methods.on("get", [&backend](rpc::call& call) { return ask_backend(call, backend); });
  rpc::server service(io, argv[1], methods);
  rdmasio::server<any_stream> metrics(
      io, argv[3], [&](any_stream& client) { return answer_scrape(client, service, backend); },
      {.max_connections = 16});

  asio::signal_set signals(io, SIGINT, SIGTERM);
  signals.async_wait([&](const rdmasio::error_code& /*ec*/, int /*signal*/) {
    service.stop(5s);
    metrics.stop(1s);
  });
  std::cout << "listening on " << service.local_addresses() << " and " << metrics.local_addresses()
            << '\n'
            << std::flush;
  return sample::run(io);
} catch (const std::exception& failure) {
  std::cerr << "error: " << failure.what() << '\n';
  return 1;
}
