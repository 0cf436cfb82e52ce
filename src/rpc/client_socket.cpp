#include "rpc/client_socket.hpp"

#include <boost/asio/as_tuple.hpp>

#include "rpc/hello_exchange.hpp"

namespace rdmasio::detail::calls {

client_socket::client_socket(const asio::any_io_executor& executor,
                             const rpc::client_options& options)
    : rdma_(executor, for_calls(options.rdma)),
      tcp_(executor, {{.timeouts = options.rdma.timeouts}, options.connect_timeout}),
      own_{.max_size = static_cast<std::uint32_t>(options.max_reply_size)} {}

template <class Socket>
asio::awaitable<void> client_socket::exchange_hellos(Socket& socket) {
  hello::bytes bytes = own_.encode();
  co_await async_send_hello(socket, bytes, asio::use_awaitable);
  const auto [outcome, size] =
      co_await async_receive_hello(socket, bytes, asio::as_tuple(asio::use_awaitable));
  server_ = received_hello(bytes, outcome, size, side::server);
}

asio::awaitable<void> client_socket::connect(scheme over, endpoint where) {
  address_ = {over, where.to_string()};
  if (is_over_tcp()) {
    const address_list only(where, over);
    co_await tcp_.async_connect(only, asio::use_awaitable);
    co_await exchange_hellos(tcp_);
  } else {
    co_await rdma_.async_connect(where, asio::use_awaitable);
    co_await exchange_hellos(rdma_);
    domain_ = rdma_.domain();
  }
}

void client_socket::abort() { is_over_tcp() ? tcp_.abort() : rdma_.abort(); }

void client_socket::close() { is_over_tcp() ? tcp_.close() : rdma_.close(); }

socket_condition client_socket::condition() {
  return is_over_tcp() ? condition_of(tcp_) : condition_of(rdma_);
}

diagnostics client_socket::explanation() const {
  return is_over_tcp() ? tcp_.diagnostics() : rdma_.diagnostics();
}

rejection client_socket::last_rejection() const {
  return is_over_tcp() ? rejection() : rdma_.rejection();
}

connected client_socket::in_use() noexcept {
  return is_over_tcp() ? connected(&tcp_) : connected(&rdma_);
}

}  // namespace rdmasio::detail::calls
