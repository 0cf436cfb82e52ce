#include "raw/completions.hpp"

#include <algorithm>
#include <cerrno>
#include <stdexcept>
#include <string>

namespace rdmasio::bench::raw {

completion_channel::completion_channel(ibv_context* device)
    : channel_(require_object(ibv_create_comp_channel(device), "ibv_create_comp_channel")) {}

void completion_channel::take_event() const {
  ibv_cq* queue = nullptr;
  void* owner = nullptr;
  const int status = ibv_get_cq_event(get(), &queue, &owner);
  if (status != 0 && (errno == EAGAIN || errno == EINTR)) {
    return;
  }
  require_success(status, "ibv_get_cq_event");
  static_cast<completion_queue*>(owner)->note_event();
}

completion_queue::completion_queue(const completion_channel& channel, std::size_t entries)
    : queue_(require_object(
          ibv_create_cq(channel.get()->context, static_cast<int>(entries), this, channel.get(), 0),
          "ibv_create_cq")) {}

completion_queue::~completion_queue() { ibv_ack_cq_events(get(), unacknowledged_); }

std::span<const ibv_wc> completion_queue::poll(std::size_t limit) {
  const int wanted = static_cast<int>(std::min(limit, poll_batch));
  const int count = ibv_poll_cq(get(), wanted, batch_.data());
  require_success(count < 0 ? EIO : 0, "ibv_poll_cq");
  const auto completions = std::span(batch_).first(static_cast<std::size_t>(count));
  for (const ibv_wc& completion : completions) {
    if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
      throw std::runtime_error(std::string("a work request failed: ") +
                               ibv_wc_status_str(completion.status));
    }
  }
  return completions;
}

void completion_queue::arm() {
  require_success(ibv_req_notify_cq(get(), 0), "ibv_req_notify_cq");
  armed_ = true;
}

void completion_queue::note_event() {
  armed_ = false;
  if (++unacknowledged_ == acknowledge_batch) {
    ibv_ack_cq_events(get(), unacknowledged_);
    unacknowledged_ = 0;
  }
}

}  // namespace rdmasio::bench::raw
