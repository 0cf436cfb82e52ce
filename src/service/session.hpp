#pragma once

#include <boost/asio/awaitable.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <cstdint>
#include <functional>
#include <memory>

#include "core/failure.hpp"
#include "service/listener.hpp"

namespace rdmasio::detail {

/// A server's socket of any type, with the application's coroutine.
class served_socket {
 public:
  virtual ~served_socket() = default;
  virtual asio::awaitable<void> serve() = 0;

  /// Returns false, and never calls `done`, if there is nothing to wait for.
  virtual bool close_in_order(std::function<void()> done) = 0;
  virtual void abort() = 0;

  /// Whether an `eof` or `broken_pipe` can have come from this socket.
  [[nodiscard]] virtual bool has_client_finished() const = 0;
  [[nodiscard]] virtual diagnostics explanation() const = 0;
};

using socket_opener =
    std::function<std::unique_ptr<served_socket>(const asio::any_io_executor&, arrival)>;

struct session_end {
  diagnostics failure{};
  bool was_cut_off = false;
};

/// One client of a server, from its admission until its socket has closed. Its pending handlers
/// keep it alive. Its members must be called on its executor, which never runs two handlers at
/// once.
class session : public std::enable_shared_from_this<session> {
 public:
  session(asio::any_io_executor executor, std::function<void(const session_end&)> on_end)
      : executor_(std::move(executor)), on_end_(std::move(on_end)) {}

  void run(const socket_opener& open, arrival client);
  void ask_to_finish();
  void cut_off();

 private:
  enum class phase : std::uint8_t { opening, serving, closing, ended };

  void on_served(const std::exception_ptr& thrown);
  [[nodiscard]] bool is_expected(const error_code& ending) const;
  [[nodiscard]] diagnostics describe(const std::exception_ptr& thrown) const;
  void end(diagnostics failure = {});

  const asio::any_io_executor executor_;
  std::function<void(const session_end&)> on_end_;
  endpoint peer_;
  std::unique_ptr<served_socket> socket_;
  asio::cancellation_signal signal_;
  phase phase_ = phase::opening;
  bool was_asked_to_finish_ = false;
  bool was_cut_off_ = false;
};

}  // namespace rdmasio::detail
