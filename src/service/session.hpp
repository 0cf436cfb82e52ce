#pragma once

#include <boost/asio/awaitable.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <cstdint>
#include <functional>
#include <memory>

#include "core/failure.hpp"
#include "service/listener.hpp"
#include "service/socket_account.hpp"

namespace rdmasio::detail {

/// A server's socket of any type, with the application's coroutine.
class served_socket {
 public:
  virtual ~served_socket() = default;
  virtual connection_label count_in(socket_account& account) = 0;
  virtual asio::awaitable<void> serve() = 0;

  /// `done` gets an error if a reply was lost. Returns false, and never calls `done`, if there is
  /// nothing to wait for.
  virtual bool close_in_order(std::function<void(error_code)> done) = 0;
  virtual void abort() = 0;

  /// Whether `code`, which is `eof` or `broken_pipe`, can have come from this socket.
  [[nodiscard]] virtual bool may_have_reported(const error_code& code) = 0;
  [[nodiscard]] virtual diagnostics explanation() const = 0;
};

using socket_opener = std::function<std::unique_ptr<served_socket>(
    const asio::any_io_executor&, arrival, const connection_label&)>;

struct session_end {
  connection_label client{};
  diagnostics failure{};
  bool was_cut_off = false;
};

/// One client of a server, from its admission until its socket has closed. Its pending handlers
/// keep it alive. Its members must be called on its executor, which never runs two handlers at
/// once.
class session : public std::enable_shared_from_this<session> {
 public:
  session(asio::any_io_executor executor, const connection_label& client,
          std::function<void(const session_end&)> on_end)
      : executor_(std::move(executor)), on_end_(std::move(on_end)), client_(client) {}
  session(const session&) = delete;
  session& operator=(const session&) = delete;

  /// It goes before its end if the context does, or if one of its handlers runs out of memory. A
  /// reply that is not finished must not then look complete, nor its place stay taken.
  ~session();

  void run(const socket_opener& open, socket_account& account, arrival client);
  void ask_to_finish();
  void cut_off();

 private:
  enum class phase : std::uint8_t { opening, serving, closing, ended };

  void on_served(const std::exception_ptr& thrown);
  void on_closed(const error_code& loss);
  [[nodiscard]] bool is_expected(const error_code& ending) const;
  [[nodiscard]] diagnostics describe(const std::exception_ptr& thrown) const;
  [[nodiscard]] diagnostics with_explanation(diagnostics cause) const;
  void end(diagnostics failure = {});

  const asio::any_io_executor executor_;
  const fork_detector forks_;  // A child must not abort its parent's clients.
  std::function<void(const session_end&)> on_end_;
  connection_label client_;
  std::unique_ptr<served_socket> socket_;
  asio::cancellation_signal signal_;
  phase phase_ = phase::opening;
  bool has_begun_ = false;
  bool is_reply_complete_ = false;
  bool was_asked_to_finish_ = false;
  bool was_cut_off_ = false;
};

}  // namespace rdmasio::detail
