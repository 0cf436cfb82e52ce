#include "channel/frame_receiver.hpp"

#include <algorithm>
#include <utility>

#include "channel/small_message.hpp"

namespace rdmasio::detail {
namespace {

/// The most small buffers that one channel's messages may hold on to.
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
  return (first_window + spares) * in_whole_cache_lines(frame_size);
}

frame_receiver::frame_receiver(queue_pair& queues)
    : queues_(queues), shared_(queues.shared_queue()) {}

frame_receiver::frame_receiver(queue_pair& queues, std::size_t frame_size,
                               const memory_region& memory)
    : queues_(queues),
      own_buffers_(std::make_shared<free_list>(queues.engine(), frame_size, nullptr)) {
  try {
    own_buffers_->add_buffers(memory, in_whole_cache_lines(frame_size));
    for (std::uint8_t i = 0; i < first_window; ++i) {
      queues.queue_receive(own_buffers_->take(false));
    }
  } catch (...) {
    own_buffers_->close();
    throw;
  }
  queues.post_queued_receives();
}

frame_receiver::~frame_receiver() {
  if (large_ && large_->current) {
    large_->current->retire();
  }
  if (own_buffers_) {
    own_buffers_->close();
  } else {
    narrow(0);
  }
}

frame_receiver::frame frame_receiver::open(const received& arrived) noexcept {
  const std::size_t size = arrived.is_write() ? 0 : arrived.size();
  frame opened{.buffer = arrived.slice()};
  const std::size_t header_size = std::min(size, sizeof(frame_header));
  opened.header = {opened.buffer.data(), header_size};
  if (large_) [[unlikely]] {
    find_large(opened, size - header_size);
  }
  if (opened.area == nullptr) {
    opened.body = {opened.buffer.data() + header_size, size - header_size};
  }
  return opened;
}

void frame_receiver::find_large(frame& arrived, std::size_t size) noexcept {
  const auto look_in = [&](const std::shared_ptr<frame_area>& area) {
    if (const auto index = area ? area->take_arrival(arrived.buffer) : std::nullopt) {
      arrived.area = area.get();
      arrived.index = *index;
      arrived.body = area->body_of(*index).first(size);
    }
  };
  look_in(large_->current);
  std::ranges::for_each(large_->retired, look_in);
}

frame_part::pointer frame_receiver::keep(frame& from, std::span<std::byte> bytes,
                                         std::uint32_t count) {
  // The end of a long message must stay beside the rest of it, however short that end is.
  if (from.area != nullptr) {
    frame_part::pointer part = frame_part::in_area(bytes, count, *from.area, from.index);
    large_->parts.push_back(*part);
    return part;
  }
  if (bytes.size() <= most_copied_size || hold_token_.use_count() > spares ||
      (shared_ && !shared_->refill())) {
    return frame_part::copy_of(bytes, count);
  }
  from.is_kept = true;
  return frame_part::in_buffer(bytes, count, from.buffer, hold_token_);
}

void frame_receiver::close(frame& done, credit_window& credits) {
  const bool reposts = !shared_ && queues_.is_open();
  if (reposts && !large_ && !done.is_kept) {
    queues_.repost_first_receive();
    return;
  }
  queues_.take_message();
  if (reposts) {
    --window_;
    large_ && large_->current ? credits.resize(window_) : refill();
  }
}

void frame_receiver::use(const memory_region& memory, std::size_t frame_size) {
  if (!large_) {
    large_ = std::make_unique<large_buffers>();
  }
  auto next = memory.size() == 0
                  ? nullptr
                  : std::make_shared<frame_area>(memory, frame_size,
                                                 queues_.limits().max_slices > 1, large_->lent);
  if (large_->current) {
    large_->retired.push_back(large_->current);
    large_->current->retire();
  }
  large_->current = std::move(next);
}

void frame_receiver::refill() {
  if (!queues_.is_open()) {
    return;
  }
  if (large_) {
    drop_used_areas();
  }
  if (large_ && large_->current) {
    while (window_ < widest_window &&
           large_->current->post_next(queues_, window_ < credit_window::least_window)) {
      ++window_;
      ++large_->refills;
    }
    return;
  }
  for (; window_ < first_window; ++window_) {
    queues_.post_receive(own_buffers_->take(false));
  }
}

void frame_receiver::drop_used_areas() noexcept {
  std::erase_if(large_->retired, [](const std::shared_ptr<frame_area>& area) {
    if (area->posted() == 0 && area.use_count() > 1) {
      area->release_free_pages();
    }
    return area->posted() == 0;
  });
}

void frame_receiver::evict() {
  while (large_ && !large_->parts.empty()) {
    large_->parts.front().move_to_heap();
  }
}

void frame_receiver::widen(std::uint16_t wanted) noexcept {
  if (shared_ && wanted > window_) {
    window_ += static_cast<std::uint16_t>(shared_->borrow(wanted - window_));
  }
}

void frame_receiver::narrow(std::uint16_t outstanding) noexcept {
  if (shared_) {
    const std::uint16_t needed = std::max(outstanding, least_window());
    shared_->give_back(std::exchange(window_, needed) - needed);
  }
}

}  // namespace rdmasio::detail
