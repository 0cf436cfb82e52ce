#include "verbs/completion_queue.hpp"

#include <algorithm>
#include <array>
#include <boost/assert.hpp>
#include <new>
#include <span>
#include <utility>

#include "verbs/completion_channel.hpp"
#include "verbs/locked_memory.hpp"
#include "verbs/per_device.hpp"

namespace rdmasio::detail {
namespace {

constexpr int poll_batch_size = 64;
constexpr unsigned acknowledgement_batch = 128;
constexpr std::uint32_t one_generation = 1U << 16U;

constexpr std::uint16_t index_of(std::uint32_t tag) { return static_cast<std::uint16_t>(tag); }

std::shared_ptr<ibv_cq> create_queue(const completion_channel& channel, std::uint32_t entries,
                                     object_serial serial) {
  const std::shared_ptr<void> guard = channel.device().mapping_guard();
  ibv_cq* const queue = pin(channel.device(), [&] {
    return ibv_create_cq(channel.native()->context, static_cast<int>(entries), to_context(serial),
                         channel.native().get(), channel.vector());
  });
  if (queue == nullptr) {
    fail_to_pin(entries * sizeof(ibv_wc), "create a completion queue", channel.device().name());
  }
  return own<ibv_destroy_cq>(queue, channel.native(), guard);
}

}  // namespace

completion_queue::reservation::reservation(io_engine& engine,
                                           const std::shared_ptr<device_state>& device,
                                           std::uint32_t entries, completion_sink& sink)
    : queue_(
          engine.service<per_device<completion_channel>>().get(device)->queue_with_room(entries)),
      entries_(entries) {
  auto& slots = queue_->slots_;
  auto& free_slots = queue_->free_slots_;
  if (free_slots.empty()) {
    free_slots.reserve(slots.size() + 1);  // So that the destructor need not allocate.
    slots.push_back({.tag = static_cast<std::uint32_t>(slots.size())});
    free_slots.push_back(index_of(slots.back().tag));
    // A tag has 16 bits for the index. Only a CQ that was made for one huge QP, and is now used by
    // small ones, could run out of them.
    queue_->retired_ |= slots.size() == one_generation;
  }
  sink_slot& slot = slots[free_slots.back()];
  free_slots.pop_back();
  slot.sink = &sink;
  tag_ = slot.tag;
  BOOST_ASSERT(entries <= queue_->unreserved_);
  queue_->unreserved_ -= entries;
}

completion_queue::reservation::~reservation() {
  BOOST_ASSERT(queue_->slots_[index_of(tag_)].tag == tag_);
  BOOST_ASSERT(queue_->free_slots_.size() < queue_->free_slots_.capacity());
  queue_->slots_[index_of(tag_)] = {.tag = tag_ + one_generation};
  queue_->free_slots_.push_back(index_of(tag_));
  if (user_.expired()) {
    queue_->unreserved_ += entries_;
  } else {
    attempt([this] { queue_->held_.push_back({user_, entries_}); });
  }
}

bool completion_queue::has_room(std::uint32_t entries) {
  const auto reclaim = [this](const held_entries& held) {
    const bool is_free = held.user.expired();
    unreserved_ += is_free ? held.entries : 0;
    return is_free;
  };
  if (std::erase_if(held_, reclaim) != 0) {
    drain();
  }
  return !retired_ && unreserved_ >= entries;
}

completion_queue::completion_queue(io_engine& engine, std::shared_ptr<completion_channel> channel,
                                   std::uint32_t entries)
    : engine_(engine),
      channel_(std::move(channel)),
      native_(create_queue(*channel_, entries, serial_)),
      unreserved_(entries) {
  events().add(*this);
  engine_.keep_polling(*this);
}

completion_queue::~completion_queue() {
  BOOST_ASSERT(free_slots_.size() == slots_.size());
  ibv_ack_cq_events(native_.get(), unacknowledged_);
  channel_->forget(*this);
}

device_watch& completion_queue::events() const noexcept { return channel_->events(); }

int completion_queue::poll_batch() {
  if (has_gap_) [[unlikely]] {
    return 0;
  }
  std::array<ibv_wc, poll_batch_size> batch;
  const int count = ibv_poll_cq(native_.get(), poll_batch_size, batch.data());
  // A poll that fails may still have removed completions from the CQ.
  if (count < 0 || !dispatch({batch.data(), static_cast<std::size_t>(count)})) {
    has_gap_ = true;
    report_failure();
    return 0;
  }
  return count;
}

/// Returns whether every completion reached its sink.
inline bool completion_queue::dispatch(std::span<const ibv_wc> left) try {
  while (!left.empty()) {
    const auto tag = static_cast<std::uint32_t>(left.front().wr_id >> 32U);
    // The bounds check is for work that a user posted through the native handle.
    const sink_slot owner = index_of(tag) < slots_.size() ? slots_[index_of(tag)] : sink_slot();
    const bool is_current = owner.tag == tag && owner.sink != nullptr;
    left = left.subspan(is_current ? owner.sink->on_completions(left) : 1);
  }
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

[[gnu::flatten]] bool completion_queue::poll() { return poll_batch() > 0; }

void completion_queue::drain() {
  while (poll_batch() == poll_batch_size) {
  }
}

void completion_queue::drain_after_flush() {
  // The send and receive queues of every QP on this CQ may have been flushed, and each flush can
  // end one poll early.
  constexpr std::size_t most_stops = 64;
  const std::size_t pairs = slots_.size() - free_slots_.size();
  const bool can_stop = channel_->device().traits().poll_stops_at_flush;
  for (std::size_t left = 1 + (can_stop ? std::min(2 * pairs, most_stops) : 0); left != 0; --left) {
    drain();
  }
}

void completion_queue::request_wakeup() {
  if (!std::exchange(armed_, true) && ibv_req_notify_cq(native_.get(), 0) != 0) {
    report_failure();
  }
}

void completion_queue::on_wakeup() {
  armed_ = false;
  if (++unacknowledged_ == acknowledgement_batch) {
    ibv_ack_cq_events(native_.get(), std::exchange(unacknowledged_, 0));
  }
  engine_.keep_polling(*this);
}

void completion_queue::on_notice(const device_notice& notice) {
  if (notice.subject == serial_) {
    retired_ = failed_ = true;
  }
}

/// A CQ that cannot be polled or armed is reported like one that has overrun.
void completion_queue::report_failure() {
  if (!std::exchange(failed_, true)) {
    events().deliver({.type = IBV_EVENT_CQ_ERR, .subject = serial_});
  }
}

}  // namespace rdmasio::detail
