#pragma once

#include <span>

#include "channel/channel_link.hpp"
#include "verbs/window_state.hpp"

namespace rdmasio::detail {

/// Brings one large message to its destination, piece by piece: through a window where the memory
/// is or can be registered, and otherwise as fragments.
class rendezvous_receive {
 public:
  explicit rendezvous_receive(channel_link& link) noexcept : link_(link) {}

  /// `registered` is `destination` as a slice, or empty.
  void begin(std::span<std::byte> destination, memory_slice registered) noexcept;

  /// Asks for what comes next, and closes the window when a piece is there.
  void advance();

  void on_fragment(std::span<const std::byte> bytes) noexcept;
  void on_written() noexcept { arrived_ = asked_; }
  void on_withdrawal() noexcept { is_withdrawn_ = true; }

  /// Goes on in other memory. Not while it `is_exposed`.
  void move_to(std::byte* destination) noexcept;

  /// Not while it `is_exposed`.
  void finish() noexcept;

  /// The queue pair has gone, and the window with it.
  void on_ended() noexcept;

  [[nodiscard]] bool is_active() const noexcept { return !destination_.empty(); }
  [[nodiscard]] bool is_exposed() const noexcept { return window_use_ != window_use::closed; }
  [[nodiscard]] bool is_whole() const noexcept { return arrived_ == destination_.size(); }
  [[nodiscard]] bool is_over() const noexcept {
    return !is_exposed() && (is_whole() || is_withdrawn_);
  }

 private:
  enum class window_use : std::uint8_t { closed, open, closing };

  void ask();
  bool open_window(std::span<std::byte> rest);

  channel_link& link_;
  window_state::pointer window_;
  std::span<std::byte> destination_;
  memory_slice registered_;
  std::size_t asked_ = 0;
  std::size_t arrived_ = 0;
  std::uint64_t closing_mark_ = 0;
  window_use window_use_ = window_use::closed;
  bool is_withdrawn_ = false;
};

}  // namespace rdmasio::detail
