#include "fabric/call.hpp"

namespace rdmasio::fabric {
namespace {

bool names_queue_pair(ibv_event_type type) {
  switch (type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_COMM_EST:
    case IBV_EVENT_SQ_DRAINED:
    case IBV_EVENT_PATH_MIG:
    case IBV_EVENT_PATH_MIG_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
      return true;
    default:
      return false;
  }
}

const void* subject_of(const ibv_async_event& event) {
  if (event.event_type == IBV_EVENT_CQ_ERR) return event.element.cq;
  return names_queue_pair(event.event_type) ? event.element.qp : nullptr;
}

/// The count that the event is charged to; null if its object is gone.
std::size_t* unacked_count(const call& c, const ibv_async_event& event) {
  if (event.event_type == IBV_EVENT_CQ_ERR) {
    completion_queue* cq = c.find(world().cqs, event.element.cq);
    return cq ? &cq->unacked_async_events : nullptr;
  }
  if (names_queue_pair(event.event_type)) {
    queue_pair* qp = c.find(world().qps, event.element.qp);
    return qp ? &qp->unacked_async_events : nullptr;
  }
  return &world().unacked_device_events;
}

}  // namespace

void raise_async_event(device& dev, const ibv_async_event& event) {
  dev.async_events.push_back(event);
  dev.async_bell.ring();
}

void discard_async_events(device& dev, const void* object) {
  std::erase_if(dev.async_events, [&](const auto& event) { return subject_of(event) == object; });
  if (dev.async_events.empty()) dev.async_bell.clear();
}

void inject_async_event(ibv_qp* qp, ibv_event_type type) {
  const std::scoped_lock lock(world().mutex);
  queue_pair* found = world().qps.find(qp);
  if (!found || !names_queue_pair(type)) throw std::invalid_argument("not a live QP's event");
  raise_async_event(*found->dev, {.element = {.qp = qp}, .event_type = type});
  if (type == IBV_EVENT_QP_FATAL || type == IBV_EVENT_QP_REQ_ERR ||
      type == IBV_EVENT_QP_ACCESS_ERR) {
    enter_error(*found);
  }
}

void inject_async_event(ibv_cq* cq, ibv_event_type type) {
  const std::scoped_lock lock(world().mutex);
  const completion_queue* found = world().cqs.find(cq);
  if (!found || type != IBV_EVENT_CQ_ERR) throw std::invalid_argument("not a live CQ's event");
  raise_async_event(*found->dev, {.element = {.cq = cq}, .event_type = type});
}

void inject_async_event(std::string_view device, ibv_event_type type) {
  if (names_queue_pair(type) || type == IBV_EVENT_CQ_ERR) {
    throw std::invalid_argument("not an event of a port or device");
  }
  const std::scoped_lock lock(world().mutex);
  auto& dev = device_named(device);
  if (type == IBV_EVENT_PORT_ERR) dev.port_active = false;
  if (type == IBV_EVENT_PORT_ACTIVE) dev.port_active = true;
  const int port = type == IBV_EVENT_DEVICE_FATAL ? 0 : 1;
  raise_async_event(dev, {.element = {.port_num = port}, .event_type = type});
}

extern "C" {

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  call c("ibv_get_async_event");
  if (c.fault()) return minus_one_if(c.fault());
  while (device* dev = c.find(context)) {
    if (!dev->async_events.empty()) {
      *event = dev->async_events.front();
      dev->async_events.pop_front();
      if (dev->async_events.empty()) dev->async_bell.clear();
      if (std::size_t* count = unacked_count(c, *event)) ++*count;
      // As late as the specification allows.
      if (event->event_type == IBV_EVENT_QP_LAST_WQE_REACHED) {
        if (queue_pair* qp = world().qps.find(event->element.qp)) flush_unfinished_receive(*qp);
      }
      return 0;
    }
    if (const int error = c.await_readable(dev->async_fd)) return minus_one_if(error);
  }
  return minus_one_if(EINVAL);
}

void ibv_ack_async_event(ibv_async_event* event) {
  const call c("ibv_ack_async_event");
  std::size_t* count = unacked_count(c, *event);
  if (!count) return;
  if (*count == 0) {
    c.violate("acknowledges an event that was not fetched");
    return;
  }
  --*count;
  world().changed.notify_all();
}

}  // extern "C"

}  // namespace rdmasio::fabric
