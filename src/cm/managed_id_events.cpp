#include <algorithm>
#include <boost/assert.hpp>
#include <cerrno>
#include <utility>

#include "cm/handshake.hpp"
#include "cm/local_addresses.hpp"
#include "cm/managed_id.hpp"
#include "cm/transitions.hpp"
#include "core/log.hpp"
#include "verbs/device_registry.hpp"
#include "verbs/device_watch.hpp"

namespace rdmasio::detail {

void managed_id::on_event(received_event event) {
  if (call_.is_running() && event.type != cm_event_type::device_removal) {
    held_events_.push_back(std::move(event));
    return;
  }
  log(*engine_, log_level::debug, "event {} with status {} while {}", static_cast<int>(event.type),
      event.status, name_of(state_));
  const auto [what, next] = react(state_, event.type);
  switch (what) {
    case effect::step_succeeded:
      finish_step(event, next);
      break;
    case effect::step_failed: {
      if (event.status == -ETIMEDOUT && ask_for_route_again()) {
        break;
      }
      diagnostics cause = explain(event);
      state_ = cm_state::disconnected;  // The kernel's handshake is over, so closing cannot block.
      fail_step(std::move(cause));
      break;
    }
    case effect::accepted_ended:
      finish_step(event, cm_state::established);
      if (state_ == cm_state::established) {
        end_connection(event);
      }
      break;
    case effect::ended:
      end_connection(event);
      break;
    case effect::new_request:
      admit(std::move(event));
      break;
    case effect::device_removed:
      on_device_removed(event);
      break;
    case effect::notice:
      if (event.type == cm_event_type::address_change && info_.device) {
        device_watch::announce(*info_.device, {.what = device_notice::kind::address_change,
                                               .port = info_.addresses.port});
        if (follows_address_) {
          listen_anew(endpoint(info_.addresses.local), true);
        }
      }
      tell_observer(event, {});
      break;
  }
}

void managed_id::on_call_returned(const diagnostics& outcome) {
  // A route query fails with `EAGAIN` while the subnet has no manager.
  if (outcome.code == asio::error::try_again && ask_for_route_again()) {
    return;
  }
  if (outcome.code) {
    diagnostics cause = explain_refused_call({outcome.code, step_.text()});
    state_ = cm_state::disconnected;
    fail_step(std::move(cause));
    return;
  }
  // One at a time, as any of them may close the id or start another call.
  while (!held_events_.empty() && !call_.is_running()) {
    received_event event = std::move(held_events_.front());
    held_events_.erase(held_events_.begin());
    on_event(std::move(event));
  }
}

void managed_id::admit(received_event request) {
  // A request that is dropped here is rejected by destroying its id.
  const diagnostics failure = attempt([&] {
    auto child = std::make_unique<managed_id>(*engine_, info_.space, std::move(request));
    const address_info& ends = child->info().addresses;
    if (local_clients_only_ && !is_bindable(channel(), ends.remote)) {
      log(*engine_, log_level::warning, "{} is not a client of this machine; rejected",
          ends.remote.to_string());
    } else if (const auto mismatch = child->info().find_mtu_mismatch()) {
      ++engine_->totals().failed_handshakes;
      log(*engine_, log_level::warning, "rejected {}: {}", ends.remote, mismatch->message());
      child->reject(asio::buffer(mismatch->encode()));
    } else if (observer_ != nullptr) {
      observer_->on_request(std::move(child));
    }
  });
  if (failure.code) {
    log(*engine_, log_level::warning, "a request was dropped: {}", failure);
  }
}

private_bytes managed_id::without_excess(private_bytes data) const {
  data.resize(data.size() - std::min<std::size_t>(data.size(), info_.traits().private_data_excess));
  return data;
}

void managed_id::update_info(const received_event& event) {
  if (state_ == cm_state::resolving_route) {
    info_.route.emplace();
  }
  info_.update_from(*id_);
  if (state_ != cm_state::connecting) {
    return;
  }
  info_.peer_data = without_excess(event.private_data);
  info_.lookup = event.datagram;
  switch (info_.traits().depths_in_reply) {
    case reply_depths::as_specified:
      info_.outgoing_reads = event.reliable.initiator_depth;
      break;
    case reply_depths::swapped:
      info_.outgoing_reads = event.reliable.responder_resources;
      break;
    case reply_depths::unreliable:
      break;  // Keep the depth that we asked for.
  }
}

void managed_id::finish_step(const received_event& event, cm_state next) {
  BOOST_ASSERT(id_ && then_);
  step_timer_.cancel();
  diagnostics outcome;
  if (state_ != cm_state::disconnecting) {
    outcome = attempt([&] { update_info(event); });
  } else if (event.status == -ETIMEDOUT) {
    outcome = {asio::error::timed_out, step_.text(), info_.device_name(),
               "the peer did not answer"};
  }
  state_ = next;
  if (outcome.code && next != cm_state::disconnected) {
    fail_step(std::move(outcome));
    return;
  }
  qp_owner_.reset();
  pending_token_.reset();
  std::exchange(then_, nullptr)(outcome);
}

void managed_id::fail_step(diagnostics cause) {
  BOOST_ASSERT(then_);
  const continuation then = std::exchange(then_, nullptr);
  close();
  then(cause);
}

void managed_id::end_connection(const received_event& event) {
  BOOST_ASSERT(id_ != nullptr);
  step_ = {"keep the connection to", info_.addresses.remote};
  const diagnostics ending = explain(event);
  state_ = cm_state::disconnected;
  // Sends the reply that the peer's disconnect waits for. The call fails if no reply is needed.
  rdma_disconnect(id_.get());
  tell_observer(event, ending);
}

void managed_id::on_device_removed(const received_event& event) {
  const diagnostics cause{error::device_removed, then_ ? step_.text() : "use the device",
                          info_.device_name()};
  if (info_.device) {
    info_.device->mark_removed();
  }
  if (then_) {
    fail_step(cause);
  } else {
    close();
    tell_observer(event, cause);
  }
  attempt(device_registry::scan_later);
}

void managed_id::tell_observer(const received_event& event, const diagnostics& ending) {
  if (observer_ != nullptr) {
    observer_->on_later_event(event, ending);
  }
}

diagnostics managed_id::explain(const received_event& event) {
  diagnostics cause{code_for(state_, event), step_.text(), info_.device_name()};
  const bool is_lookup_refusal = info_.space == port_space::datagram &&
                                 event.type == cm_event_type::unreachable && event.status > 0;
  if (event.type == cm_event_type::rejected || is_lookup_refusal) {
    const private_bytes data = without_excess(event.private_data);
    rejection refusal(info_.over,
                      is_lookup_refusal ? rejection::source::lookup : rejection::source::reply,
                      event.status, asio::buffer(data));
    if (state_ == cm_state::connecting && event.status == -ECONNRESET && data.empty() &&
        info_.traits().reset_means_no_listener) {
      refusal = {info_.over, rejection::source::tcp_connect, -ECONNREFUSED};
    }
    cause.detail = refusal.message();
    if (state_ == cm_state::connecting) {
      info_.rejection = refusal;
      cause.code =
          refusal.nobody_listens() ? error_code(asio::error::connection_refused) : error::rejected;
    }
  } else if (cause.code == error::no_device_for_address) {
    cause = explain_missing_device(step_.text());
  } else if (cause.code == asio::error::eof) {
    cause.detail = "the peer disconnected";
  } else {
    cause.detail =
        fmt::format("{} with status {}",
                    rdma_event_str(static_cast<rdma_cm_event_type>(event.type)), event.status);
  }
  return cause;
}

diagnostics managed_id::explain_refused_call(diagnostics cause) {
  cause.device = info_.device_name();
  const int number = cause.code.value();
  if (state_ == cm_state::connecting && number == ECONNREFUSED) {
    info_.rejection = {info_.over, rejection::source::tcp_connect, -ECONNREFUSED};
    cause.detail = info_.rejection.message();
  } else if (state_ == cm_state::accepting &&
             (number == EINVAL || number == ECONNRESET || number == EPIPE)) {
    cause = peer_left(cause.step, cause.device);
  } else if (state_ < cm_state::connecting && (number == ENODEV || number == EADDRNOTAVAIL)) {
    cause = explain_missing_device(std::move(cause.step));
  }
  return cause;
}

diagnostics managed_id::explain_missing_device(std::string step) {
  if (info_.addresses.remote.family() != address_family::infiniband) {
    return {error::no_device_for_address, std::move(step), info_.device_name(),
            usable_addresses_advice(channel())};
  }
  if (info_.over == transport::roce) {
    return {error::not_supported, std::move(step), info_.device_name(),
            "on RoCE a native InfiniBand address can listen and resolve, but not connect; use the "
            "peer's IP address"};
  }
  return {
      error::no_device_for_address, std::move(step), info_.device_name(),
      "this needs an InfiniBand port on that subnet; RoCE listens only on the GID ::, and iWARP "
      "has no native addresses"};
}

}  // namespace rdmasio::detail
