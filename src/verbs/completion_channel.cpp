#include "verbs/completion_channel.hpp"

#include <algorithm>
#include <utility>

#include "verbs/completion_queue.hpp"

namespace rdmasio::detail {
namespace {

// Not every device can resize a CQ, so each new CQ is twice the size of the last, up to a limit.
constexpr std::uint32_t first_queue_size = 1023;
constexpr std::size_t most_doublings = 5;

/// After a wakeup that brought only one event, this many more are expected to do the same.
constexpr unsigned single_reads = 7;

std::shared_ptr<ibv_comp_channel> create_channel(const device_state& device) {
  const std::shared_ptr<ibv_context> context = device.context();
  return own<ibv_destroy_comp_channel>(
      check(ibv_create_comp_channel(context.get()), "create a completion channel", device.name()),
      context);
}

}  // namespace

completion_channel::completion_channel(io_engine& engine, std::shared_ptr<device_state> device)
    : engine_(engine),
      device_(std::move(device)),
      events_(device_watch::of(engine, device_)),
      native_(create_channel(*device_)),
      vector_(device_->next_completion_vector()),
      readable_(engine, native_->fd, [this] { read(); }, [] {}) {}

std::shared_ptr<completion_queue> completion_channel::queue_with_room(std::uint32_t entries) {
  if (device_->traits().shares_completion_queues) {
    for (const entry& each : queues_) {
      if (each.queue->has_room(entries)) {
        return each.owner.lock();
      }
    }
    const std::uint32_t usual = first_queue_size << std::min(queues_.size(), most_doublings);
    const auto limit = static_cast<std::uint32_t>(device_->attributes().max_cqe);
    entries = std::max(entries, std::min(usual, limit));
  }
  auto queue = std::make_shared<completion_queue>(engine_, shared_from_this(), entries);
  queues_.push_back({queue.get(), queue});
  return queue;
}

void completion_channel::forget(const completion_queue& queue) {
  std::erase_if(queues_, [&queue](const entry& each) { return each.queue == &queue; });
}

void completion_channel::read() {
  // Both limits save a read that returns EAGAIN. If an event is left, the next wait ends at once.
  std::size_t most = queues_.size();  // A CQ has at most one event pending.
  if (single_reads_left_ != 0) {
    --single_reads_left_;
    most = 1;
  }
  for (std::size_t count = 0; count < most; ++count) {
    ibv_cq* woken = nullptr;
    void* context = nullptr;
    if (ibv_get_cq_event(native_.get(), &woken, &context) != 0) {
      single_reads_left_ = count == 1 ? single_reads : single_reads_left_;
      return;
    }
    ++engine_.totals().wakeups;
    const auto found = std::ranges::find(
        queues_, woken, [](const entry& each) { return each.queue->native().get(); });
    if (found != queues_.end()) {
      found->queue->on_wakeup();
    } else {
      ibv_ack_cq_events(woken, 1);  // A helper's `ibv_destroy_cq` is waiting for this.
    }
  }
}

}  // namespace rdmasio::detail
