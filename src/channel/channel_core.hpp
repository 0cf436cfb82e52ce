#pragma once

#include <memory>
#include <optional>
#include <rdmasio/channel.hpp>

#include "channel/frame_receiver.hpp"
#include "channel/inbox.hpp"
#include "channel/one_sided_work.hpp"
#include "channel/outbox.hpp"
#include "channel/receive_window.hpp"
#include "transport/socket_core.hpp"

namespace rdmasio::detail {

const handshake_codec& channel_codec() noexcept;

/// Joins the parts of a `channel` to a QP. It hands each frame to the part that it is for, and
/// decides in which order the parts may send.
class channel_core final : public socket_protocol {
 public:
  using sized_operation = operation_for<std::size_t>;

  /// A socket that carries a new `channel_core`.
  static std::unique_ptr<socket_core> make_socket(io_engine& engine,
                                                  const channel_options& options);

  channel_core(socket_core& socket, const channel_options& options);

  void send(sized_operation& op, std::span<const asio::const_buffer> buffers);
  void send(sized_operation& op, std::span<const memory_slice> slices);
  void receive(operation_for<message>& op);
  void receive(sized_operation& op, asio::mutable_buffer bytes, const memory_slice& slice);
  std::optional<message> try_receive();
  [[nodiscard]] bool has_unread() const noexcept { return state_ && state_->in.has_entries(); }

  memory_window grant(const memory_slice& range, remote_access access);

  /// Empties `window`, unless it throws or the window is closed already.
  void revoke(operation& op, memory_window& window);
  void transfer(sized_operation& op, const detail::transfer& what,
                std::span<const memory_slice> slices);
  void transfer(sized_operation& op, const detail::transfer& what, asio::const_buffer unregistered);
  void transfer_batch(sized_operation& op, detail::transfer::verb what,
                      std::span<const piece> pieces, std::optional<asio::const_buffer> notice);
  void flush(operation& op);

  /// For a protocol on top of the channel. It needs a peer.
  [[nodiscard]] outbox& output() const noexcept { return state_->out; }

  /// Throws while there is no peer.
  [[nodiscard]] const channel_protocol& agreement() const;

 private:
  /// All that exists once the peer's hello is known.
  struct protocol_state {
    protocol_state(socket_core& socket, const channel_hello& own, const channel_hello& peer,
                   std::uint32_t max_buffer_size, std::shared_ptr<frame_pool> frames)
        : link(socket.queues(), socket.task(), own, peer, max_buffer_size),
          out(link, std::move(frames)),
          in(link) {}

    channel_link link;
    outbox out;
    std::unique_ptr<one_sided_work> one_sided;
    inbox in;
    std::unique_ptr<receive_window> window;
  };

  /// Ends the connection if a cancelled operation's memory is not let go of.
  struct release_watch {
    deadline timer;
    std::uint64_t awaited_mark = 0;
    std::uint64_t reached_mark = 0;
  };

  [[nodiscard]] region_plans plan_regions() const override;
  void take_regions(connection_regions regions) override;
  [[nodiscard]] private_bytes hello(asio::const_buffer application_data) const override;
  control_protocol& negotiate(const connection_info& info) override;
  void forget() noexcept override;
  bool take_arrivals() override;
  void serve() override;
  void stop_input() override;
  void cancel_transfer(operation& op, asio::cancellation_type type) override;
  bool cancel_transfers() override;
  void limit_cancellations() override;
  void on_ended() override;
  [[nodiscard]] bool has_unsent() const noexcept override;
  [[nodiscard]] std::size_t window_size(buffer_side side) const noexcept override;
  [[nodiscard]] std::uint64_t delivery_progress() const noexcept override;
  [[nodiscard]] bool has_unconfirmed_writes() const noexcept override;
  [[nodiscard]] bool holds_borrowed_memory() const noexcept override;

  template <class Piece>
  void send_pieces(sized_operation& op, std::span<const Piece> pieces);
  template <class Buffers>
  void start_transfer(sized_operation& op, const detail::transfer& what, Buffers buffers,
                      std::size_t size);
  void after_starting_transfer(detail::transfer::verb what);
  void take_frame(const received& arrived);
  void take_split_messages(frame_receiver::frame& frame, const channel_protocol::arrival& next);
  void take_other(frame_receiver::frame& frame, const channel_protocol::arrival& next);
  void serve_one_sided();
  void serve_window();
  void send_control_messages(bool is_drained);
  void leave_operations_to_context();
  void after_taking();
  void after_waiting();
  void watch_release();
  [[nodiscard]] bool has_cancelled() const noexcept;
  void check_slice(const memory_slice& slice, std::string_view step) const;
  void check_size(std::size_t size, std::string_view step) const;
  void check_not_revoked(const remote_buffer& range, std::string_view step) const;
  void require_peer(std::string_view step) const;

  one_sided_work& one_sided();
  [[nodiscard]] queue_pair& queues() const noexcept { return socket_.queues(); }

  socket_core& socket_;
  channel_hello own_;
  std::uint32_t max_buffer_size_;
  bool has_written_ = false;                // One-sidedly.
  std::shared_ptr<frame_pool> frame_pool_;  // Until the outbox takes it.
  std::unique_ptr<frame_receiver> frames_;
  std::unique_ptr<protocol_state> state_;
  std::unique_ptr<release_watch> release_watch_;
};

}  // namespace rdmasio::detail
