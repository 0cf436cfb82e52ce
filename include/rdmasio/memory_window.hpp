#pragma once

#include <memory>
#include <rdmasio/remote_buffer.hpp>

namespace rdmasio {

namespace detail {
class window_state;
struct internals;
}  // namespace detail

/// A range that `grant` has opened to a peer. It keeps the range registered, and closes it when it
/// is destroyed or the connection ends. It may move to any thread.
///
/// Where the device has `capabilities::memory_windows`, and the memory is ordinary and writable,
/// the key works only through the connection that granted it. Otherwise it is a registration of its
/// own, which counts as locked memory. Other connections of the same domain cannot guess its
/// `remote()`, but can use it if they are told.
class memory_window {
 public:
  /// Nothing is open.
  memory_window() = default;

  explicit operator bool() const noexcept { return state_ != nullptr; }

  /// What the peer needs. Throws `wrong_state` if nothing is open.
  [[nodiscard]] remote_buffer remote() const;

  /// Closes the range. A peer that is using it, or uses it later, loses its connection, which
  /// `channel::async_revoke` avoids. If the device has not executed the bind yet, the range closes
  /// after the queued transfers.
  void revoke() noexcept { state_.reset(); }

 private:
  friend detail::internals;

  struct closer {
    void operator()(detail::window_state* state) const noexcept;
  };

  explicit memory_window(detail::window_state* state) noexcept : state_(state) {}

  std::unique_ptr<detail::window_state, closer> state_;
};

}  // namespace rdmasio
