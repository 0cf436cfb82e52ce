#include "verbs/device_watch.hpp"

#include <atomic>
#include <bit>
#include <boost/asio/post.hpp>
#include <utility>

#include "core/log.hpp"
#include "verbs/per_device.hpp"

namespace rdmasio::detail {
namespace {

const log_event& log_event_for(ibv_event_type type) noexcept {
  if (type == IBV_EVENT_PORT_ERR) {
    return events::port_down;
  }
  return type == IBV_EVENT_PORT_ACTIVE ? events::port_up : events::device_event;
}

device_notice copy_of(const ibv_async_event& event) {
  device_notice notice{.type = event.event_type};
  switch (event.event_type) {
    case IBV_EVENT_CQ_ERR:
      notice.subject = std::bit_cast<object_serial>(event.element.cq->cq_context);
      break;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:  // On an SRQ, no flushed receive reports the error.
    case IBV_EVENT_COMM_EST:
      notice.subject = std::bit_cast<object_serial>(event.element.qp->qp_context);
      break;
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_GID_CHANGE:
    case IBV_EVENT_LID_CHANGE:
      notice.port = static_cast<std::uint8_t>(event.element.port_num);
      break;
    default:
      break;
  }
  return notice;
}

}  // namespace

object_serial next_serial() noexcept {
  // Starts at a value that is neither a pointer nor an index, because users put those into the
  // context fields of their own QPs and CQs.
  static std::atomic<std::uintptr_t> last = std::rotr(std::uintptr_t{3}, 2);
  return object_serial{++last};
}

void* to_context(object_serial serial) noexcept { return std::bit_cast<void*>(serial); }

std::shared_ptr<device_watch> device_watch::of(io_engine& engine,
                                               const std::shared_ptr<device_state>& device) {
  std::shared_ptr<device_watch> watch = engine.service<per_device<device_watch>>().get(device);
  // Registered here, not in the constructor: other threads take weak references to a registered
  // watch, so a `shared_ptr` must own it first.
  const std::scoped_lock lock(device->mutex_);
  if (std::ranges::find(device->watches_, watch.get()) == device->watches_.end()) {
    device->watches_.push_back(watch.get());
    if (!device->open_) {
      watch->post({.what = device_notice::kind::removed});
    }
  }
  return watch;
}

void device_watch::announce(device_state& device, const device_notice& notice) {
  const std::scoped_lock lock(device.mutex_);
  for (device_watch* watch : device.watches_) {
    watch->post(notice);
  }
}

device_watch::device_watch(io_engine& engine, std::shared_ptr<device_state> device)
    : engine_(engine),
      executor_(engine.executor()),
      device_(std::move(device)),
      context_(device_->context()),
      readable_(
          engine, context_->async_fd, [this] { read(); },
          [this] { deliver({.what = device_notice::kind::inherited}); }) {}

device_watch::~device_watch() {
  const std::scoped_lock lock(device_->mutex_);
  std::erase(device_->watches_, this);
}

void device_watch::read() {
  ibv_async_event event{};
  while (ibv_get_async_event(context_.get(), &event) == 0) {
    const device_notice notice = copy_of(event);
    ibv_ack_async_event(&event);
    {
      const std::scoped_lock lock(device_->mutex_);
      for (device_watch* other : device_->watches_) {
        if (other != this) {
          other->post(notice);
        }
      }
    }
    deliver(notice);
  }
}

void device_watch::post(const device_notice& notice) {
  asio::post(executor_, [&engine = engine_, weak = weak_from_this(), notice] {
    const auto held = engine.lock();
    if (const auto self = weak.lock()) {
      self->deliver(notice);
    }
  });
}

void device_watch::deliver(const device_notice& notice) {
  if (notice.what == device_notice::kind::verbs_event) {
    ++engine_.totals().device_events;
    log(engine_, log_event_for(notice.type), field("device", device_->name()),
        field("message", ibv_event_type_str(notice.type)));
  }
  if (notice.subject != object_serial::none && notice.type != IBV_EVENT_CQ_ERR) {
    if (const auto found = queue_pairs_.find(notice.subject); found != queue_pairs_.end()) {
      found->on_notice(notice);
    }
    return;
  }
  for (device_listener& listener : listeners_) {
    listener.on_notice(notice);
  }
}

}  // namespace rdmasio::detail
