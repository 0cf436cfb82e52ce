#include <optional>
#include <rdmasio/device_monitor.hpp>

#include "core/core.hpp"
#include "core/mailbox.hpp"
#include "verbs/device_watch.hpp"
#include "verbs/internals.hpp"
#include "verbs/removal_watch.hpp"

namespace rdmasio {
namespace detail {
namespace {

std::optional<device_event_type> type_of(const device_notice& notice) {
  if (notice.what != device_notice::kind::verbs_event) {
    return notice.what == device_notice::kind::removed ? device_event_type::removal
                                                       : device_event_type::address_change;
  }
  switch (notice.type) {
    case IBV_EVENT_PORT_ACTIVE:
      return device_event_type::port_up;
    case IBV_EVENT_PORT_ERR:
      return device_event_type::port_down;
    case IBV_EVENT_GID_CHANGE:
    case IBV_EVENT_LID_CHANGE:
      return device_event_type::address_change;
    case IBV_EVENT_DEVICE_FATAL:
      return device_event_type::failure;
    default:
      return std::nullopt;
  }
}

class monitor_core final : public core, private device_listener, private deferred_task {
 public:
  using core::core;

  monitor_core(io_engine& engine, const std::shared_ptr<device_state>& device)
      : core(engine), watch_(device_watch::of(engine, device)) {
    engine.service<removal_watch>().start();
    watch_->read();  // Consumes the events that predate this monitor.
    watch_->add(*this);
  }

  void next_event(operation_for<device_event>& op) {
    if (!events_.has_events() && ended_.code) {
      throw diagnosed_error(ended_);
    }
    if (!events_.has_events() && !watch_) {
      fail(error::wrong_state, waiting, {}, "the monitor is closed");
    }
    events_.take(engine(), op);
  }

  void cancel(operation& op, asio::cancellation_type /*type*/) override {
    events_.cancel(engine(), op);
  }

  void cancel_all() { events_.fail_waiting(engine(), asio::error::operation_aborted); }

  void close() override {
    cancel_all();
    events_.discard_events();
    run_deferred();
  }

 private:
  static constexpr const char* waiting = "wait for a device event";

  void on_notice(const device_notice& notice) override {
    const bool is_inherited = notice.what == device_notice::kind::inherited;
    if (const auto type = type_of(notice); type && !is_inherited) {
      events_.put(engine(), {*type, notice.port});
    }
    if (is_inherited || notice.what == device_notice::kind::removed) {
      ended_ =
          is_inherited ? explain_inheritance(waiting) : diagnostics{error::device_removed, waiting};
      record(ended_);
      events_.fail_waiting(engine(), ended_.code);
      engine().defer(*this);
    }
  }

  /// Releases the device, because its removal waits until it is closed.
  void run_deferred() override {
    stop_listening();
    watch_.reset();
  }

  std::shared_ptr<device_watch> watch_;
  mailbox<device_event> events_;
  diagnostics ended_;
};

}  // namespace
}  // namespace detail

device_monitor::device_monitor(const executor_argument& executor, const device& watched)
    : io_object(executor.get()) {
  if (!watched) {
    detail::fail(error::wrong_state, "monitor a device", {}, "the handle is empty");
  }
  detail::make_core<detail::monitor_core>(core_, io_.executor,
                                          detail::internals::state_of(watched));
}

void device_monitor::start_next_event(detail::operation_for<device_event>& op) {
  auto& self = detail::core_of<detail::monitor_core>(core_, io_);
  self.start(op, [&] { self.next_event(op); });
}

void device_monitor::cancel() {
  auto& self = detail::core_of<detail::monitor_core>(core_, io_);
  self.locked([&] { self.cancel_all(); });
}

void device_monitor::close() { core_.reset(); }

}  // namespace rdmasio
