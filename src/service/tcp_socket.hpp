// Helpers that make a TCP socket behave like a `stream`.
#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <chrono>
#include <rdmasio/detail/socket_option.hpp>

namespace rdmasio::detail {

using tcp_socket = boost::asio::ip::tcp::socket;

/// A `socket_option` in the form that `set_option` and `get_option` take.
struct erased_option {
  using protocol = boost::asio::ip::tcp;

  [[nodiscard]] int level(const protocol& /*any*/) const { return option.level; }
  [[nodiscard]] int name(const protocol& /*any*/) const { return option.name; }
  [[nodiscard]] std::byte* data(const protocol& /*any*/) { return option.value.data(); }
  [[nodiscard]] const std::byte* data(const protocol& /*any*/) const { return option.value.data(); }
  [[nodiscard]] std::size_t size(const protocol& /*any*/) const { return option.value.size(); }
  void resize(const protocol& /*any*/, std::size_t size) { option.value.resize(size); }

  socket_option option;
};

/// Sets options that were checked when the application gave them. One that does not apply to this
/// socket, such as `v6_only` to a connected one, is left out.
template <class Socket>
void set_options(Socket& socket, const option_list& options) {
  for (const socket_option& each : options) {
    boost::system::error_code does_not_apply;
    static_cast<void>(socket.set_option(erased_option{each}, does_not_apply));
  }
}

template <class Socket>
void get_erased_option(const Socket& socket, socket_option& option) {
  erased_option erased{option};
  socket.get_option(erased);
  option = std::move(erased.option);
}

/// Disables Nagle's algorithm, and enables keepalive unless `keepalive` is zero.
void tune(tcp_socket& socket, std::chrono::milliseconds keepalive) noexcept;

/// Closes the socket so that the peer gets `connection_reset`.
void reset(tcp_socket& socket) noexcept;

/// Asio leaves that to the application. A program that this process starts would keep the
/// connection or the port open, which it does not with RDMA.
void close_on_exec(int descriptor) noexcept;

bool peer_has_gone(tcp_socket& socket) noexcept;

/// Closes `descriptor` if it throws.
tcp_socket adopt_descriptor(const boost::asio::any_io_executor& executor,
                            const boost::asio::ip::tcp& protocol, int descriptor);

tcp_socket moved_to(const boost::asio::any_io_executor& executor, tcp_socket socket);

}  // namespace rdmasio::detail
