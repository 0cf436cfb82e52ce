#include "transport/datagram_core.hpp"

#include <utility>

#include "cm/local_addresses.hpp"
#include "cm/network_namespace.hpp"
#include "core/log.hpp"
#include "transport/ending.hpp"

namespace rdmasio::detail {

datagram_core::datagram_core(io_engine& engine, const datagram_options& options)
    : counted_core(engine), options_(options), id_(engine, port_space::datagram) {
  id_.observe(this);
}

void datagram_core::bind(endpoint local) {
  local.port(0);
  const std::string step = "bind to " + local.to_string();
  if (is_open()) {
    fail(asio::error::already_open, step, id_.info().device_name());
  }
  const auto on_failed_operation = [this](const diagnostics& cause) { record(cause); };
  try {
    id_.bind(local);
    if (!id_.info().device) {
      fail(error::no_device_for_address, step, {},
           "a datagram socket is on one device, so it cannot take a wildcard; " +
               usable_addresses_advice(engine().service<event_channel>()));
    }
    require_usable_from_here(*id_.info().device, {"bind to", local});
    datagram_queue& queue =
        queue_.emplace(engine(), id_, options_, traffic_,
                       datagram_queue::reports{on_failed_operation,
                                               std::bind_front(&datagram_core::on_fault, this)});
    groups_.emplace(engine(), id_, *queue.native(), queue.home(), on_failed_operation);
  } catch (...) {
    queue_.reset();
    id_.close();
    throw;
  }
  fault_ = {};
}

void datagram_core::ensure_on(const endpoint& local, const device_state& device,
                              std::string_view step) {
  if (!is_open()) {
    bind(local);
  }
  if (id_.info().device.get() != &device) {
    fail(error::no_device_for_address, step, id_.info().device_name(),
         "the peer is reached through " + device.name() + "; use a socket on that device");
  }
}

void datagram_core::require_open() const {
  if (!is_open()) {
    throw diagnosed_error(fault_.code ? fault_
                                      : diagnostics{error::wrong_state,
                                                    "use a datagram socket",
                                                    {},
                                                    "it is not bound; call bind first"});
  }
}

datagram_queue& datagram_core::queue() {
  require_open();
  return *queue_;  // NOLINT(bugprone-unchecked-optional-access): just required.
}

multicast_groups& datagram_core::groups() {
  require_open();
  return *groups_;  // NOLINT(bugprone-unchecked-optional-access): open with the queue.
}

void datagram_core::look_up(lookup_operation& op, const endpoint& remote,
                            asio::const_buffer private_data) {
  std::optional<endpoint> local;
  if (is_open()) {
    local = id_.info().addresses.local;
    local->port(0);
  }
  lookup& pending = lookups_.emplace_back(engine());
  pending.op = &op;
  pending.position = std::prev(lookups_.end());
  pending_lookups_.push(pending);
  then(pending, [&] {
    pending.private_data = copy_of(private_data);
    pending.limit.set(engine(), options_.lookup_timeout, [this, &pending, remote] {
      finish(pending, {asio::error::timed_out, "look up " + remote.to_string(),
                       pending.id.info().device_name(),
                       fmt::format("{} within lookup_timeout", pending.id.missing_answer())});
    });
    pending.id.resolve_address(remote, local,
                               then(pending, [this, &pending] { on_address_resolved(pending); }));
  })({});
}

continuation datagram_core::then(lookup& pending, std::function<void()> next) {
  return [this, &pending, next = std::move(next)](const diagnostics& outcome) {
    if (const diagnostics failure = outcome.code ? outcome : attempt(next); failure.code) {
      finish(pending, failure);
    }
  };
}

void datagram_core::on_address_resolved(lookup& pending) {
  const connection_info& info = pending.id.info();
  ensure_on(info.addresses.local, *info.device, "look up " + info.addresses.remote.to_string());
  pending.id.resolve_route(managed_id::route_tries::until_closed, then(pending, [this, &pending] {
                             pending.id.connect(
                                 queue().native()->qp_num, asio::buffer(pending.private_data), {},
                                 nullptr, then(pending, [this, &pending] { finish(pending, {}); }));
                           }));
}

/// This may run in a callback of the lookup's id, so a deferred task destroys the lookup.
void datagram_core::finish(lookup& pending, const diagnostics& outcome) {
  const connection_info& info = pending.id.info();
  lookup_result result{.rejection = info.rejection};
  if (outcome.code) {
    record(outcome);
  } else {
    result.peer = peer_access::answered(info.lookup, queue().home());
    result.private_data = info.peer_data;
  }
  pending.op->results = {std::move(result)};
  engine().complete(*std::exchange(pending.op, nullptr), outcome.code);
  pending.limit.cancel();
  pending.id.close();
  pending_lookups_.erase(pending);
  finished_lookups_.splice(finished_lookups_.end(), lookups_, pending.position);
  engine().defer(*this);
}

void datagram_core::on_later_event(const received_event& event, const diagnostics& ending) {
  if (ending.code) {
    on_fault(ending);
  } else if (groups_ && (event.type == cm_event_type::multicast_join ||
                         event.type == cm_event_type::multicast_error)) {
    groups_->on_event(event);
  }
}

void datagram_core::on_fault(const diagnostics& cause) {
  if (!fault_.code) {
    fault_ = cause;
    engine().defer(*this);
  }
}

void datagram_core::run_deferred() {
  if (fault_.code && is_open()) {
    id_.poll_now();  // A device removal can first show as any failed request or post.
    const bool is_removed = id_.info().device->context_or_null() == nullptr;
    const ending decided = decide_ending({.first = &fault_, .is_device_removed = is_removed});
    if (decided.report == nullptr) {
      fault_ = {decided.code, "use the device", id_.info().device_name()};
    }
    log(engine(), events::datagram_socket_failed, fault_);
    release(fault_.code);
    record(fault_);
  }
  finished_lookups_.clear();
}

void datagram_core::fail_lookup(lookup& pending, const error_code& cause) {
  finish(pending, {cause, "look up " + pending.id.info().addresses.remote.to_string()});
}

void datagram_core::fail_waiting(const error_code& cause) {
  while (!lookups_.empty()) {
    fail_lookup(lookups_.front(), cause);
  }
  if (is_open()) {
    groups().fail_joins(cause);
    queue().fail_waiting(cause);
  }
}

void datagram_core::cancel(operation& op, asio::cancellation_type /*type*/) {
  if (lookup* const pending = pending_lookups_.find(op)) {
    fail_lookup(*pending, asio::error::operation_aborted);
  } else if (!groups().cancel(op)) {
    queue().cancel(op);
  }
}

diagnostics datagram_core::explain_wait(const operation& op) const {
  const lookup* const pending = pending_lookups_.find(op);
  if (pending == nullptr) {
    return {};
  }
  const connection_info& info = pending->id.info();
  return {{},
          "look up " + info.addresses.remote.to_string(),
          info.device_name(),
          std::string(pending->id.awaited())};
}

void datagram_core::cancel_all() { fail_waiting(asio::error::operation_aborted); }

void datagram_core::release(const error_code& cause) {
  fail_waiting(cause);
  groups_.reset();
  if (queue_) {
    queue_->fail_all(cause);
  }
  queue_.reset();
  id_.close();
}

void datagram_core::close() {
  if (queue_) {
    attempt([this] { queue_->post_sends(); });  // As on a UDP socket, what was sent before leaves.
  }
  release(asio::error::operation_aborted);
  finished_lookups_.clear();
  fault_ = {};
}

}  // namespace rdmasio::detail
