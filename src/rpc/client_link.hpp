#pragma once

#include <functional>
#include <vector>

#include "rpc/client_socket.hpp"
#include "rpc/outgoing_call.hpp"
#include "verbs/node_pool.hpp"

namespace rdmasio::detail::calls {

/// What a client and its links share.
struct call_queue {
  explicit call_queue(io_engine& on) : engine(on), pool(on.service<node_pool<outgoing_call>>()) {}

  /// Completes a call that is in `unsent`.
  void finish_unsent(outgoing_call& call, diagnostics outcome) noexcept;

  io_engine& engine;
  node_pool<outgoing_call>& pool;
  operation_queue<outgoing_call> unsent;
};

/// The client's end of a connection. It sends calls from the queue until the server says goodbye.
/// It is made under the engine's lock, and destroyed outside it once it has ended.
class client_link final : public link {
 public:
  /// `on_change` is called when it stops taking calls, and when it ends.
  client_link(call_queue& calls, loan& socket, std::function<void()> on_change);
  ~client_link() override;

  [[nodiscard]] bool takes_calls() const noexcept {
    return !has_ended() && !rules().has_said_goodbye(side::server);
  }
  [[nodiscard]] const client_socket& socket() const noexcept { return socket_; }

  /// The queue has changed.
  void on_unsent_changed() noexcept;

  /// Gives up a call that was sent.
  void cancel(outgoing_call& call) noexcept;

 private:
  void on_frame(const frame& next, exchange* of, std::span<const std::byte> body) override;
  void advance(exchange& each) override;
  bool write_next() override;
  void after_run() override;
  void on_ended() noexcept override;
  [[nodiscard]] wait awaited(const progress& seen) const noexcept override;
  [[nodiscard]] bool needs_context() const noexcept override {
    return pending_ != 0 || !calls_.unsent.empty();
  }

  void send(outgoing_call& call);
  void on_begin(outgoing_call& call, std::size_t size);
  void on_reply(outgoing_call& call, const frame& reply, std::span<const std::byte> body);
  void keep_result(outgoing_call& call, std::span<const std::byte> body);
  void give_up(outgoing_call& call, error_code why);
  void complete(outgoing_call& call) noexcept;
  [[nodiscard]] std::string step_of(const outgoing_call& call) const;

  call_queue& calls_;
  client_socket& socket_;
  loan loan_;
  std::function<void()> on_change_;
  std::vector<std::uint16_t> free_slots_;
  std::chrono::nanoseconds refreshed_{};
  std::size_t slots_ = 0;    // That have ever been used.
  std::size_t pending_ = 0;  // Sent calls that have an operation.
};

}  // namespace rdmasio::detail::calls
