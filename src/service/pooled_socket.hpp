#pragma once

#include <algorithm>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <memory>
#include <rdmasio/connection_pool.hpp>
#include <rdmasio/detail/saturate.hpp>
#include <rdmasio/timeout.hpp>

#include "service/abort_socket.hpp"
#include "service/connection_pool_core.hpp"

namespace rdmasio::detail {

template <class Socket>
class pooled_socket final : public pooled,
                            public std::enable_shared_from_this<pooled_socket<Socket>> {
 public:
  using shared_options = std::shared_ptr<const connection_pool_options<Socket>>;

  pooled_socket(const asio::any_io_executor& executor, shared_options options)
      : options_(std::move(options)),
        engine_(io_engine::of(executor)),
        socket_(executor, options_->socket) {}

  asio::awaitable<void> connect([[maybe_unused]] scheme over, endpoint where) override {
    [[maybe_unused]] const clock::time_point start = clock::now();
    typename connection_pool_options<Socket>::target_type target;
    if constexpr (takes_tcp<Socket>) {
      target = address_list(where, over);
    } else {
      target = where;
    }
    if (options_->connect) {
      co_await options_->connect(socket_, target);
    } else {
      co_await socket_.async_connect(target);
    }
    if constexpr (takes_tcp<Socket>) {
      if (is_on_probation && socket_.tcp() != nullptr) {
        co_await outlast_probation(clock::now() - start);
      }
    }
  }

  void abort() override { abort_socket(socket_); }

  void close() override {
    if constexpr (std::same_as<Socket, connection>) {
      // Its `close` would drop the sends that the device has not finished.
      if (!engine_->is_abandoned() && !has_context_ended() && socket_.is_connected()) {
        socket_.async_disconnect([self = this->shared_from_this()](error_code /*logged*/) {});
        return;
      }
    }
    socket_.close();
  }

  void forget_borrower() override {
    if constexpr (requires { socket_.expires_never(); }) {
      socket_.expires_never();
    }
  }

  [[nodiscard]] socket_condition condition() override {
    socket_condition now = condition_of(socket_);
    if constexpr (std::same_as<Socket, connection>) {
      // Such a connection is not leased again, so nobody misses the message.
      now.has_unread = was_leased && socket_.try_receive();
    }
    return now;
  }

  [[nodiscard]] diagnostics explanation() const override { return socket_.diagnostics(); }
  [[nodiscard]] rejection last_rejection() const override { return socket_.rejection(); }
  [[nodiscard]] void* socket() override { return &socket_; }
  void count_in(socket_account& account) override { account.add(socket_); }

 private:
  using clock = std::chrono::steady_clock;

  /// A server's reset takes about as long as the connect did, and its application needs a moment.
  asio::awaitable<void> outlast_probation(clock::duration connecting) {
    if (const socket_condition now = condition_of(socket_); !now.is_unanswered && !now.is_over) {
      co_return;
    }
    constexpr std::chrono::milliseconds moment{100};
    const clock::duration left = saturate(options_->limits.connect_timeout) - connecting;
    error_code outcome;
    co_await socket_.async_wait_disconnect(
        timeout(std::min<clock::duration>(2 * connecting + moment, left / 2),
                asio::redirect_error(asio::use_awaitable, outcome)));
    if (condition_of(socket_).has_peer_left) {
      fail(asio::error::connection_reset, {}, {}, std::string(dropped_by_server));
    }
  }

  [[nodiscard]] bool has_context_ended() const {
    const auto held = engine_->lock();
    return engine_->is_shut_down();
  }

  shared_options options_;
  std::shared_ptr<io_engine> engine_;
  Socket socket_;
};

}  // namespace rdmasio::detail
