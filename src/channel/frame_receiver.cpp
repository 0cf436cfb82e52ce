#include "channel/frame_receiver.hpp"

#include <algorithm>
#include <utility>

namespace rdmasio::detail {
namespace {

/// The most receive buffers that one channel's messages may hold on to.
constexpr std::uint32_t spares = 12;

}  // namespace

std::optional<shared_receives::plan> frame_receiver::plan_for(const shared_receive_queue& sizes,
                                                              const device_traits& device) {
  if (!device.shared_receive_queues) {
    return std::nullopt;
  }
  shared_receives::plan wanted{
      .sizes = sizes,
      .spares = std::max(sizes.buffers / 4, 2 * spares),
      .reserved_each = device.retries_when_not_ready ? 0U : credit_window::least_window};
  wanted.sizes.buffer_size = static_cast<std::uint32_t>(frame_size_for(sizes.buffer_size));
  return wanted;
}

std::size_t frame_receiver::memory_for(std::size_t frame_size) noexcept {
  return (full_window + spares) * in_whole_cache_lines(frame_size);
}

frame_receiver::frame_receiver(queue_pair& queues)
    : queues_(queues),
      shared_(queues.shared_queue()),
      hold_token_(std::make_shared<char>()),
      borrows_(!queues.traits().retries_when_not_ready) {
  window_ = borrows_ ? credit_window::least_window : full_window;
}

frame_receiver::frame_receiver(queue_pair& queues, std::size_t frame_size,
                               const memory_region& memory)
    : queues_(queues),
      own_buffers_(std::make_shared<free_list>(queues.engine(), frame_size, nullptr)) {
  try {
    own_buffers_->add_buffers(memory, in_whole_cache_lines(frame_size));
    for (std::uint8_t i = 0; i < full_window; ++i) {
      queues.queue_receive(own_buffers_->take(false));
    }
  } catch (...) {
    own_buffers_->close();
    throw;
  }
  queues.post_queued_receives();
}

frame_receiver::~frame_receiver() {
  if (own_buffers_) {
    own_buffers_->close();
  } else if (borrows_) {
    shared_->give_back(window_ - credit_window::least_window);
  }
}

message_batch& frame_receiver::keep(memory_slice frame, std::span<std::byte> body,
                                    std::uint32_t count) {
  if (shared_) {
    if (hold_token_.use_count() <= spares && shared_->refill()) {
      return message_batch::borrowing(body, count, std::move(frame), hold_token_);
    }
  } else if (memory_slice spare = own_buffers_->take(false); spare.size() != 0) {
    give_back(std::move(spare));
    return message_batch::borrowing(body, count, std::move(frame), nullptr);
  }
  message_batch& copy = message_batch::copying(body, count);
  give_back(std::move(frame));
  return copy;
}

void frame_receiver::give_back(memory_slice frame) {
  if (!shared_ && queues_.is_open()) {
    queues_.post_receive(std::move(frame));
  }
}

void frame_receiver::widen(credit_window& credits) noexcept {
  if (borrows_ && credits.outstanding() <= 1) {
    window_ += static_cast<std::uint8_t>(shared_->borrow(full_window - window_));
    credits.resize(window_);
  }
}

void frame_receiver::narrow(credit_window& credits) noexcept {
  if (borrows_) {
    const auto needed =
        static_cast<std::uint8_t>(std::max(credits.outstanding(), credit_window::least_window));
    shared_->give_back(std::exchange(window_, needed) - needed);
    credits.resize(window_);
  }
}

}  // namespace rdmasio::detail
