#pragma once

#include <memory>
#include <rdmasio/channel.hpp>
#include <vector>

#include "channel/frame_area.hpp"
#include "channel/frame_part.hpp"
#include "transport/credit_window.hpp"
#include "verbs/free_list.hpp"
#include "verbs/queue_pair.hpp"

namespace rdmasio::detail {

/// Keeps a receive posted for every credit that a channel has advertised.
///
/// Messages stay in a small buffer while a spare can be posted in its place, and are copied out
/// otherwise. They stay in large buffers, at the cost of credits, until `evict` copies them out.
/// Frames can therefore go on arriving however many messages the application holds.
class frame_receiver {
 public:
  static constexpr std::uint8_t first_window = 12;
  static constexpr std::uint16_t widest_window = 128;

  /// A frame that has arrived.
  struct frame {
    const memory_slice& buffer;
    std::span<const std::byte> header{};
    std::span<std::byte> body{};
    frame_area* area = nullptr;  ///< Null for a small buffer.
    std::size_t index = 0;       ///< In `area`.
    bool is_kept = false;
  };

  /// The SRQ that the QP needs. Empty if the device has no SRQs: each channel then has its own
  /// buffers.
  static std::optional<shared_receives::plan> plan_for(const shared_receive_queue& sizes,
                                                       const device_traits& device);

  /// The total size of a channel's own small buffers.
  static std::size_t memory_for(std::size_t frame_size) noexcept;

  /// For a QP on an SRQ.
  explicit frame_receiver(queue_pair& queues);
  frame_receiver(queue_pair& queues, std::size_t frame_size, const memory_region& memory);
  frame_receiver(const frame_receiver&) = delete;
  frame_receiver& operator=(const frame_receiver&) = delete;
  ~frame_receiver();

  /// The credits that there are buffers for.
  [[nodiscard]] std::uint16_t window() const noexcept { return window_; }
  [[nodiscard]] bool is_shared() const noexcept { return shared_ != nullptr; }

  // ---- For each frame: `open`, `keep` what the inbox needs, and `close` ----

  /// `arrived` is the QP's first message, which `close` takes off it.
  frame open(const received& arrived) noexcept;
  frame_part::pointer keep(frame& from, std::span<std::byte> bytes, std::uint32_t count = 1);
  void close(frame& done, credit_window& credits);

  // ---- Own buffers ----

  /// Later buffers are large ones in `memory`, or small ones again if that is empty.
  void use(const memory_region& memory, std::size_t frame_size);

  /// The memory that was last given to `use`.
  [[nodiscard]] const std::byte* large_memory() const noexcept {
    return large_ && large_->current ? large_->current->data() : nullptr;
  }

  /// Posts the large buffers that have become free, or else small ones up to the first window.
  void refill();

  /// Copies what waits in large buffers to the heap.
  void evict();

  /// Counts the large buffers that have been posted.
  [[nodiscard]] std::uint64_t refills() const noexcept { return large_ ? large_->refills : 0; }

  // ---- An SRQ ----

  /// Without RNR retries, the SRQ must hold a buffer for every credit, and with them it should. So
  /// the credit window is widened only while a channel is busy, and narrowed again when it is idle.
  void widen(std::uint16_t wanted) noexcept;
  void narrow(std::uint16_t outstanding) noexcept;
  [[nodiscard]] std::uint16_t least_window() const noexcept {
    return shared_ && !queues_.traits().retries_when_not_ready ? credit_window::least_window
                                                               : first_window;
  }
  [[nodiscard]] bool is_widened() const noexcept { return shared_ && window_ != least_window(); }

 private:
  struct large_buffers {
    std::shared_ptr<frame_area> current;  // May be null.
    std::vector<std::shared_ptr<frame_area>> retired;
    frame_area::lent_count lent = std::make_shared<std::atomic<std::size_t>>(0);
    tagged_list<frame_part> parts;
    std::uint64_t refills = 0;
  };

  void drop_used_areas() noexcept;
  void find_large(frame& arrived, std::size_t size) noexcept;

  queue_pair& queues_;
  std::shared_ptr<free_list> own_buffers_;
  std::shared_ptr<shared_receives> shared_;
  // Each part that holds a small buffer has a copy, so the use count bounds those buffers.
  std::shared_ptr<void> hold_token_ = std::make_shared<char>();
  std::unique_ptr<large_buffers> large_;
  std::uint16_t window_ = least_window();
};

}  // namespace rdmasio::detail
