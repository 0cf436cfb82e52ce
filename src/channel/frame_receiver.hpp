#pragma once

#include <memory>
#include <rdmasio/channel.hpp>

#include "channel/message_batch.hpp"
#include "transport/credit_window.hpp"
#include "verbs/free_list.hpp"
#include "verbs/queue_pair.hpp"

namespace rdmasio::detail {

/// Keeps a receive buffer posted for every credit that a channel has granted. Messages stay in the
/// buffer that they came in while a spare can take its place, and are copied out when none can, so
/// whatever the application holds on to, frames keep flowing.
class frame_receiver {
 public:
  static constexpr std::uint8_t full_window = 12;

  /// How the queue pair must be made. Without shared queues, each channel has buffers of its own.
  static std::optional<shared_receives::plan> plan_for(const shared_receive_queue& sizes,
                                                       const device_traits& device);

  /// The size of a channel's own buffers together.
  static std::size_t memory_for(std::size_t frame_size) noexcept;

  /// For a queue pair on a shared queue.
  explicit frame_receiver(queue_pair& queues);
  frame_receiver(queue_pair& queues, std::size_t frame_size, const memory_region& memory);
  frame_receiver(const frame_receiver&) = delete;
  frame_receiver& operator=(const frame_receiver&) = delete;
  ~frame_receiver();

  [[nodiscard]] std::uint8_t window() const noexcept { return window_; }

  /// `body` lies in `frame`, and holds `count` messages.
  message_batch& keep(memory_slice frame, std::span<std::byte> body, std::uint32_t count);
  void give_back(memory_slice frame);

  /// Without retries a shared queue has buffers for every credit, so only a busy channel gets many.
  void widen(credit_window& credits) noexcept;
  void narrow(credit_window& credits) noexcept;

 private:
  queue_pair& queues_;
  std::shared_ptr<free_list> own_buffers_;
  std::shared_ptr<shared_receives> shared_;
  std::shared_ptr<void> loans_;  // Each buffer that is kept from the shared queue holds a copy.
  std::uint8_t window_ = full_window;
  bool borrows_ = false;
};

}  // namespace rdmasio::detail
