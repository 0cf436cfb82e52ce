// Completion queues and their channels.
#include "fabric/call.hpp"

namespace rdmasio::fabric {
namespace {

completion_channel* channel_of(const completion_queue& cq) {
  return static_cast<completion_channel*>(cq.channel);
}

void lose_completion(completion_queue& cq) {
  if (!std::exchange(cq.overrun, true)) {
    violation("overrun of a completion queue of " + std::to_string(cq.cqe) + " entries");
  }
  raise_async_event(*cq.dev, {.element = {.cq = &cq}, .event_type = IBV_EVENT_CQ_ERR});
}

}  // namespace

void add_completion(ibv_cq* handle, const completion& entry, bool solicited) {
  auto& cq = static_cast<completion_queue&>(*handle);
  if (cq.count == cq.ring.size()) {
    lose_completion(cq);
    return;
  }
  cq.at(cq.count++) = entry;
  ++world().traffic.completions;

  const bool urgent = entry.wc.status != IBV_WC_SUCCESS || (solicited && !cq.dev->is_siw());
  if (cq.armed == arming::none || (cq.armed == arming::solicited && !urgent)) return;
  cq.armed = arming::none;
  if (completion_channel* channel = channel_of(cq)) {
    channel->events.push_back(&cq);
    channel->bell.ring();
  }
}

void forget_queue_pair(ibv_cq* handle, const queue_pair& qp) {
  auto& cq = static_cast<completion_queue&>(*handle);
  std::size_t kept = 0;
  for (std::size_t i = 0; i < cq.count; ++i) {
    completion entry = cq.at(i);
    if (entry.wc.qp_num == qp.qp_num) {
      if (entry.shared) ++std::exchange(entry.shared, nullptr)->receives.freed;
      if (cq.dev->rules.purges_completions) continue;
      entry.freed = nullptr;
    }
    cq.at(kept++) = entry;
  }
  cq.count = kept;
}

int poll_cq(ibv_cq* handle, int most, ibv_wc* out) {
  const call c("ibv_poll_cq");
  completion_queue* cq = c.find(world().cqs, handle);
  if (!cq) return -EINVAL;
  if (c.fault()) return -errno_value(c.fault());
  int polled = 0;
  while (polled < most && cq->count != 0) {
    const completion& entry = cq->at(0);
    if (entry.stops_poll) {
      most = 0;
    } else {
      out[polled++] = entry.wc;
    }
    if (entry.freed) *entry.freed = entry.frees_up_to;
    if (entry.shared) ++entry.shared->receives.freed;
    cq->first = (cq->first + 1) % cq->ring.size();
    --cq->count;
  }
  return polled;
}

int req_notify_cq(ibv_cq* handle, int solicited_only) {
  const call c("ibv_req_notify_cq");
  completion_queue* cq = c.find(world().cqs, handle);
  if (!cq) return errno_value(EINVAL);
  if (c.fault()) return errno_value(c.fault());
  cq->armed = std::max(cq->armed, solicited_only ? arming::solicited : arming::any);
  return 0;
}

int completion_vector(const ibv_cq* cq) {
  const std::scoped_lock lock(world().mutex);
  const completion_queue* found = world().cqs.find(cq);
  if (!found) throw std::invalid_argument("not a live completion queue");
  return found->vector;
}

extern "C" {

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  const call c("ibv_create_comp_channel");
  device* dev = c.find(context);
  if (!dev) return null_with(EINVAL);
  if (c.fault()) return null_with(c.fault());
  if (!dev->present) return null_with(EIO);
  completion_channel& channel = world().completion_channels.add();
  channel.context = dev;
  channel.fd = channel.bell.fd();
  if (channel.fd < 0) {
    world().completion_channels.retire(channel);
    return null_with(EMFILE);
  }
  channel.events.reserve(64);
  ++dev->objects;
  return &channel;
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  const call c("ibv_destroy_comp_channel");
  completion_channel* found = c.find(world().completion_channels, channel);
  if (!found) return errno_value(EINVAL);
  if (found->refcnt != 0) {
    c.violate("the completion channel is in use");
    return errno_value(EBUSY);
  }
  if (!found->bell.close()) c.violate("its descriptor had been closed already");
  --static_cast<device*>(found->context)->objects;
  world().completion_channels.retire(*found);
  return 0;
}

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel,
                      int comp_vector) {
  const call c("ibv_create_cq");
  device* dev = c.find(context);
  if (!dev || (channel && !c.find(world().completion_channels, channel))) return null_with(EINVAL);
  if (c.fault()) return null_with(c.fault());
  if (!dev->present) return null_with(EIO);
  if (cqe < 1 || cqe > most_completions || comp_vector < 0 ||
      comp_vector >= dev->num_comp_vectors || (channel && channel->context != context)) {
    return null_with(EINVAL);
  }
  completion_queue& cq = world().cqs.add();
  cq.context = cq.dev = dev;
  cq.channel = channel;
  cq.cq_context = cq_context;
  cq.cqe = cqe;
  cq.vector = comp_vector;
  // irdma doubles the size, which leaves room for the flushes of empty queues.
  cq.ring.resize(static_cast<std::size_t>(dev->rules.poll_stops_at_flush ? 2 * (cqe + 1) : cqe));
  if (channel) ++channel->refcnt;
  ++dev->objects;
  return &cq;
}

int ibv_destroy_cq(ibv_cq* cq) {
  call c("ibv_destroy_cq");
  c.await_acks([&] {
    const completion_queue* q = world().cqs.find(cq);
    return !q || q->unacked_completion_events + q->unacked_async_events == 0;
  });
  completion_queue* queue = c.find(world().cqs, cq);
  if (!queue) return errno_value(EINVAL);
  if (queue->users != 0) {
    c.violate("the completion queue is in use");
    return errno_value(EBUSY);
  }
  if (completion_channel* channel = channel_of(*queue)) {
    std::erase(channel->events, queue);
    if (channel->events.empty()) channel->bell.clear();
    --channel->refcnt;
  }
  discard_async_events(*queue->dev, cq);
  --queue->dev->objects;
  queue->ring = std::vector<completion>();
  world().cqs.retire(*queue);
  return 0;
}

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
  call c("ibv_get_cq_event");
  if (c.fault()) return minus_one_if(c.fault());
  while (completion_channel* found = c.find(world().completion_channels, channel)) {
    if (!found->events.empty()) {
      completion_queue* queue = found->events.front();
      found->events.erase(found->events.begin());
      if (found->events.empty()) found->bell.clear();
      ++queue->unacked_completion_events;
      *cq = queue;
      *cq_context = queue->cq_context;
      return 0;
    }
    if (const int error = c.await_readable(found->fd)) return minus_one_if(error);
  }
  return minus_one_if(EINVAL);
}

void ibv_ack_cq_events(ibv_cq* cq, unsigned nevents) {
  const call c("ibv_ack_cq_events");
  completion_queue* queue = c.find(world().cqs, cq);
  if (!queue) return;
  std::size_t& unacked = queue->unacked_completion_events;
  // libibverbs waits for the two counts to be equal, so too many acks hang a destroy as well.
  if (nevents > unacked) c.violate("acknowledges more events than were fetched");
  unacked -= std::min<std::size_t>(nevents, unacked);
  world().changed.notify_all();
}

}  // extern "C"

}  // namespace rdmasio::fabric
