#pragma once

#include <rdmasio/channel.hpp>
#include <vector>

#include "channel/channel_core.hpp"
#include "rpc/frame_transport.hpp"
#include "rpc/inner_operation.hpp"

namespace rdmasio::detail::calls {

/// The options of a channel that carries calls.
channel_options for_calls(channel_options options) noexcept;

/// Each frame is one message of a channel.
class channel_transport final : public frame_transport {
 public:
  using transfer_operation = inner_operation<std::size_t>;

  channel_transport(channel& connected, deferred_task& link);
  ~channel_transport() override;

  std::span<const std::byte> peek() override;
  message take(std::size_t size) override;
  void pop() noexcept override;
  [[nodiscard]] bool can_write() const noexcept override;
  void write(std::span<const asio::const_buffer> pieces) override;
  [[nodiscard]] bool is_flushed() const noexcept override { return !sending_.is_pending(); }
  void refresh() override;
  [[nodiscard]] channel_transport* direct() noexcept override { return this; }

  /// Whether the device can read a peer's memory into `destination`.
  [[nodiscard]] bool can_read_into(const memory_slice& destination) const noexcept;
  void read(transfer_operation& op, const memory_slice& destination, const offer_ranges& ranges);

  /// `op` stays pending until the device has finished what was posted of it.
  void cancel(operation& op);

  /// These are as in `outbox`. It also exposes no memory of another domain.
  offer_windows expose(std::span<const memory_slice> slices);
  void retract(transfer_operation& op, offer_windows& windows);

  /// Ends the connection, so that its device and its peer have let go of all memory.
  void abort(const diagnostics& cause);

 private:
  [[nodiscard]] bool is_own(const memory_slice& slice) const noexcept;

  socket_core& socket_;
  channel_core& channel_;
  inner_operation<message> receiving_;
  transfer_operation sending_;
  std::vector<std::byte> unsent_;  // What is left of the frame that `sending_` waits with.
  bool has_receive_ = false;       // `receiving_` is pending, or its result is not popped.
};

}  // namespace rdmasio::detail::calls
