#include "channel/frame_area.hpp"

#include <sys/mman.h>

#include <array>
#include <bit>
#include <utility>

#include "channel/channel_wire.hpp"
#include "verbs/locked_memory.hpp"
#include "verbs/region_state.hpp"

namespace rdmasio::detail {

frame_area::lease::lease(frame_area& area, std::size_t buffer) noexcept
    : area_(area.shared_from_this()), first_(buffer), count_(1) {
  area.buffers_[buffer].leases.fetch_add(1, std::memory_order_relaxed);
}

bool frame_area::lease::join(lease& next) noexcept {
  if (is_empty() || area_ != next.area_ || first_ + count_ != next.first_) {
    return false;
  }
  count_ += std::exchange(next.count_, 0);
  return true;
}

bool frame_area::lease::try_to_lend() noexcept {
  std::atomic<std::size_t>& lent = *area_->lent_;
  is_lent_ = area_->memory_.size() != 0 &&
             2 * (lent.load(std::memory_order_relaxed) + count_) <= area_->buffers_.size();
  lent.fetch_add(is_lent_ ? count_ : 0, std::memory_order_relaxed);
  return is_lent_;
}

void frame_area::lease::reset() noexcept {
  if (const std::shared_ptr<frame_area> area = std::move(area_)) {
    for (buffer_state& each : std::span(area->buffers_).subspan(first_, count_)) {
      each.leases.fetch_sub(1, std::memory_order_release);
    }
    area->lent_->fetch_sub(std::exchange(is_lent_, false) ? count_ : 0, std::memory_order_relaxed);
  }
}

// Each buffer takes `frame_size + 4` bytes, of which a header has 16. A body starts 4 bytes before
// an 8-byte boundary, as it does behind a header.
frame_area::frame_area(const memory_region& memory, std::size_t frame_size, bool scatters,
                       lent_count lent)
    : memory_(memory),
      pages_(pages_of(memory)),
      lent_(std::move(lent)),
      start_(memory.data()),
      body_size_(frame_size - sizeof(frame_header)),
      header_stride_(frame_overhead + (scatters ? 0 : body_size_)),
      body_stride_(body_size_ + (scatters ? 0 : frame_overhead)),
      buffers_(memory.size() / (frame_overhead + body_size_)),
      first_body_(sizeof(frame_header) + (scatters ? (buffers_.size() - 1) * frame_overhead : 0)) {}

bool frame_area::is_free(std::size_t buffer) const noexcept {
  return !buffers_[buffer].is_posted &&
         buffers_[buffer].leases.load(std::memory_order_acquire) == 0;
}

bool frame_area::post_next(queue_pair& queues, bool is_urgent) {
  std::size_t buffer = next_;
  while (!is_free(buffer)) {
    const bool has_lapped = buffers_[buffer].is_posted;
    buffer = (buffer + 1) % buffers_.size();
    if (buffer == next_ || (has_lapped && !is_urgent)) {
      return false;
    }
  }
  const std::size_t header = buffer * header_stride_;
  if (body_stride_ == body_size_) {
    const std::array slices{memory_.slice(header, sizeof(frame_header)),
                            memory_.slice(first_body_ + (buffer * body_stride_), body_size_)};
    queues.post_receive(std::span<const memory_slice>(slices));
  } else {
    queues.post_receive(memory_.slice(header, sizeof(frame_header) + body_size_));
  }
  buffers_[buffer].is_posted = true;
  next_ = (buffer + 1) % buffers_.size();
  ++posted_;
  return true;
}

std::optional<std::size_t> frame_area::take_arrival(const memory_slice& first) noexcept {
  const std::size_t buffer =
      (std::bit_cast<std::uintptr_t>(first.data()) - std::bit_cast<std::uintptr_t>(start_)) /
      header_stride_;
  if (buffer >= buffers_.size()) {
    return std::nullopt;
  }
  buffers_[buffer].is_posted = false;
  --posted_;
  return buffer;
}

std::span<std::byte> frame_area::body_of(std::size_t buffer) const noexcept {
  return {start_ + first_body_ + (buffer * body_stride_), body_size_};
}

void frame_area::release_free_pages() const noexcept {
  const std::size_t page = page_size(page_kind::normal);
  for (std::size_t buffer = 0; buffer < buffers_.size(); ++buffer) {
    const std::size_t offset = first_body_ + (buffer * body_stride_);
    const std::size_t first = (offset + page - 1) / page * page;
    const std::size_t end = (offset + body_size_) / page * page;
    if (is_free(buffer) && first < end) {
      madvise(start_ + first, end - first, MADV_DONTNEED);
    }
  }
}

}  // namespace rdmasio::detail
