// A server that admits a limited number of clients that have the token, and a client that tells
// why it did not get in. Neither depends on the transport.

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <chrono>
#include <memory>

#include "common.hpp"

namespace {

constexpr int exit_refused = 3;
constexpr int exit_nobody_listens = 4;
constexpr int exit_no_answer = 5;

asio::awaitable<void> host(rdmasio::connection_request request) {
  rdmasio::connection client(std::move(request));
  try {
    co_await client.async_accept();
    co_await client.async_wait_disconnect();
  } catch (const boost::system::system_error& failure) {
    throw rdmasio::diagnosed_error(sample::explain(client, failure.code()));
  }
}

/// Always give a reason: without data, a client cannot tell the application from its stack.
void refuse(rdmasio::connection_request& request, std::string_view reason) {
  std::cout << "refused " << request.remote_endpoint() << ": " << reason << '\n';
  rdmasio::error_code client_has_left;
  request.reject(asio::buffer(reason), client_has_left);
}

asio::awaitable<void> run_server(std::string address, std::string token, unsigned limit) {
  const rdmasio::endpoint local = co_await sample::resolve(address);
  rdmasio::acceptor acceptor(co_await asio::this_coro::executor, local);
  sample::announce(acceptor.local_endpoint());

  // Counts from the decision, so that clients in mid-handshake cannot exceed the limit.
  const auto taken = std::make_shared<unsigned>(0);
  for (;;) {
    rdmasio::connection_request request = co_await acceptor.async_next_request();
    if (sample::text_of(request.private_data()) != token) {
      refuse(request, "wrong token");
    } else if (*taken == limit) {
      refuse(request, "server is full");
    } else {
      std::cout << "admitted " << request.remote_endpoint() << "; taken: " << ++*taken << '\n';
      asio::co_spawn(acceptor.get_executor(), host(std::move(request)),
                     [taken](const std::exception_ptr& failure) {
                       sample::print_failure(failure);
                       std::cout << "a client left; taken: " << --*taken << '\n';
                     });
    }
  }
}

/// Prints why a connect failed, and returns the exit status.
int report_failure(const rdmasio::connection& server, const rdmasio::error_code& ec) {
  const rdmasio::rejection& rejection = server.rejection();
  std::cerr << sample::explain(server, ec) << '\n';
  if (rejection.refused_by() == rdmasio::refuser::application) {
    std::cout << "refused by the application: " << sample::printable(rejection.data()) << '\n';
    return exit_refused;
  }
  if (rejection.nobody_listens()) {
    std::cout << "nobody listens\n";
    return exit_nobody_listens;
  }
  if (ec == asio::error::timed_out) {
    std::cout << "no answer\n";
    return exit_no_answer;
  }
  return 1;
}

asio::awaitable<void> run_client(std::string address, std::string token,
                                 std::chrono::seconds patience, int& status) {
  const rdmasio::endpoint remote = co_await sample::resolve(address);
  rdmasio::connection server(co_await asio::this_coro::executor);
  const auto [ec] = co_await server.async_connect(
      remote, asio::buffer(token), rdmasio::timeout(patience, asio::as_tuple(asio::deferred)));
  if (ec) {
    status = report_failure(server, ec);
    co_return;
  }
  asio::signal_set signals(server.get_executor(), SIGINT, SIGTERM);
  std::cout << "admitted; keeping the place until interrupted\n";
  co_await signals.async_wait(asio::deferred);
  co_await server.async_disconnect(asio::use_awaitable);
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> args(argv + 1, argv + argc);
  const auto number = args.size() == 4 ? sample::positive_number(args[3]) : std::nullopt;
  if (number && args[0] == "server") {
    return sample::run_until_signal(run_server(args[1], args[2], *number));
  }
  if (number && args[0] == "client") {
    int status = 0;
    const int failure =
        sample::run(run_client(args[1], args[2], std::chrono::seconds(*number), status));
    return failure != 0 ? failure : status;
  }
  return sample::usage(
      "admission_control server ADDRESS TOKEN MAX_CLIENTS\n"
      "       admission_control client ADDRESS TOKEN SECONDS_TO_WAIT\n"
      "The client exits with 3 if refused, 4 if nobody listens, and 5 without an answer.");
}
