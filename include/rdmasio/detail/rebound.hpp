// What `rebind_executor` gives: the same object, with another type of executor, and with that
// executor's default token.
#pragma once

#include <boost/asio/execution/bad_executor.hpp>
#include <boost/asio/io_context.hpp>
#include <concepts>
#include <rdmasio/detail/accept_arguments.hpp>
#include <rdmasio/detail/range_connect.hpp>
#include <utility>

namespace rdmasio::detail {

/// Tells a token from the `message_flags` that may stand in its place.
template <class T>
concept not_flags = !std::convertible_to<T, boost::asio::socket_base::message_flags>;

/// Throws `bad_executor` if the object was made with an executor of another type.
template <class Executor>
Executor executor_as(const boost::asio::any_io_executor& erased) {
  using native = boost::asio::io_context::executor_type;
  if constexpr (std::derived_from<Executor, boost::asio::any_io_executor>) {
    return Executor(erased);
  } else {
    if (erased.target_type() == typeid(Executor)) {
      return *erased.target<Executor>();
    }
    if constexpr (std::constructible_from<Executor, native>) {
      if (erased.target_type() == typeid(native)) {
        return Executor(*erased.target<native>());
      }
    }
    throw boost::asio::execution::bad_executor();
  }
}

template <class Socket, class Executor>
class rebound_socket : public Socket {
  using token = typename default_token_of<Executor>::type;
  using flags = boost::asio::socket_base::message_flags;

 public:
  using executor_type = Executor;
  using lowest_layer_type = rebound_socket;
  using socket_type = rebound_socket;

  using Socket::Socket;
  rebound_socket(Socket&& other) noexcept : Socket(std::move(other)) {}

  [[nodiscard]] Executor get_executor() const {
    return executor_as<Executor>(Socket::get_executor());
  }
  [[nodiscard]] rebound_socket& lowest_layer() noexcept { return *this; }
  [[nodiscard]] const rebound_socket& lowest_layer() const noexcept { return *this; }
  [[nodiscard]] rebound_socket& socket() noexcept { return *this; }
  [[nodiscard]] const rebound_socket& socket() const noexcept { return *this; }

  template <class Where = boost::asio::ip::tcp::endpoint, class Token = token>
    requires(!range_for<Where, Socket>)
  auto async_connect(const Where& where, Token&& then = {}) {
    return Socket::async_connect(where, std::forward<Token>(then));
  }
  template <class Range, class... Rest>
    requires range_for<Range, Socket>
  auto async_connect(const Range& endpoints, Rest&&... rest) {
    return detail::async_connect_range(*this, endpoints, std::forward<Rest>(rest)...);
  }

  template <class Buffers, class Token = token>
  auto async_read_some(const Buffers& buffers, Token&& then = {}) {
    return Socket::async_read_some(buffers, std::forward<Token>(then));
  }
  template <class Buffers, class Token = token>
  auto async_write_some(const Buffers& buffers, Token&& then = {}) {
    return Socket::async_write_some(buffers, std::forward<Token>(then));
  }

  template <class Buffers, not_flags Token = token>
  auto async_receive(const Buffers& buffers, Token&& then = {}) {
    return Socket::async_read_some(buffers, std::forward<Token>(then));
  }
  template <class Buffers, class Token = token>
  auto async_receive(const Buffers& buffers, flags how, Token&& then = {}) {
    return Socket::async_receive(buffers, how, std::forward<Token>(then));
  }
  template <class Buffers, not_flags Token = token>
  auto async_send(const Buffers& buffers, Token&& then = {}) {
    return Socket::async_write_some(buffers, std::forward<Token>(then));
  }
  template <class Buffers, class Token = token>
  auto async_send(const Buffers& buffers, flags how, Token&& then = {}) {
    return Socket::async_send(buffers, how, std::forward<Token>(then));
  }

  template <class Token = token>
  auto async_wait(boost::asio::socket_base::wait_type what, Token&& then = {}) {
    return Socket::async_wait(what, std::forward<Token>(then));
  }
  template <class Token = token>
  auto async_close(Token&& then = {}) {
    return Socket::async_close(std::forward<Token>(then));
  }
  template <class Token = token>
  auto async_wait_disconnect(Token&& then = {}) {
    return Socket::async_wait_disconnect(std::forward<Token>(then));
  }
};

/// As in Asio, a socket that it makes on its own executor is rebound too.
template <class Acceptor, class Socket, class Executor>
class rebound_acceptor : public Acceptor {
  using token = typename default_token_of<Executor>::type;
  using peer_type = rebound_socket<Socket, Executor>;

  template <class T>
  static constexpr bool is_target = executor_like<T> || std::derived_from<std::decay_t<T>, Socket>;

 public:
  using executor_type = Executor;

  using Acceptor::Acceptor;
  rebound_acceptor(Acceptor&& other) noexcept : Acceptor(std::move(other)) {}

  [[nodiscard]] Executor get_executor() const {
    return executor_as<Executor>(Acceptor::get_executor());
  }

  using Acceptor::accept;
  peer_type accept() { return Acceptor::accept(); }
  peer_type accept(error_code& ec) { return Acceptor::accept(ec); }

  template <accept_token<Socket, peer_type> Token = token>
  auto async_accept(Token&& then = {}) {
    return rebinding(Acceptor::async_accept(boost::asio::deferred), std::forward<Token>(then));
  }
  template <endpoint_variable Endpoint, class Token = token>
  auto async_accept(Endpoint& client, Token&& then = {}) {
    return rebinding(Acceptor::async_accept(client, boost::asio::deferred),
                     std::forward<Token>(then));
  }
  template <class Target, class Token = token>
    requires(is_target<Target> && !endpoint_variable<std::decay_t<Token>>)
  auto async_accept(Target&& target, Token&& then = {}) {
    return Acceptor::async_accept(std::forward<Target>(target), std::forward<Token>(then));
  }
  template <class Target, endpoint_variable Endpoint, class Token = token>
    requires is_target<Target>
  auto async_accept(Target&& target, Endpoint& client, Token&& then = {}) {
    return Acceptor::async_accept(std::forward<Target>(target), client, std::forward<Token>(then));
  }

  template <class Token = token>
  auto async_wait(boost::asio::socket_base::wait_type what, Token&& then = {}) {
    return Acceptor::async_wait(what, std::forward<Token>(then));
  }

 private:
  template <class Deferred, class Token>
  auto rebinding(Deferred accept, Token&& then) {
    const auto rebind = []<class Handler>(Handler&& handler, error_code ec, Socket peer) {
      std::forward<Handler>(handler)(ec, peer_type(std::move(peer)));
    };
    return detail::launch_adapted<peer_type>(Acceptor::get_executor(), std::forward<Token>(then),
                                             rebind, std::move(accept));
  }
};

}  // namespace rdmasio::detail
