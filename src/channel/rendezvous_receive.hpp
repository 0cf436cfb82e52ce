#pragma once

#include <span>
#include <vector>

#include "channel/channel_link.hpp"
#include "verbs/window_state.hpp"

namespace rdmasio::detail {

/// Receives one large message into its destination, piece by piece: by RDMA writes through a memory
/// window if the memory is or can be registered, and otherwise as fragments.
class rendezvous_receive {
 public:
  explicit rendezvous_receive(channel_link& link) noexcept : link_(link) {}

  /// `registered` is `destination` as a slice, or empty.
  void begin(std::span<std::byte> destination, memory_slice registered) noexcept;

  /// Pulls the next piece, and invalidates the memory window once a piece has arrived.
  void advance();

  void on_fragment(std::span<const std::byte> bytes) noexcept;

  /// Keeps a fragment for the next `advance`, while the destination must not be touched.
  void stage(std::span<const std::byte> bytes) {
    staged_.insert(staged_.end(), bytes.begin(), bytes.end());
  }

  void on_written() noexcept { arrived_ = asked_; }
  void on_withdrawal() noexcept { is_withdrawn_ = true; }

  /// Continues in `destination`, and with `keeps_bytes` copies there what has arrived. Requires
  /// `!is_exposed()`.
  void move_to(std::byte* destination, bool keeps_bytes) noexcept;

  /// Requires `!is_exposed()`.
  void finish() noexcept;

  /// Call when the QP is gone, which also closes the memory window.
  void on_ended() noexcept;

  [[nodiscard]] bool is_active() const noexcept { return !destination_.empty(); }
  [[nodiscard]] bool is_exposed() const noexcept { return window_use_ != window_use::closed; }
  [[nodiscard]] bool is_whole() const noexcept { return arrived_ == destination_.size(); }
  [[nodiscard]] bool is_over() const noexcept {
    return !is_exposed() && (is_whole() || is_withdrawn_);
  }

 private:
  enum class window_use : std::uint8_t { closed, open, closing };

  void append(std::span<const std::byte> bytes) noexcept;
  void append_staged() noexcept;
  void ask();
  bool open_window(std::span<std::byte> rest);

  channel_link& link_;
  window_state::pointer window_;
  std::span<std::byte> destination_;
  memory_slice registered_;
  std::vector<std::byte> staged_;
  std::size_t asked_ = 0;
  std::size_t arrived_ = 0;
  std::uint64_t closing_mark_ = 0;
  window_use window_use_ = window_use::closed;
  bool is_withdrawn_ = false;
};

}  // namespace rdmasio::detail
