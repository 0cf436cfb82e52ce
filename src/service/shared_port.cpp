#include "service/shared_port.hpp"

#include <rdmasio/stream.hpp>

#include "cm/local_addresses.hpp"
#include "core/failure.hpp"
#include "service/address_use.hpp"
#include "service/tcp_socket.hpp"

namespace rdmasio::detail {
namespace {

template <class Acceptor>
diagnostics open_and_bind(Acceptor& acceptor, const endpoint& local, const option_list& options) {
  return attempt([&] {
    acceptor.open(local.protocol());
    set_options(acceptor, options);
    acceptor.bind(local);
  });
}

}  // namespace

bool is_for_tcp_alone(const endpoint& where) { return is_loopback(where); }

asio::ip::tcp::acceptor bind_shared_port(const asio::any_io_executor& executor,
                                         const endpoint& local, const option_list& options) {
  constexpr int tries_for_any_port = 16;
  for (int tries_left = local.port() == 0 ? tries_for_any_port : 1;;) {
    asio::ip::tcp::acceptor over_tcp(executor);
    if (const error_code failure = open_and_bind(over_tcp, local, options).code) {
      throw diagnosed_error(
          with_scope_explained({failure, "bind to tcp://" + local.to_string()}, local));
    }
    if (is_for_tcp_alone(local)) {
      return over_tcp;
    }
    stream::acceptor over_rdma(executor);
    const diagnostics outcome = open_and_bind(over_rdma, over_tcp.local_endpoint(), options);
    if (outcome.code != asio::error::address_in_use) {
      return over_tcp;
    }
    if (--tries_left == 0) {
      throw diagnosed_error(outcome);
    }
  }
}

}  // namespace rdmasio::detail
