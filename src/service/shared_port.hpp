#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <rdmasio/detail/socket_option.hpp>
#include <rdmasio/endpoint.hpp>

namespace rdmasio::detail {

/// For RDMA, a loopback address stands for another of this machine's addresses, where TCP may have
/// another service at the same port. So it is left to TCP.
bool is_for_tcp_alone(const endpoint& where);

/// A TCP acceptor that is bound to `local`, at a port that has no RDMA listener either: clients
/// would try that one first. Throws `address_in_use`, and any other failure of TCP.
boost::asio::ip::tcp::acceptor bind_shared_port(const boost::asio::any_io_executor& executor,
                                                const endpoint& local, const option_list& options);

}  // namespace rdmasio::detail
