#pragma once

#include <boost/asio/append.hpp>
#include <boost/asio/error.hpp>
#include <boost/asio/post.hpp>
#include <concepts>
#include <memory>
#include <rdmasio/acceptor.hpp>
#include <rdmasio/acceptor_members.hpp>
#include <rdmasio/connected_socket.hpp>
#include <rdmasio/detail/socket_listener.hpp>
#include <type_traits>
#include <utility>

namespace rdmasio {

/// Listens for `stream` or `channel` clients; use it as `stream::acceptor` or `channel::acceptor`.
/// It has the members of `tcp::acceptor`, and its sockets inherit its options. Addresses are as for
/// `acceptor`. A client with another protocol is rejected with a text reason, and no accept
/// completes for it. Distinct objects are thread-safe, a shared one is not.
template <class Socket>
class basic_acceptor : public acceptor_members<basic_acceptor<Socket>, Socket> {
  using members = acceptor_members<basic_acceptor, Socket>;

 public:
  using executor_type = acceptor::executor_type;
  using native_handle_type = rdma_cm_id*;
  using options_type = typename Socket::options_type;

  /// `options` are for the sockets that an accept makes.
  explicit basic_acceptor(const executor_argument& executor, const options_type& options = {})
      : io_(detail::bind_to_engine(executor.get())), options_(options) {
    static_cast<void>(Socket(executor, options));  // Validates the options once, up front.
  }

  /// Opens it.
  template <std::same_as<boost::asio::ip::tcp> Protocol>
  basic_acceptor(const executor_argument& executor, const Protocol& protocol)
      : basic_acceptor(executor) {
    open(protocol);
  }

  /// Listens at once; see `listen`.
  basic_acceptor(const executor_argument& executor, const endpoint& local,
                 const options_type& options = {}, const acceptor_options& listening = {})
      : basic_acceptor(executor, options) {
    listen(local, listening);
  }

  /// The same. A port is free as soon as it is closed, so `reuse_address` changes nothing.
  template <std::same_as<bool> Bool>
  basic_acceptor(const executor_argument& executor, const endpoint& local, Bool reuse_address)
      : basic_acceptor(executor, local) {
    this->set_option(boost::asio::socket_base::reuse_address(reuse_address));
  }

  // The source keeps its executor.
  basic_acceptor(basic_acceptor&& other) noexcept
      // NOLINTNEXTLINE(performance-move-constructor-init)
      : io_(other.io_), options_(other.options_), state_(std::move(other.state_)) {}
  basic_acceptor& operator=(basic_acceptor&& other) noexcept {
    if (this != &other) {
      close();
      io_ = other.io_;
      options_ = other.options_;
      state_ = std::move(other.state_);
    }
    return *this;
  }
  basic_acceptor(const basic_acceptor&) = delete;
  basic_acceptor& operator=(const basic_acceptor&) = delete;
  ~basic_acceptor() { close(); }

  using members::bind;
  using members::cancel;
  using members::close;
  using members::listen;
  using members::local_endpoint;
  using members::open;

  /// Synchronous. Fails with `address_in_use`, `no_device`, `no_device_for_address` or
  /// `already_open`, and can then be tried again. Port 0 picks a free port.
  void listen(const endpoint& local, const acceptor_options& options = {}) {
    shared()->listen(local, options);
  }
  void listen(const endpoint& local, const acceptor_options& options, error_code& ec) {
    detail::with_error_code(ec, [&] { listen(local, options); });
  }

  /// The same in Asio's steps: `open`, `bind`, and `listen()`. A backlog can only raise the default
  /// `acceptor_options::max_pending`.
  void open(const boost::asio::ip::tcp& protocol = boost::asio::ip::tcp::v4()) {
    shared()->open(protocol);
  }
  void bind(const endpoint& local) { shared()->bind(local); }

  /// Completes with `(error_code, connection_request)`, for a server that decides whom to admit:
  /// reject it, or make a socket from it and call that one's `async_accept`. Errors and
  /// cancellation are as for `acceptor::async_next_request`.
  template <token_for<connection_request> Token = default_token>
  auto async_next_request(Token&& token = {}) {
    shared()->stop_accepting_ahead();
    return state_->requests.async_next_request(std::forward<Token>(token));
  }

  /// Aborts the pending asynchronous operations. The acceptor keeps listening.
  void cancel() { shared()->cancel(); }

  /// Also rejects the clients that were not handed out yet.
  void close() {
    if (state_) {
      state_->close();
    }
  }

  [[nodiscard]] bool is_open() const { return state_ && state_->is_open(); }
  [[nodiscard]] endpoint local_endpoint() const { return shared()->local_endpoint(); }
  [[nodiscard]] executor_type get_executor() const noexcept { return io_.executor; }
  [[nodiscard]] rdma_cm_id* native_handle() const { return shared()->requests.native_handle(); }

  /// The last failure, or why an accept last had to refuse a client.
  [[nodiscard]] rdmasio::diagnostics diagnostics() const {
    return shared()->requests.diagnostics();
  }

 private:
  friend members;
  friend option_members<basic_acceptor>;
  friend detail::internals;

  using state = detail::socket_listener;

  [[nodiscard]] Socket make_socket(const executor_type& executor) const {
    return Socket(executor, options_);
  }

  template <class Token>
  auto async_accept_new(const executor_type& target, Token&& token) {
    shared()->note_target(target);
    return detail::compose<Socket>(io_.executor, std::forward<Token>(token),
                                   accepting<Socket>{state_, make_socket(target)});
  }

  template <class Token>
  auto async_accept_into(Socket& peer, Token&& token) {
    shared()->note_target(peer.get_executor());
    return detail::compose<>(io_.executor, std::forward<Token>(token),
                             accepting<Socket*>{state_, &peer});
  }

  void listen_as_bound(int backlog) { shared()->listen(backlog); }
  void accept_into(Socket& peer, error_code* ec) { std::shared_ptr(shared())->accept(peer, ec); }
  void wait_for(members::wait_type what, error_code* ec) {
    std::shared_ptr(shared())->wait(what, ec);
  }
  void start_wait(detail::operation& op, members::wait_type what) {
    shared()->start_wait(op, what);
  }
  void set_erased(detail::socket_option option) { shared()->set_option(std::move(option)); }
  void get_erased(detail::socket_option& option) const { shared()->get_option(option); }
  void set_non_blocking(bool mode) { shared()->non_blocking(mode); }
  [[nodiscard]] bool is_non_blocking() const { return state_ && state_->non_blocking(); }
  [[nodiscard]] static boost::asio::ip::tcp option_protocol() noexcept {
    return boost::asio::ip::tcp::v4();
  }

  /// `Peer` is the socket to hand over, or a pointer to the caller's.
  template <class Peer>
  struct accepting {
    template <class Self>
    void operator()(Self& self) {
      self.reset_cancellation_state(boost::asio::enable_total_cancellation());
      interruptions_before = owner->interruptions;
      if (socket().is_open()) {
        const executor_type executor = owner->requests.get_executor();  // Before `self` moves.
        boost::asio::post(
            executor,
            boost::asio::append(std::move(self), error_code(boost::asio::error::already_open),
                                connection_request()));
      } else {
        owner->requests.async_next_request(std::move(self));
      }
    }

    template <class Self>
    void operator()(Self& self, error_code outcome, connection_request request) {
      if (outcome) {
        complete(self, outcome);
        return;
      }
      const auto [failure, lacks_queues, is_misplaced] = owner->admit(socket(), std::move(request));
      if (is_misplaced) {
        const detail::cause_scope explained(&failure);
        complete(self, failure.code);
      } else if (failure.code) {
        owner->note_refusal(failure, false);
        take_next_client(self);
      } else if (lacks_queues) {
        socket().async_finish_admitting(std::move(self));
      } else {
        complete(self, {});
      }
    }

    template <class Self>
    void operator()(Self& self, error_code outcome) {
      if (outcome == boost::asio::error::operation_aborted) {
        complete(self, outcome);  // The caller has closed its socket, which may be gone.
      } else if (outcome) {
        owner->note_refusal(socket().diagnostics(), true);
        take_next_client(self);
      } else if (owner->requests.is_open()) {
        complete(self, {});
      } else {
        socket().abort();
        complete(self, boost::asio::error::operation_aborted);
      }
    }

    template <class Self>
    void take_next_client(Self& self) {
      if (!self.cancelled() && owner->interruptions == interruptions_before &&
          owner->requests.is_open()) {
        owner->requests.async_next_request(std::move(self));
      } else {
        complete(self, boost::asio::error::operation_aborted);
      }
    }

    template <class Self>
    void complete(Self& self, error_code outcome) {
      if constexpr (std::is_pointer_v<Peer>) {
        self.complete(outcome);
      } else {
        Socket accepted(std::move(peer));
        self.complete(outcome, std::move(accepted));
      }
    }

    Socket& socket() {
      if constexpr (std::is_pointer_v<Peer>) {
        return *peer;
      } else {
        return peer;
      }
    }

    std::shared_ptr<state> owner;
    Peer peer;
    unsigned interruptions_before = 0;
  };

  [[nodiscard]] const std::shared_ptr<state>& shared() const {
    if (!state_) {
      state_ = std::make_shared<state>(std::make_shared<Socket>(io_.executor, options_),
                                       Socket::codec());
    }
    return state_;
  }

  detail::bound_executor io_;
  options_type options_;
  mutable std::shared_ptr<state> state_;
};

}  // namespace rdmasio
