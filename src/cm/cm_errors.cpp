#include "cm/cm_errors.hpp"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "cm/handshake.hpp"
#include "cm/local_addresses.hpp"
#include "cm/transitions.hpp"
#include "core/shortage.hpp"
#include "verbs/device_registry.hpp"

namespace rdmasio::detail {

std::string describe(const cm_event& event) {
  std::string text =
      event.type >= cm_event_type::address_resolved && event.type <= cm_event_type::timewait_exit
          ? rdma_event_str(static_cast<rdma_cm_event_type>(event.type))
          : fmt::format("unknown event {}", static_cast<int>(event.type));
  if (event.status < 0) {
    text += fmt::format(" with status {}, {}", event.status,
                        boost::system::system_category().message(-std::max(event.status, -4096)));
  } else if (event.status > 0) {
    text += fmt::format(" with reason {}", event.status);
  }
  return text;
}

diagnostics explain_event(const received_event& event, cm_state state, std::string step,
                          connection_info& info, event_channel& channel) {
  diagnostics cause{code_for(state, event), std::move(step), info.device_name()};
  const bool is_lookup_refusal = info.space == port_space::datagram &&
                                 event.type == cm_event_type::unreachable && event.status > 0;
  if (event.type == cm_event_type::rejected || is_lookup_refusal) {
    const private_bytes data = info.without_excess(event.private_data);
    rejection refusal(info.over,
                      is_lookup_refusal ? rejection::source::lookup : rejection::source::reply,
                      event.status, asio::buffer(data));
    if (state == cm_state::connecting && event.status == -ECONNRESET && data.empty() &&
        info.traits().reset_means_no_listener) {
      refusal = {info.over, rejection::source::tcp_connect, -ECONNREFUSED};
    }
    cause.detail = refusal.message();
    if (state == cm_state::connecting) {
      info.rejection = refusal;
      cause.code =
          refusal.nobody_listens() ? error_code(asio::error::connection_refused) : error::rejected;
    }
  } else if (cause.code == error::no_device_for_address) {
    cause = explain_missing_device(std::move(cause.step), info, channel);
  } else if (cause.code == asio::error::eof) {
    cause.detail = "the peer disconnected";
  } else {
    const std::string limit = explain_limit(cause.code);
    cause.detail = limit.empty() ? describe(event) : limit;
  }
  return cause;
}

diagnostics explain_refused_call(diagnostics cause, cm_state state, connection_info& info,
                                 event_channel& channel) {
  cause.device = info.device_name();
  const int number = cause.code.value();
  if (state == cm_state::connecting && number == ECONNREFUSED) {
    info.rejection = {info.over, rejection::source::tcp_connect, -ECONNREFUSED};
    cause.detail = info.rejection.message();
  } else if (state == cm_state::accepting &&
             (number == EINVAL || number == ECONNRESET || number == EPIPE)) {
    cause = peer_left(cause.step, cause.device);
  } else if (state < cm_state::connecting && (number == ENODEV || number == EADDRNOTAVAIL)) {
    cause = explain_missing_device(std::move(cause.step), info, channel);
  }
  return cause;
}

/// librdmacm copies the address before it looks for the device.
diagnostics explain_unusable_device(std::string step, const rdma_cm_id& id) {
  const sockaddr& source = id.route.addr.src_addr;
  if (id.verbs != nullptr || source.sa_family == AF_UNSPEC ||
      !names_a_device(endpoint::from_native(source))) {
    return {};
  }
  std::string reasons = device_registry::explain_unusable_devices();
  if (reasons.empty()) {
    return {};
  }
  return {error::no_device_for_address, std::move(step), {}, std::move(reasons)};
}

bool may_clash_with_tcp(const connection_info& info) {
  return info.device ? info.over == transport::iwarp : device_registry::has_iwarp_device();
}

diagnostics explain_missing_device(std::string step, const connection_info& info,
                                   event_channel& channel) {
  if (info.addresses.remote.family() != address_family::infiniband) {
    return {error::no_device_for_address, std::move(step), info.device_name(),
            usable_addresses_advice(channel)};
  }
  if (info.over == transport::roce) {
    return {error::not_supported, std::move(step), info.device_name(),
            "on RoCE a native InfiniBand address can listen and resolve, but not connect; use the "
            "peer's IP address"};
  }
  return {
      error::no_device_for_address, std::move(step), info.device_name(),
      "this needs an InfiniBand port on that subnet; RoCE listens only on the GID ::, and iWARP "
      "has no native addresses"};
}

}  // namespace rdmasio::detail
