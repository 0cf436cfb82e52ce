#pragma once

#include <concepts>
#include <rdmasio/detail/accept_arguments.hpp>
#include <rdmasio/detail/initiation.hpp>
#include <rdmasio/detail/rebound.hpp>
#include <rdmasio/endpoint.hpp>
#include <rdmasio/option_members.hpp>
#include <utility>

namespace rdmasio {

// `Derived` has `make_socket`, `async_accept_new`, `async_accept_into`, `start_wait` and
// `listen_as_bound`. Its `accept_into` blocks, and throws if given no `error_code`.

/// The members of `tcp::acceptor` that every `basic_acceptor` has.
template <class Derived, class Socket>
class acceptor_members : public option_members<Derived> {
  using option_members<Derived>::self;

 public:
  using wait_type = boost::asio::socket_base::wait_type;

  /// For `as_default_on_t`.
  template <class Executor>
  struct rebind_executor {
    using other = detail::rebound_acceptor<Derived, Socket, Executor>;
  };

  /// Completes with `(error_code, Socket)`: the next client, ready for use. Its handshake ends in
  /// the background, so a slow client delays no other; if that fails, its first read says so. A
  /// client for which resources are lacking is refused and logged, and the wait goes on. It fails
  /// with `bad_descriptor` unless it listens, or `device_removed`. Any cancellation loses nothing.
  template <detail::accept_token<Socket, Socket> Token = default_token>
  auto async_accept(Token&& token = {}) {
    return self().async_accept_new(self().get_executor(), std::forward<Token>(token));
  }

  /// The same, with the socket on another executor, which may be of another context.
  template <detail::executor_like Executor,
            detail::accept_token<Socket, Socket> Token = default_token>
  auto async_accept(Executor&& executor, Token&& token = {}) {
    return self().async_accept_new(executor_argument(std::forward<Executor>(executor)).get(),
                                   std::forward<Token>(token));
  }

  /// The same into `peer`, with its executor and options; it must stay where it is until then.
  /// Completes with `(error_code)`: `already_open` if it is.
  template <detail::accept_token<Socket> Token = default_token>
  auto async_accept(Socket& peer, Token&& token = {}) {
    return self().async_accept_into(peer, std::forward<Token>(token));
  }

  /// The same three, which also store the client's address.
  template <detail::endpoint_variable Endpoint, token_for<Socket> Token = default_token>
  auto async_accept(Endpoint& client, Token&& token = {}) {
    return async_accept(self().get_executor(), client, std::forward<Token>(token));
  }
  template <detail::executor_like Executor, detail::endpoint_variable Endpoint,
            token_for<Socket> Token = default_token>
  auto async_accept(Executor&& executor, Endpoint& client, Token&& token = {}) {
    const auto store = [&client]<class Handler>(Handler&& handler, error_code ec, Socket peer) {
      store_address(peer, client, ec);
      std::forward<Handler>(handler)(ec, std::move(peer));
    };
    return detail::launch_adapted<Socket>(
        self().get_executor(), std::forward<Token>(token), store,
        async_accept(std::forward<Executor>(executor), boost::asio::deferred));
  }
  template <detail::endpoint_variable Endpoint, token_for<> Token = default_token>
  auto async_accept(Socket& peer, Endpoint& client, Token&& token = {}) {
    const auto store = [&peer, &client]<class Handler>(Handler&& handler, error_code ec) {
      store_address(peer, client, ec);
      std::forward<Handler>(handler)(ec);
    };
    return detail::launch_adapted<>(self().get_executor(), std::forward<Token>(token), store,
                                    async_accept(peer, boost::asio::deferred));
  }

  /// The blocking twins of those six.
  Socket accept() { return accept(self().get_executor()); }
  Socket accept(error_code& ec) { return accept(self().get_executor(), ec); }
  void accept(Socket& peer) { self().accept_into(peer, nullptr); }
  error_code accept(Socket& peer, error_code& ec) {
    self().accept_into(peer, &ec);
    return ec;
  }

  template <detail::endpoint_variable Endpoint>
  void accept(Socket& peer, Endpoint& client) {
    accept(peer);
    store_address(peer, client, {});
  }
  template <detail::endpoint_variable Endpoint>
  error_code accept(Socket& peer, Endpoint& client, error_code& ec) {
    store_address(peer, client, accept(peer, ec));
    return ec;
  }
  template <detail::endpoint_variable Endpoint, std::same_as<error_code>... Code>
  Socket accept(Endpoint& client, Code&... ec) {
    return accept(self().get_executor(), client, ec...);
  }

  /// `outputs` are none, an endpoint, an `error_code`, or both.
  template <detail::executor_like Executor, class... Outputs>
  Socket accept(Executor&& executor, Outputs&... outputs) {
    Socket peer = self().make_socket(executor_argument(std::forward<Executor>(executor)).get());
    static_cast<void>(accept(peer, outputs...));
    return peer;
  }

  /// Completes with `(error_code)` when there is a client to accept. Only `wait_read` is supported.
  /// Any cancellation loses nothing.
  template <token_for<> Token = default_token>
  auto async_wait(wait_type what, Token&& token = {}) {
    return detail::initiate<>(
        self().io_, std::forward<Token>(token),
        [this](auto& op, wait_type kind) { self().start_wait(op, kind); }, what);
  }

  /// The twins of the calls that throw.
  error_code cancel(error_code& ec) {
    return detail::returning_error_code(ec, [this] { self().cancel(); });
  }
  error_code close(error_code& ec) {
    return detail::returning_error_code(ec, [this] { self().close(); });
  }
  [[nodiscard]] auto local_endpoint(error_code& ec) const {
    return detail::with_error_code(ec, [this] { return self().local_endpoint(); });
  }

  /// After `open` and `bind`. These are templates so that `listen({})` names an endpoint.
  template <std::integral Count = int>
  void listen(Count backlog = boost::asio::socket_base::max_listen_connections) {
    self().listen_as_bound(static_cast<int>(backlog));
  }
  template <std::integral Count>
  error_code listen(Count backlog, error_code& ec) {
    return detail::returning_error_code(ec, [&] { listen(backlog); });
  }

 private:
  friend Derived;

  acceptor_members() = default;
  ~acceptor_members() = default;

  /// A client that has left already has no address.
  template <class Endpoint>
  static void store_address(const Socket& peer, Endpoint& client, const error_code& outcome) {
    if (!outcome) {
      error_code has_left;
      client = peer.remote_endpoint(has_left);
    }
  }
};

}  // namespace rdmasio
