#pragma once

#include <atomic>
#include <boost/asio/append.hpp>
#include <boost/asio/compose.hpp>
#include <boost/asio/error.hpp>
#include <boost/asio/post.hpp>
#include <memory>
#include <rdmasio/acceptor.hpp>
#include <rdmasio/connected_socket.hpp>
#include <type_traits>
#include <utility>

namespace rdmasio {

/// Listens for `stream` or `channel` clients; use it as `stream::acceptor` or `channel::acceptor`.
/// Addresses are as for `acceptor`. A client with another protocol is rejected with a text reason,
/// and no accept completes for it. Distinct objects are thread-safe, a shared one is not.
template <class Socket>
class basic_acceptor {
 public:
  using executor_type = acceptor::executor_type;
  using options_type = typename Socket::options_type;

  /// `options` are for the sockets that `async_accept` makes.
  explicit basic_acceptor(const executor_argument& executor, const options_type& options = {})
      : executor_(executor.get()), options_(options) {
    static_cast<void>(Socket(executor_, options));  // Validates the options once, up front.
  }

  /// Listens at once; see `listen`.
  basic_acceptor(const executor_argument& executor, const endpoint& local,
                 const options_type& options = {}, const acceptor_options& listening = {})
      : basic_acceptor(executor, options) {
    listen(local, listening);
  }

  // The source keeps its executor.
  basic_acceptor(basic_acceptor&& other) noexcept
      // NOLINTNEXTLINE(performance-move-constructor-init)
      : executor_(other.executor_), options_(other.options_), state_(std::move(other.state_)) {}
  basic_acceptor& operator=(basic_acceptor&& other) noexcept {
    if (this != &other) {
      close();
      executor_ = other.executor_;
      options_ = other.options_;
      state_ = std::move(other.state_);
    }
    return *this;
  }
  basic_acceptor(const basic_acceptor&) = delete;
  basic_acceptor& operator=(const basic_acceptor&) = delete;
  ~basic_acceptor() { close(); }

  /// Synchronous. Fails with `address_in_use`, `no_device`, `no_device_for_address` or
  /// `already_open`, and can then be tried again. Port 0 picks a free port.
  void listen(const endpoint& local, const acceptor_options& options = {}) {
    shared()->listener.listen(local, options);
  }
  void listen(const endpoint& local, const acceptor_options& options, error_code& ec) {
    shared()->listener.listen(local, options, ec);
  }

  /// Completes with `(error_code, Socket)`: the next client, ready for use. Its handshake ends in
  /// the background, so a slow client delays no other; if that fails, its first read says so. A
  /// client for which resources are lacking is refused and logged, and the wait goes on. It fails
  /// with `bad_descriptor` unless it listens, or `device_removed`. Any cancellation loses nothing.
  template <token_for<Socket> Token = default_token>
  auto async_accept(Token&& token = {}) {
    return async_accept(executor_, std::forward<Token>(token));
  }

  /// The same, with the socket on another executor, which may be of another context.
  template <class Executor, token_for<Socket> Token = default_token>
    requires std::convertible_to<Executor, executor_argument>
  auto async_accept(Executor&& executor, Token&& token = {}) {
    const executor_argument target(std::forward<Executor>(executor));
    return boost::asio::async_compose<Token, void(error_code, Socket)>(
        accepting<Socket>{shared(), Socket(target, options_)}, token, executor_);
  }

  /// The same into `peer`, with its executor and options; it must stay where it is until then.
  /// Completes with `(error_code)`: `already_open` if it is.
  template <token_for<> Token = default_token>
  auto async_accept(Socket& peer, Token&& token = {}) {
    return boost::asio::async_compose<Token, void(error_code)>(accepting<Socket*>{shared(), &peer},
                                                               token, executor_);
  }

  /// Completes with `(error_code, connection_request)`, for a server that decides whom to admit:
  /// reject it, or make a socket from it and call that one's `async_accept`. Errors and
  /// cancellation are as for `acceptor::async_next_request`.
  template <token_for<connection_request> Token = default_token>
  auto async_next_request(Token&& token = {}) {
    return shared()->listener.async_next_request(std::forward<Token>(token));
  }

  /// Aborts the pending waits. The acceptor keeps listening.
  void cancel() {
    ++shared()->interruptions;
    state_->listener.cancel();
  }
  void cancel(error_code& ec) {
    cancel();
    ec.clear();
  }

  /// Also rejects the clients that were not handed out yet.
  void close() {
    if (state_) {
      ++state_->interruptions;
      state_->listener.close();
    }
  }
  void close(error_code& ec) {
    close();
    ec.clear();
  }

  [[nodiscard]] bool is_open() const { return state_ && state_->listener.is_open(); }
  [[nodiscard]] endpoint local_endpoint() const { return shared()->listener.local_endpoint(); }
  [[nodiscard]] executor_type get_executor() const noexcept { return executor_; }
  [[nodiscard]] rdma_cm_id* native_handle() const { return shared()->listener.native_handle(); }

  /// The last failure, or why `async_accept` last had to refuse a client.
  [[nodiscard]] rdmasio::diagnostics diagnostics() const {
    return shared()->listener.diagnostics();
  }

 private:
  /// Pending accepts share it, as they may outlive a move or the acceptor itself.
  struct state {
    explicit state(const executor_type& executor) : listener(executor, Socket::codec()) {}

    acceptor listener;
    /// Counts `cancel` and `close`, for an accept that is waiting for its socket just then.
    std::atomic<unsigned> interruptions = 0;
  };

  /// `Peer` is the socket to hand over, or a pointer to the caller's.
  template <class Peer>
  struct accepting {
    template <class Self>
    void operator()(Self& self) {
      self.reset_cancellation_state(boost::asio::enable_total_cancellation());
      interruptions_before = owner->interruptions;
      if (socket().is_open()) {
        const executor_type executor = owner->listener.get_executor();  // Before `self` moves.
        boost::asio::post(
            executor,
            boost::asio::append(std::move(self), error_code(boost::asio::error::already_open),
                                connection_request()));
      } else {
        owner->listener.async_next_request(std::move(self));
      }
    }

    template <class Self>
    void operator()(Self& self, error_code outcome, connection_request request) {
      if (outcome) {
        complete(self, outcome);
        return;
      }
      const auto [failure, lacks_queues] =
          socket().admit(std::move(request), detail::queue_creation::may_wait_for_accept);
      if (failure.code) {
        owner->listener.note_refusal(failure, false);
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
        owner->listener.note_refusal(socket().diagnostics(), true);
        take_next_client(self);
      } else if (owner->listener.is_open()) {
        complete(self, {});
      } else {
        socket().abort();
        complete(self, boost::asio::error::operation_aborted);
      }
    }

    template <class Self>
    void take_next_client(Self& self) {
      if (!self.cancelled() && owner->interruptions == interruptions_before &&
          owner->listener.is_open()) {
        owner->listener.async_next_request(std::move(self));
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
      state_ = std::make_shared<state>(executor_);
    }
    return state_;
  }

  executor_type executor_;
  options_type options_;
  mutable std::shared_ptr<state> state_;
};

}  // namespace rdmasio
