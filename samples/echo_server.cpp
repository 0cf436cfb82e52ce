// An echo server with coroutines. It serves the clients that have the token, side by side.

#include "echo.hpp"

namespace {

asio::awaitable<void> serve(rdmasio::connection_request request) {
  rdmasio::connection client(std::move(request));
  echo::lend_buffers(client);  // Before accepting, as the client may send at once.
  try {
    co_await client.async_accept();
    for (;;) {
      const rdmasio::received message = co_await client.async_receive();
      co_await client.async_send(message.slice().slice(0, message.data().size()));
      client.post_receive(message.slice());
    }
  } catch (const boost::system::system_error& failure) {
    if (!sample::is_disconnect(failure.code())) {
      std::cerr << "error: " << sample::explain(client, failure.code()) << '\n';
    }
  }
}

asio::awaitable<void> run_server(std::string address, std::string token) {
  const rdmasio::endpoint local = co_await sample::resolve(address);
  rdmasio::acceptor acceptor(co_await asio::this_coro::executor, local);
  sample::announce(acceptor.local_endpoint());
  for (;;) {
    rdmasio::connection_request request = co_await acceptor.async_next_request();
    if (echo::admit(request, token)) {
      asio::co_spawn(acceptor.get_executor(), serve(std::move(request)), sample::print_failure);
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return sample::usage("echo_server ADDRESS TOKEN");
  return sample::run_until_signal(run_server(argv[1], argv[2]));
}
