#pragma once

#include <memory>
#include <rdmasio/channel.hpp>

#include "channel/message_batch.hpp"
#include "transport/credit_window.hpp"
#include "verbs/free_list.hpp"
#include "verbs/queue_pair.hpp"

namespace rdmasio::detail {

/// Keeps a receive posted for every credit that a channel has advertised. Messages stay in their
/// receive buffer while a spare can be posted in its place, and are copied out otherwise. Frames
/// therefore keep arriving however many messages the application holds.
class frame_receiver {
 public:
  static constexpr std::uint8_t full_window = 12;

  /// The SRQ that the QP needs. Empty if the device has no SRQs: each channel then has its own
  /// buffers.
  static std::optional<shared_receives::plan> plan_for(const shared_receive_queue& sizes,
                                                       const device_traits& device);

  /// The total size of a channel's own receive buffers.
  static std::size_t memory_for(std::size_t frame_size) noexcept;

  /// For a QP on an SRQ.
  explicit frame_receiver(queue_pair& queues);
  frame_receiver(queue_pair& queues, std::size_t frame_size, const memory_region& memory);
  frame_receiver(const frame_receiver&) = delete;
  frame_receiver& operator=(const frame_receiver&) = delete;
  ~frame_receiver();

  [[nodiscard]] std::uint8_t window() const noexcept { return window_; }

  /// `body` lies in `frame`, and holds `count` messages.
  message_batch& keep(memory_slice frame, std::span<std::byte> body, std::uint32_t count);
  void give_back(memory_slice frame);

  /// Without RNR retries, the SRQ must hold a buffer for every credit. So the credit window is
  /// widened only while a channel is busy, and narrowed again when it is idle.
  void widen(credit_window& credits) noexcept;
  void narrow(credit_window& credits) noexcept;

 private:
  queue_pair& queues_;
  std::shared_ptr<free_list> own_buffers_;
  std::shared_ptr<shared_receives> shared_;
  // Each batch that holds an SRQ buffer has a copy, so the use count counts those buffers.
  std::shared_ptr<void> hold_token_;
  std::uint8_t window_ = full_window;
  bool borrows_ = false;
};

}  // namespace rdmasio::detail
