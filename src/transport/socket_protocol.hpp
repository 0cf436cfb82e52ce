#pragma once

#include "cm/connection_info.hpp"
#include "transport/connection_resources.hpp"
#include "transport/control_protocol.hpp"

namespace rdmasio::detail {

enum class buffer_side : bool { send, receive };

/// What `socket_core` needs from the protocol that it carries: that of `stream` or of `channel`.
class socket_protocol {
 public:
  virtual ~socket_protocol() = default;

  /// These are as in `region_user`.
  [[nodiscard]] virtual region_plans plan_regions() const = 0;
  virtual void take_regions(connection_regions regions) = 0;

  /// Throws if an asynchronous connect must not start.
  virtual void check_connect(const endpoint& /*server*/) const {}

  /// For the socket options `send_buffer_size` and `receive_buffer_size`.
  virtual void limit_buffer(buffer_side /*side*/, std::size_t /*size*/) { refuse_buffer_option(); }
  [[nodiscard]] virtual std::size_t buffer_limit(buffer_side /*side*/) const {
    refuse_buffer_option();
  }

  /// The bytes that the window of one direction has now. Only after `negotiate`.
  [[nodiscard]] virtual std::size_t window_size(buffer_side side) const noexcept = 0;

  /// The private data of the request or the reply.
  [[nodiscard]] virtual private_bytes hello(asio::const_buffer application_data) const = 0;

  /// Starts the protocol from the peer's hello, which the codec has validated.
  virtual control_protocol& negotiate(const connection_info& info) = 0;

  /// Undoes `take_regions` and `negotiate`.
  virtual void forget() noexcept = 0;

  /// Processes the messages that have arrived, and returns whether there were any. Throws
  /// `protocol_error`.
  virtual bool take_arrivals() = 0;

  /// Completes the operations that can complete, and sends what is due if the socket `can_send`.
  /// In the background, this and `on_ended` must leave the operations' buffers alone.
  virtual void serve() = 0;

  /// The application has closed: aborts its reads without touching their buffers, and drops what it
  /// has not read.
  virtual void stop_input() = 0;

  /// Aborts `op`, unless a device holds its memory. Then `op` stays pending until that lets go.
  virtual void cancel_transfer(operation& op, asio::cancellation_type type) = 0;

  /// Aborts every transfer. Returns whether the device holds the memory of some, which end as
  /// aborted when it lets go.
  virtual bool cancel_transfers() = 0;

  /// A cancelled transfer has stayed pending. The protocol ends the connection if that lasts.
  virtual void limit_cancellations() {}

  /// The QP is gone: completes every operation, and releases what is of no more use.
  virtual void on_ended() = 0;

  /// Whether data whose write has completed is not posted yet.
  [[nodiscard]] virtual bool has_unsent() const noexcept = 0;

  /// A number that changes whenever written data moves on towards the peer's application.
  [[nodiscard]] virtual std::uint64_t delivery_progress() const noexcept = 0;

  /// False only if the peer is known to have every write that has completed.
  [[nodiscard]] virtual bool has_unconfirmed_writes() const noexcept = 0;

  /// Whether the device holds memory of a cancelled transfer that the library did not allocate.
  [[nodiscard]] virtual bool holds_borrowed_memory() const noexcept { return false; }

  /// Whether the device has finished all the data. Asked only if the peer is an rsocket, which
  /// sends no close report.
  [[nodiscard]] virtual bool has_finished_data() const noexcept { return false; }

  /// Posts a request that the peer's device answers. Only for an rsocket, which answers no ping.
  virtual void ping_device() {}

 private:
  [[noreturn]] static void refuse_buffer_option() {
    fail(asio::error::no_protocol_option, "use a buffer's size", {},
         "only a stream has that option");
  }
};

}  // namespace rdmasio::detail
