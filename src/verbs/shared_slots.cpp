#include "verbs/shared_slots.hpp"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "core/failure.hpp"

namespace rdmasio::detail {
namespace {

constexpr std::uint32_t slot_id_mask = (1U << 31U) - 1;

/// The device may be writing it, and either value will do.
__attribute__((no_sanitize("thread"))) std::uint64_t first_word_of(
    const std::byte* buffer) noexcept {
  return *reinterpret_cast<const volatile std::uint64_t*>(buffer);
}

}  // namespace

shared_slots::shared_slots() {
  check(getentropy(&watermark_, sizeof watermark_), "make a shared receive queue");
}

void shared_slots::reserve(std::size_t count) {
  if (free_.capacity() < count) {
    free_.reserve(std::bit_ceil(count));
  }
  while (slots_.size() < count) {
    const auto index = static_cast<std::uint32_t>(slots_.size());
    slots_.emplace_back().id = index;
    free_.push_back(index);
  }
}

std::uint32_t shared_slots::put(memory_slice buffer) noexcept {
  slot& unused = slots_[free_.back()];
  free_.pop_back();
  ++usable_;
  std::memcpy(buffer.data(), &watermark_, sizeof watermark_);
  unused.buffer = std::move(buffer);
  unused.sequence = next_sequence_++;
  return unused.id;
}

shared_slots::taken shared_slots::take(std::uint32_t id) noexcept {
  slot& used = slots_[id % most];
  return used.id == id ? taken{release(used), used.sequence} : taken();
}

memory_slice shared_slots::release(slot& used) noexcept {
  free_.push_back(used.id % most);
  --(std::exchange(used.now, stage::posted) == stage::stuck ? stuck_ : usable_);
  used.may_be_lost = false;
  return std::move(used.buffer);
}

void shared_slots::release_before(std::uint64_t sequence) noexcept {
  for (slot& each : slots_) {
    if (each.buffer.size() != 0 && each.sequence < sequence) {
      release(each);
    }
  }
}

bool shared_slots::inspect(bool has_left) noexcept {
  bool is_any_begun = false;
  for (slot& each : slots_) {
    if (each.now == stage::begun) {
      each.now = stage::stuck;
      --usable_;
      ++stuck_;
    } else if (each.now == stage::posted && each.buffer.size() != 0 &&
               first_word_of(each.buffer.data()) != watermark_) {
      each.now = stage::begun;
      is_any_begun = true;
    }
    each.may_be_lost |= has_left && each.now != stage::posted;
  }
  return is_any_begun;
}

std::uint32_t shared_slots::suspects() const noexcept {
  return static_cast<std::uint32_t>(std::ranges::count_if(slots_, &slot::is_suspect));
}

void shared_slots::give_up_suspects() noexcept {
  for (slot& each : slots_) {
    if (each.is_suspect()) {
      release(each);
      each.id = (each.id + most) & slot_id_mask;
    }
  }
}

}  // namespace rdmasio::detail
