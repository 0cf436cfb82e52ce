#pragma once

#include <memory>
#include <optional>
#include <rdmasio/channel.hpp>

#include "channel/frame_receiver.hpp"
#include "channel/inbox.hpp"
#include "channel/outbox.hpp"
#include "transport/socket_core.hpp"

namespace rdmasio::detail {

const handshake_codec& channel_codec() noexcept;

/// Joins the two halves of a `channel` to a QP, and to the channel's operations.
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
  memory_window grant(const memory_slice& range, remote_access access);

  template <class Buffers>
  void transfer(sized_operation& op, const detail::transfer& what, Buffers buffers) {
    require_peer("transfer");
    socket_.require_queues("transfer");
    queues().transfer(&op, what, buffers);
    socket_.note_one_sided_work();
    has_written_ |= what.what == detail::transfer::verb::write;
  }

  /// Throws while there is no peer.
  [[nodiscard]] const channel_protocol& agreement() const;

 private:
  /// All that exists once the peer's hello is known.
  struct protocol_state {
    protocol_state(queue_pair& queues, const channel_hello& own, const channel_hello& peer,
                   std::shared_ptr<frame_pool> frames, deferred_task& owner)
        : link(queues, own, peer), out(link, std::move(frames), owner), in(link) {}

    channel_link link;
    outbox out;
    inbox in;
  };

  [[nodiscard]] region_plans plan_regions() const override;
  void take_regions(connection_regions regions) override;
  [[nodiscard]] private_bytes hello(asio::const_buffer application_data) const override;
  control_protocol& negotiate(const connection_info& info) override;
  void forget() noexcept override;
  bool take_arrivals() override;
  void serve() override;
  void stop_input() override;
  void cancel_transfer(operation& op) override;
  bool cancel_transfers() override;
  void on_ended() override;
  [[nodiscard]] bool has_unsent() const noexcept override;
  [[nodiscard]] std::uint64_t delivery_progress() const noexcept override;
  [[nodiscard]] bool has_unconfirmed_writes() const noexcept override;
  [[nodiscard]] bool holds_borrowed_memory() const noexcept override;

  template <class Piece>
  void send_pieces(sized_operation& op, std::span<const Piece> pieces);
  void take_frame(received arrived);
  void leave_operations_to_context();
  void after_taking();
  void after_waiting();
  void check_slice(const memory_slice& slice, std::string_view step) const;
  void require_peer(std::string_view step) const;

  [[nodiscard]] queue_pair& queues() const noexcept { return socket_.queues(); }

  socket_core& socket_;
  channel_hello own_;
  bool has_written_ = false;                // One-sidedly.
  std::shared_ptr<frame_pool> frame_pool_;  // Until the outbox takes it.
  std::unique_ptr<frame_receiver> frames_;
  std::unique_ptr<protocol_state> state_;
};

}  // namespace rdmasio::detail
