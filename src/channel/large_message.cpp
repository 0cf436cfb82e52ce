#include "channel/large_message.hpp"

#include <algorithm>
#include <utility>

namespace rdmasio::detail {
namespace {

/// A part takes about 200 bytes by itself, which the budget does not count. Smaller ones are
/// merged.
constexpr std::size_t least_mean_part = 512;

}  // namespace

void large_message::add(frame_part::pointer part) {
  arrived_ += part->bytes().size();
  BOOST_ASSERT(arrived_ <= size_);
  if (parts_.empty() || !last_part_->join(*part)) {
    push(std::move(part));
  }
  if (part_count_ > 3 + ((arrived_ - placed_) / least_mean_part)) [[unlikely]] {
    merge_parts();
  }
}

void large_message::push(frame_part::pointer part) noexcept {
  last_part_ = part.release();
  parts_.push(*last_part_);
  ++part_count_;
}

void large_message::merge_parts() {
  frame_part::pointer merged = frame_part::with_room(arrived_ - placed_);
  const std::size_t placed = std::exchange(placed_, 0);
  place_in(merged->bytes().data());
  placed_ = placed;
  push(std::move(merged));
}

bool large_message::can_stay() const noexcept {
  return placed_ == 0 && !whole_ &&
         (parts_.empty() || (&parts_.front() == last_part_ && last_part_->can_stay()));
}

void large_message::place_in(std::byte* destination) noexcept {
  part_count_ = 0;
  while (!parts_.empty()) {
    const frame_part::pointer part(&parts_.pop());
    if (destination != nullptr) {
      std::copy_n(part->bytes().data(), part->bytes().size(), destination + placed_);
    }
    placed_ += part->bytes().size();
  }
}

void large_message::assemble(const std::byte* earlier) {
  if (!whole_) {
    BOOST_ASSERT(earlier != nullptr || placed_ == 0);
    whole_ = frame_part::with_room(size_);
    std::copy_n(earlier, placed_, whole_->bytes().data());
  }
  place_in(whole_->bytes().data());
}

message large_message::take() {
  BOOST_ASSERT(has_arrived());
  if (can_stay()) {
    last_part_->prepare_to_hand_over();
    whole_.reset(&parts_.pop());
    placed_ = size_;
  } else {
    assemble();
  }
  return frame_part::as_message(std::move(whole_));
}

}  // namespace rdmasio::detail
