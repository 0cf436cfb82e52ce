#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <rdmasio/address_list.hpp>
#include <rdmasio/detail/tcp_operation.hpp>
#include <rdmasio/stream.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace rdmasio {

namespace detail {

class any_stream_state;

/// What an `any_stream` connects to.
struct destination {
  template <std::convertible_to<std::string_view> Text>
  explicit destination(const Text& text) : addresses(std::string_view(text)) {}
  explicit destination(const address_list& list) : addresses(list.to_string()) {}
  explicit destination(const boost::asio::ip::tcp::endpoint& both) : shared_port(both) {}

  std::string addresses;
  std::optional<boost::asio::ip::tcp::endpoint> shared_port;
};

template <class T>
concept text_or_tcp_address = std::convertible_to<T, std::string_view> || tcp_address<T>;

}  // namespace detail

struct any_stream_options {
  /// `timeouts.close` applies to TCP too, and so does `timeouts.keepalive`, in whole seconds.
  stream_options rdma{};

  /// The longest that looking up one name, or trying one address, takes.
  std::chrono::milliseconds connect_timeout{5000};
};

/// A `stream` where there is RDMA, and a TCP socket where there is not. It has the members of a
/// `stream`, and TCP runs without Nagle's delay. Distinct objects are thread-safe, a shared one is
/// not.
///
/// It connects to an `address_list`, or to a `tcp::endpoint`. That stands for both transports at
/// one port, RDMA first; but for TCP alone at a loopback address, and on iWARP, which cannot share
/// a port.
class any_stream : public socket_members<any_stream> {
 public:
  using executor_type = boost::asio::any_io_executor;
  using acceptor = basic_acceptor<any_stream>;
  using options_type = any_stream_options;

  /// An object without an executor, which can only be assigned to.
  any_stream() = default;

  /// Throws `invalid_option`.
  explicit any_stream(const executor_argument& executor, const any_stream_options& options = {});

  /// Opens it.
  template <std::same_as<protocol_type> Protocol>
  any_stream(const executor_argument& executor, const Protocol& protocol) : any_stream(executor) {
    open(protocol);
  }

  /// Opens and binds it.
  template <detail::endpoint_variable Endpoint = endpoint_type>
  any_stream(const executor_argument& executor, const Endpoint& local)
      : any_stream(executor, local.protocol()) {
    bind(local);
  }

  /// Take over a socket that is open.
  explicit any_stream(stream socket, const any_stream_options& options = {});
  explicit any_stream(boost::asio::ip::tcp::socket socket, const any_stream_options& options = {});

  any_stream(any_stream&& other) noexcept;
  any_stream& operator=(any_stream&& other) noexcept;
  ~any_stream();

  using socket_members::async_connect;
  using socket_members::at_mark;
  using socket_members::available;
  using socket_members::bind;
  using socket_members::connect;
  using socket_members::open;
  using socket_members::shutdown;

  /// As for a `stream`. Before a connect, it takes only the options that both transports do.
  void open(const protocol_type& protocol = protocol_type::v4());
  void bind(const endpoint& local);

  /// Tries each address of each entry in turn, and keeps the first that works. Completes with
  /// `(error_code)`: `malformed_address`, `already_started`, `already_connected`, `rejected` as
  /// soon as a server's application refuses, or else why the last address that this machine could
  /// try failed. Every type of cancellation ends it at once, and it can then be called again.
  template <detail::text_or_tcp_address Where = endpoint_type, token_for<> Token = default_token>
  auto async_connect(const Where& where, Token&& token = {}) {
    return detail::initiate<>(
        io_, std::forward<Token>(token),
        [this](auto& op, const detail::destination& to) { start_connect(op, to); },
        detail::destination(where));
  }
  template <token_for<> Token = default_token>
  auto async_connect(const address_list& addresses, Token&& token = {}) {
    return async_connect(addresses.to_string(), std::forward<Token>(token));
  }

  /// Its blocking twins.
  template <detail::text_or_tcp_address Where = endpoint_type>
  void connect(const Where& where) {
    connect_to(detail::destination(where));
  }
  template <detail::text_or_tcp_address Where = endpoint_type>
  error_code connect(const Where& where, error_code& ec) {
    return detail::returning_error_code(ec, [&] { connect(where); });
  }
  void connect(const address_list& addresses) { connect(addresses.to_string()); }
  error_code connect(const address_list& addresses, error_code& ec) {
    return connect(addresses.to_string(), ec);
  }

  /// Complete with `(error_code, std::size_t)`, as a `stream`'s do, and take every type of
  /// cancellation. `buffers` must stay valid until then. Over TCP, a peer that dies can look like
  /// `eof`, and the first write after its close is lost without an error.
  template <detail::mutable_buffers Buffers, token_for<std::size_t> Token = default_token>
  auto async_read_some(const Buffers& buffers, Token&& token = {}) {
    return async_transfer<boost::asio::mutable_buffer>(std::forward<Token>(token), buffers);
  }

  template <detail::const_buffers Buffers, token_for<std::size_t> Token = default_token>
  auto async_write_some(const Buffers& buffers, Token&& token = {}) {
    return async_transfer<boost::asio::const_buffer>(std::forward<Token>(token), buffers);
  }

  /// Completes with `(error_code)`, as a `stream`'s does. Any cancellation loses nothing.
  template <token_for<> Token = default_token>
  auto async_wait(wait_type what, Token&& token = {}) {
    return detail::launch_on<>(io_.executor, std::forward<Token>(token),
                               [this, what]<class Handler>(Handler&& handler) {
                                 this->start_wait(std::forward<Handler>(handler), what);
                               });
  }

  /// Completes with `(error_code)`, as a `stream`'s does. Over TCP it is clear once the peer's
  /// kernel has acknowledged every byte. Terminal cancellation is an `abort`.
  template <token_for<> Token = default_token>
  auto async_close(Token&& token = {}) {
    return detail::initiate<>(io_, std::forward<Token>(token),
                              [this](auto& op) { start_close(op); });
  }

  /// Completes with `(error_code)`, as a `stream`'s does. Over TCP, a peer that has shut down its
  /// sending side counts as closed. Any cancellation loses nothing.
  template <token_for<> Token = default_token>
  auto async_wait_disconnect(Token&& token = {}) {
    return detail::initiate<>(io_, std::forward<Token>(token),
                              [this](auto& op) { start_wait_disconnect(op); });
  }

  /// As for a `stream`, on both transports.
  void shutdown(shutdown_type what);
  void close() noexcept;
  error_code close(error_code& ec) noexcept;
  void abort();
  void cancel();
  error_code cancel(error_code& ec);

  [[nodiscard]] bool is_open() const;

  /// On TCP, a peer that has shut down its sending side counts as gone.
  [[nodiscard]] bool is_connected() const;
  [[nodiscard]] std::size_t available() const;
  [[nodiscard]] bool at_mark() const;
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

  /// Why the last connect failed, with every address's cause, or what it was waiting for when it
  /// was cancelled. Once connected, the `stream`'s own.
  [[nodiscard]] rdmasio::diagnostics diagnostics() const;

  /// The last RDMA rejection of the last connect, valid until the next connect or `close`.
  [[nodiscard]] const rdmasio::rejection& rejection() const;

  [[nodiscard]] executor_type get_executor() const noexcept { return io_.executor; }

 private:
  friend acceptor;
  friend detail::internals;
  friend socket_members;
  friend option_members;
  template <class, class>
  friend class detail::connect_attempts;

  template <class Handler>
  void start_wait(Handler&& handler, wait_type what) {
    const auto start = [what]<class Given>(auto& socket, Given&& given) {
      socket.async_wait(what, std::forward<Given>(given));
    };
    if (!start_unless_tcp<Handler>(start, handler)) {
      start(*tcp(), detail::guard_cancellation(std::forward<Handler>(handler), state_));
    }
  }

  template <class Buffer>
  struct transferring {
    using executor_type = any_stream::executor_type;

    [[nodiscard]] executor_type get_executor() const noexcept { return self->get_executor(); }

    template <class Handler, class Buffers, class... Flags>
    void operator()(Handler&& handler, const Buffers& buffers, Flags... flags) const {
      const auto start = [&]<class Given>(auto& socket, Given&& given) {
        if constexpr (std::same_as<Buffer, boost::asio::mutable_buffer>) {
          socket.async_receive(buffers, flags..., std::forward<Given>(given));
        } else {
          socket.async_send(buffers, flags..., std::forward<Given>(given));
        }
      };
      if (self->start_unless_tcp<Handler>(start, handler)) {
        return;
      }
      detail::start_tcp_transfer(
          self->io_.executor, self->direction(detail::wait_type_for<Buffer>),
          boost::asio::buffer_size(buffers) == 0, (((flags & message_peek) != 0) || ...),
          std::forward<Handler>(handler), [&]<class Given>(Given&& given) {
            start(*self->tcp(),
                  detail::guard_cancellation(std::forward<Given>(given), self->state_));
          });
    }

    any_stream* self;
  };

  /// `flags` are none or one.
  template <class Buffer, class Token, class Buffers, class... Flags>
  auto async_transfer(Token&& token, const Buffers& buffers, Flags... flags) {
    return detail::launch<std::size_t>(transferring<Buffer>{this}, std::forward<Token>(token),
                                       buffers, flags...);
  }

  /// Takes `handler`, unless it returns false.
  template <class Handler, class Start>
  bool start_unless_tcp(const Start& start, std::remove_reference_t<Handler>& handler) const {
    if (stream* const over_rdma = rdma()) {
      start(*over_rdma, std::forward<Handler>(handler));
    } else if (tcp() == nullptr) {
      stream unconnected = stand_in();
      start(unconnected, std::forward<Handler>(handler));
    } else {
      return false;
    }
    return true;
  }

  /// A `stream` with the settings of this object, for calls that come before it is connected.
  [[nodiscard]] stream stand_in() const;
  [[nodiscard]] std::shared_ptr<detail::tcp_direction> direction(wait_type which) const;
  [[nodiscard]] detail::any_stream_state& unspent_state();

  void start_connect(detail::operation& op, const detail::destination& to);
  void start_close(detail::operation& op);
  void start_wait_disconnect(detail::operation& op);

  void connect_to(const detail::destination& to);
  template <class Buffer>
  std::size_t transfer(std::span<const Buffer> buffers, message_flags flags, error_code* ec);
  void wait_for(wait_type what, error_code* ec);

  /// Closes and opens it, and keeps the expiry.
  void reopen();
  void set_expiry(std::optional<std::chrono::steady_clock::time_point> when);
  void set_erased(const detail::socket_option& option);
  void get_erased(detail::socket_option& option) const;
  void set_non_blocking(bool mode);
  [[nodiscard]] bool is_non_blocking() const;
  [[nodiscard]] protocol_type option_protocol() const;

  /// Calls `call` with the socket in use, or else with the `stand_in`.
  template <class Call>
  auto with_socket(Call call) const;

  detail::bound_executor io_;
  any_stream_options options_;
  std::shared_ptr<detail::any_stream_state> state_;
};

struct any_acceptor_options {
  any_stream_options socket{};
  acceptor_options listening{};

  /// Returns whether to take a client. An RDMA client that is refused gets `rejected`, and does not
  /// fall back; a TCP client is reset. It runs on the acceptor's executor, or in a blocking
  /// accept; throwing drops a client.
  std::function<bool(const endpoint& client)> admit{};
};

/// `any_stream::acceptor`: listens on every address of a list that this machine can serve, and
/// on each of the others as soon as it can. It has the members of `tcp::acceptor`, and its sockets
/// inherit its options. Distinct objects are thread-safe, a shared one is not.
template <>
class basic_acceptor<any_stream> : public acceptor_members<basic_acceptor<any_stream>, any_stream> {
 public:
  using executor_type = any_stream::executor_type;

  explicit basic_acceptor(const executor_argument& executor,
                          const any_acceptor_options& options = {});

  /// Opens it.
  template <std::same_as<protocol_type> Protocol>
  basic_acceptor(const executor_argument& executor, const Protocol& protocol)
      : basic_acceptor(executor) {
    open(protocol);
  }

  /// Looks names up and listens, synchronously. It throws only if no address works. iWARP shares
  /// its ports with TCP, so give the two schemes different ones: if they clash, TCP wins.
  basic_acceptor(const executor_argument& executor, const address_list& addresses,
                 const any_acceptor_options& options = {});

  /// Opens, binds and listens.
  template <detail::tcp_address Where = endpoint_type>
  basic_acceptor(const executor_argument& executor, const Where& local,
                 const any_acceptor_options& options = {})
      : basic_acceptor(executor, options) {
    listen_at(local, true);
  }
  template <detail::tcp_address Where = endpoint_type, std::same_as<bool> Bool>
  basic_acceptor(const executor_argument& executor, const Where& local, Bool reuse)
      : basic_acceptor(executor) {
    listen_at(local, reuse);
  }

  basic_acceptor(basic_acceptor&& other) noexcept;
  basic_acceptor& operator=(basic_acceptor&& other) noexcept;
  ~basic_acceptor() { close(); }

  using acceptor_members::bind;
  using acceptor_members::cancel;
  using acceptor_members::close;
  using acceptor_members::local_endpoint;
  using acceptor_members::open;

  /// Asio's steps, which `listen()` follows. It takes the port for TCP, which must work, and for
  /// RDMA wherever an `any_stream` would use it. It is `address_in_use` if either has a listener.
  void open(const protocol_type& protocol = protocol_type::v4());
  void bind(const endpoint& local);

  /// Aborts the pending asynchronous operations.
  void cancel();

  /// Also drops the clients that were not handed out yet.
  void close() noexcept;

  [[nodiscard]] bool is_open() const noexcept { return state_ != nullptr; }

  /// Its first TCP address, or without one its first RDMA address.
  [[nodiscard]] endpoint_type local_endpoint() const;

  /// The numeric addresses that it listens on now, with the ports that were picked for port 0.
  [[nodiscard]] address_list local_addresses() const;

  /// The failure of each address that it does not listen on.
  [[nodiscard]] std::vector<rdmasio::diagnostics> passed_over() const;

  /// The last failure of a client or a listening address.
  [[nodiscard]] rdmasio::diagnostics diagnostics() const;

  [[nodiscard]] executor_type get_executor() const noexcept { return io_.executor; }

 private:
  friend acceptor_members;
  friend option_members;

  class state;

  [[nodiscard]] any_stream make_socket(const executor_type& executor) const {
    return any_stream(executor, options_->socket);
  }

  template <class Token>
  auto async_accept_new(const executor_type& target, Token&& token) {
    return detail::initiate<any_stream>(
        io_, std::forward<Token>(token),
        [this](auto& op, const executor_type& chosen) { this->start_accept(op, chosen); }, target);
  }

  template <class Token>
  auto async_accept_into(any_stream& peer, Token&& token) {
    return detail::initiate<>(io_, std::forward<Token>(token),
                              [this, &peer](auto& op) { this->start_accept(op, peer); });
  }

  /// Throws `bad_descriptor` unless it is open.
  [[nodiscard]] std::shared_ptr<state> opened(std::string_view step) const;

  /// Throws unless it can accept into `peer`, or wait for `what`.
  [[nodiscard]] std::shared_ptr<state> listening(const any_stream* peer,
                                                 wait_type what = wait_read) const;

  void listen_at(const endpoint_type& local, bool reuse);
  void listen_as_bound(int backlog);
  void start_accept(detail::operation_for<any_stream>& op, const executor_type& target);
  void start_accept(detail::operation& op, any_stream& peer);
  void start_wait(detail::operation& op, wait_type what);
  void accept_into(any_stream& peer, error_code* ec);
  void wait_for(wait_type what, error_code* ec);
  void set_erased(detail::socket_option option);
  void get_erased(detail::socket_option& option) const;
  void set_non_blocking(bool mode);
  [[nodiscard]] bool is_non_blocking() const;
  [[nodiscard]] static protocol_type option_protocol() noexcept { return protocol_type::v4(); }

  detail::bound_executor io_;
  std::shared_ptr<const any_acceptor_options> options_;
  std::shared_ptr<state> state_;
};

}  // namespace rdmasio
