#pragma once

#include <rdmasio/message.hpp>
#include <span>

#include "core/failure.hpp"

namespace rdmasio::detail::calls {

class channel_transport;

/// Carries whole frames over a connected socket, which must outlive it. It never blocks, and defers
/// its link's task when more can be done. Its members need the engine's lock.
class frame_transport {
 public:
  frame_transport() = default;
  frame_transport(const frame_transport&) = delete;
  frame_transport& operator=(const frame_transport&) = delete;
  virtual ~frame_transport() = default;

  /// The bytes of the next frame, or null data if it is not all here. After the last frame it
  /// throws why the connection has ended, which is `eof` if the peer closed it.
  virtual std::span<const std::byte> peek() = 0;

  /// The last `size` bytes of that frame, to keep. What `peek` returned is no longer valid.
  virtual message take(std::size_t size) = 0;
  virtual void pop() noexcept = 0;

  [[nodiscard]] virtual bool can_write() const noexcept = 0;

  /// Sends one frame, or copies it to send later. It needs `can_write`.
  virtual void write(std::span<const asio::const_buffer> pieces) = 0;

  /// Whether every frame has gone to the socket.
  [[nodiscard]] virtual bool is_flushed() const noexcept = 0;

  /// Sends the frames that were gathered.
  virtual void flush() {}

  /// Takes in what has arrived since the engine last looked.
  virtual void refresh() = 0;

  /// Whether it is a forked child's, and so does no I/O.
  [[nodiscard]] virtual bool is_inherited() const noexcept { return false; }

  /// Null unless it can move bodies without a copy.
  [[nodiscard]] virtual channel_transport* direct() noexcept { return nullptr; }
};

}  // namespace rdmasio::detail::calls
