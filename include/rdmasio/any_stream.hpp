#pragma once

#include <boost/asio/append.hpp>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <rdmasio/address_list.hpp>
#include <rdmasio/stream.hpp>
#include <string>
#include <utility>
#include <vector>

namespace rdmasio {

namespace detail {

class any_stream_state;

/// Passes a cancellation on to an operation of a TCP socket, unless the socket is gone. Asio's own
/// cancellation handler points into the socket, which closing an `any_stream` destroys.
class tcp_cancellation {
 public:
  explicit tcp_cancellation(std::weak_ptr<any_stream_state> owner) : owner_(std::move(owner)) {}

  void operator()(boost::asio::cancellation_type type) {
    if (const auto alive = owner_.lock()) {
      signal_.emit(type);
    }
  }

  [[nodiscard]] boost::asio::cancellation_slot slot() noexcept { return signal_.slot(); }

 private:
  std::weak_ptr<any_stream_state> owner_;
  boost::asio::cancellation_signal signal_;
};

}  // namespace detail

struct any_stream_options {
  /// `timeouts.keepalive` applies to TCP too, in whole seconds.
  stream_options rdma{};

  /// The longest that looking up one name, or trying one address, takes.
  std::chrono::milliseconds connect_timeout{5000};
};

/// A `stream` where there is RDMA, and a TCP socket where there is not: an AsyncReadStream and
/// AsyncWriteStream. It has the members that the two share, and TCP runs without Nagle's delay.
/// Distinct objects are thread-safe, a shared one is not.
class any_stream {
 public:
  using executor_type = boost::asio::any_io_executor;
  using acceptor = basic_acceptor<any_stream>;
  using options_type = any_stream_options;
  using lowest_layer_type = any_stream;
  using shutdown_type = boost::asio::socket_base::shutdown_type;

  static constexpr shutdown_type shutdown_receive = boost::asio::socket_base::shutdown_receive;
  static constexpr shutdown_type shutdown_send = boost::asio::socket_base::shutdown_send;
  static constexpr shutdown_type shutdown_both = boost::asio::socket_base::shutdown_both;

  /// An object without an executor, which can only be assigned to.
  any_stream() = default;

  /// Throws `invalid_option`.
  explicit any_stream(const executor_argument& executor, const any_stream_options& options = {});

  /// Take over a socket that is open.
  explicit any_stream(stream socket, const any_stream_options& options = {});
  explicit any_stream(boost::asio::ip::tcp::socket socket, const any_stream_options& options = {});

  any_stream(any_stream&& other) noexcept;
  any_stream& operator=(any_stream&& other) noexcept;
  ~any_stream() { close(); }

  /// Tries each address of each entry in turn, and keeps the first that works. Completes with
  /// `(error_code)`: `malformed_address`, `already_started`, `already_connected`, `rejected` as
  /// soon as a server's application refuses, or else why the last address that this machine could
  /// try failed. Every type of cancellation ends it at once, and it can then be called again.
  template <std::convertible_to<std::string_view> Text, token_for<> Token = default_token>
  auto async_connect(const Text& addresses, Token&& token = {}) {
    return detail::initiate<>(
        io_, std::forward<Token>(token),
        [this](auto& op, const std::string& text) { start_connect(op, text); },
        std::string(addresses));
  }
  template <token_for<> Token = default_token>
  auto async_connect(const address_list& addresses, Token&& token = {}) {
    return async_connect(addresses.to_string(), std::forward<Token>(token));
  }

  /// Complete with `(error_code, std::size_t)`, as a `stream`'s do, and take every type of
  /// cancellation. `buffers` must stay valid until then. Over TCP, a peer that dies can look like
  /// `eof`, and the first write after its close is lost without an error.
  template <class Buffers, token_for<std::size_t> Token = default_token>
    requires boost::asio::is_mutable_buffer_sequence<Buffers>::value
  auto async_read_some(const Buffers& buffers, Token&& token = {}) {
    return boost::asio::async_initiate<Token, void(error_code, std::size_t)>(
        transferring<true>{this}, token, buffers);
  }

  template <class Buffers, token_for<std::size_t> Token = default_token>
    requires boost::asio::is_const_buffer_sequence<Buffers>::value
  auto async_write_some(const Buffers& buffers, Token&& token = {}) {
    return boost::asio::async_initiate<Token, void(error_code, std::size_t)>(
        transferring<false>{this}, token, buffers);
  }

  /// As for the socket in use.
  void shutdown(shutdown_type what);
  void shutdown(shutdown_type what, error_code& ec);
  void close() noexcept;
  void close(error_code& ec) noexcept;
  void abort();
  void cancel();
  void cancel(error_code& ec);

  [[nodiscard]] bool is_open() const { return scheme().has_value(); }

  /// On TCP, a peer that has shut down its sending side counts as gone.
  [[nodiscard]] bool is_connected() const;
  [[nodiscard]] std::size_t available() const;
  [[nodiscard]] std::size_t available(error_code& ec) const;
  [[nodiscard]] endpoint local_endpoint() const;
  [[nodiscard]] endpoint local_endpoint(error_code& ec) const;
  [[nodiscard]] endpoint remote_endpoint() const;
  [[nodiscard]] endpoint remote_endpoint(error_code& ec) const;

  /// The transport in use; empty until connected.
  [[nodiscard]] std::optional<rdmasio::scheme> scheme() const noexcept;

  /// The socket in use, for what only it can do; the other is null. `close` and `abort` destroy it.
  [[nodiscard]] stream* rdma() const noexcept;
  [[nodiscard]] boost::asio::ip::tcp::socket* tcp() const noexcept;

  /// Why each address that the last connect tried did not work, in order.
  [[nodiscard]] std::vector<rdmasio::diagnostics> passed_over() const;

  /// Why the last connect failed, with every address's cause; once connected, the `stream`'s own.
  [[nodiscard]] rdmasio::diagnostics diagnostics() const;

  /// The last RDMA rejection of the last connect, valid until the next connect or `close`.
  [[nodiscard]] const rdmasio::rejection& rejection() const;

  [[nodiscard]] executor_type get_executor() const noexcept { return io_.executor; }
  [[nodiscard]] any_stream& lowest_layer() noexcept { return *this; }
  [[nodiscard]] const any_stream& lowest_layer() const noexcept { return *this; }

 private:
  template <bool Reads>
  struct transferring {
    using executor_type = any_stream::executor_type;

    [[nodiscard]] executor_type get_executor() const noexcept { return self->get_executor(); }

    template <class Handler, class Buffers>
    void operator()(Handler&& handler, const Buffers& buffers) const {
      const auto start = [&]<class Given>(auto& socket, Given&& given) {
        if constexpr (Reads) {
          socket.async_read_some(buffers, std::forward<Given>(given));
        } else {
          socket.async_write_some(buffers, std::forward<Given>(given));
        }
      };
      if (stream* const over_rdma = self->rdma()) {
        start(*over_rdma, std::forward<Handler>(handler));
      } else if (auto* const over_tcp = self->tcp()) {
        boost::asio::cancellation_slot guarded;
        if (auto slot = boost::asio::get_associated_cancellation_slot(handler);
            slot.is_connected()) {
          guarded = slot.template emplace<detail::tcp_cancellation>(self->state_).slot();
        }
        // Boost 1.81 cannot bind a slot directly over another binder, so an empty `append`
        // separates them.
        start(*over_tcp, boost::asio::bind_cancellation_slot(
                             guarded, boost::asio::append(std::forward<Handler>(handler))));
      } else {
        stream unconnected(self->get_executor());
        start(unconnected, std::forward<Handler>(handler));
      }
    }

    any_stream* self;
  };

  void start_connect(detail::operation& op, const std::string& addresses);

  detail::bound_executor io_;
  any_stream_options options_;
  std::shared_ptr<detail::any_stream_state> state_;
};

struct any_acceptor_options {
  any_stream_options socket{};
  acceptor_options listening{};

  /// Returns whether to take a client. An RDMA client that is refused gets `rejected`, and does not
  /// fall back; a TCP client is reset. It runs on the acceptor's executor; throwing drops a client.
  std::function<bool(const endpoint& client)> admit{};
};

/// `any_stream::acceptor`: listens on every address of a list that this machine can serve, and
/// again on one whose device comes back. Distinct objects are thread-safe, a shared one is not.
template <>
class basic_acceptor<any_stream> {
 public:
  using executor_type = any_stream::executor_type;

  /// Looks names up and listens, synchronously. It throws only if no address works. iWARP shares
  /// its ports with TCP, so give the two schemes different ones: if they clash, TCP wins.
  basic_acceptor(const executor_argument& executor, const address_list& addresses,
                 const any_acceptor_options& options = {});

  basic_acceptor(basic_acceptor&& other) noexcept;
  basic_acceptor& operator=(basic_acceptor&& other) noexcept;
  ~basic_acceptor() { close(); }

  /// Completes with `(error_code, any_stream)`, as `stream::acceptor` does; once it is closed, with
  /// `bad_descriptor`. Any cancellation loses nothing.
  template <token_for<any_stream> Token = default_token>
  auto async_accept(Token&& token = {}) {
    return async_accept(io_.executor, std::forward<Token>(token));
  }

  /// The same, with the socket on another executor, which may be of another context.
  template <class Executor, token_for<any_stream> Token = default_token>
    requires std::convertible_to<Executor, executor_argument>
  auto async_accept(Executor&& executor, Token&& token = {}) {
    return detail::initiate<any_stream>(
        io_, std::forward<Token>(token),
        [this](auto& op, const executor_type& target) { start_accept(op, target); },
        executor_type(executor_argument(std::forward<Executor>(executor)).get()));
  }

  void cancel();

  /// Also drops the clients that were not handed out yet.
  void close() noexcept;

  [[nodiscard]] bool is_open() const noexcept { return state_ != nullptr; }

  /// The numeric addresses that it listens on now, with the ports that were picked for port 0.
  [[nodiscard]] address_list local_addresses() const;

  /// The failure of each address that it does not listen on.
  [[nodiscard]] std::vector<rdmasio::diagnostics> passed_over() const;

  /// The last failure of a client or a listening address.
  [[nodiscard]] rdmasio::diagnostics diagnostics() const;

  [[nodiscard]] executor_type get_executor() const noexcept { return io_.executor; }

 private:
  class state;

  void start_accept(detail::operation_for<any_stream>& op, const executor_type& target);

  detail::bound_executor io_;
  std::shared_ptr<state> state_;
};

}  // namespace rdmasio
