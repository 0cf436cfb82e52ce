#pragma once

#include <cstdint>
#include <vector>

#include "rpc/wire.hpp"

namespace rdmasio::detail::calls {

/// The rules of docs/wire-rpc.md, without I/O. Each side passes it the frames of both, its own as
/// it sends them and the peer's as they arrive. A frame that breaks a rule is `protocol_error`.
class protocol {
 public:
  protocol(const hello& of_client, const hello& of_server) noexcept
      : client_(of_client), server_(of_server) {}

  /// Returns false for a frame that has crossed its call's `reply`, and is to be ignored.
  bool on_frame(side from, const frame& next) {
    return from == side::client ? on_client_frame(next) : on_server_frame(next);
  }

  [[nodiscard]] const hello& client() const noexcept { return client_; }
  [[nodiscard]] const hello& server() const noexcept { return server_; }

  [[nodiscard]] bool has_said_goodbye(side who) const noexcept {
    return who == side::client ? has_client_left_ : is_server_leaving_;
  }

 private:
  /// A request or a reply.
  struct body {
    enum class stage : std::uint8_t { none, held, wanted, offered, over };

    std::uint32_t size = 0;
    std::uint32_t moved = 0;
    stage now = stage::none;
    bool may_offer = false;
    bool was_offered = false;
    bool is_cancelled = false;  ///< By its sender.
  };

  struct call_state {
    [[nodiscard]] bool is_open() const noexcept { return request.now != body::stage::none; }

    body request;
    body reply;
  };

  bool on_client_frame(const frame& next);
  bool on_server_frame(const frame& next);
  void on_call(const frame& next);
  void on_reply(const frame& next, const body& reply) const;
  static void on_transfer(const frame& next, body& sent, body& received);
  [[nodiscard]] call_state* find(std::uint16_t slot) noexcept;

  hello client_;
  hello server_;
  std::vector<call_state> calls_;
  bool has_client_left_ = false;
  bool is_server_leaving_ = false;
};

}  // namespace rdmasio::detail::calls
