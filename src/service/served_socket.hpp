#pragma once

#include <boost/asio/bind_executor.hpp>
#include <rdmasio/server.hpp>

#include "service/abort_socket.hpp"
#include "service/any_stream_state.hpp"
#include "service/session.hpp"
#include "service/socket_condition.hpp"
#include "verbs/internals.hpp"

namespace rdmasio::detail {

template <class Socket>
Socket open_socket(const asio::any_io_executor& executor, arrival client,
                   const typename Socket::options_type& options) {
  if constexpr (std::derived_from<Socket, connected_socket>) {
    Socket socket(executor, options);
    internals::adopt(socket, std::get<connection_request>(client),
                     queue_creation::may_wait_for_accept);
    return socket;
  } else if constexpr (!takes_tcp<Socket>) {
    return Socket(executor, std::get<connection_request>(std::move(client)), options);
  } else if (auto* const socket = std::get_if<tcp_socket>(&client)) {
    return Socket(moved_to(executor, std::move(*socket)), options);
  } else {
    return Socket(open_socket<stream>(executor, std::move(client), options.rdma), options);
  }
}

template <class Socket>
class served final : public served_socket {
 public:
  using handler_type = typename server<Socket>::handler_type;

  served(Socket socket, const handler_type& handler)
      : socket_(std::move(socket)), executor_(socket_.get_executor()), handler_(handler) {}

  connection_label count_in(socket_account& account) override { return account.add(socket_); }

  asio::awaitable<void> serve() override {
    if constexpr (std::derived_from<Socket, connected_socket>) {
      co_await socket_.async_accept();
    } else if constexpr (takes_tcp<Socket>) {
      if (stream* const over_rdma = socket_.rdma()) {
        co_await over_rdma->async_accept();
      }
    }
    co_await handler_(socket_);
  }

  bool close_in_order(std::function<void(error_code)> done) override {
    const socket_condition before = condition_of(socket_);
    auto on_closed = asio::bind_executor(
        executor_, [this, before, then = std::move(done)](const error_code& outcome) {
          then(is_loss(before, outcome) ? outcome : error_code());
        });
    if constexpr (std::same_as<Socket, connection>) {
      if (before.is_over) {
        return false;
      }
      socket_.async_disconnect(std::move(on_closed));
    } else {
      if (!socket_.is_open()) {
        return false;
      }
      if constexpr (takes_tcp<Socket>) {
        internals::state_of(socket_)->spare_other_holders();
      }
      socket_.async_close(std::move(on_closed));
    }
    return true;
  }

  void abort() override { abort_socket(socket_); }
  [[nodiscard]] diagnostics explanation() const override { return socket_.diagnostics(); }

  [[nodiscard]] bool may_have_reported(const error_code& code) override {
    const socket_condition now = condition_of(socket_);
    return now.is_over || (code == asio::error::eof && now.has_reported_end);
  }

 private:
  /// Whether a close that began in the state `before` has lost a reply that the client wanted.
  [[nodiscard]] bool is_loss(const socket_condition& before, const error_code& outcome) const {
    if (!outcome || outcome == asio::error::operation_aborted ||
        (!before.is_over && !before.has_unconfirmed_writes)) {
      return false;
    }
    if constexpr (std::same_as<Socket, connection>) {
      // A client that leaves as soon as it has its reply may take the proof of delivery along.
      return socket_.diagnostics().code != asio::error::eof;
    } else {
      const bool is_by_client = outcome == asio::error::connection_reset ||
                                (outcome == error::undelivered && before.is_over);
      return !(before.has_peer_left && is_by_client);
    }
  }

  Socket socket_;
  asio::any_io_executor executor_;  // The handler may move the socket away, or replace it.
  const handler_type& handler_;     // Its owner outlives this.
};

}  // namespace rdmasio::detail
