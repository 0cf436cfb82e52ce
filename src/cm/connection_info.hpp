#pragma once

#include <memory>
#include <rdmasio/connection_parameters.hpp>
#include <rdmasio/rejection.hpp>
#include <rdmasio/route.hpp>

#include "cm/event_channel.hpp"
#include "cm/path_mtu.hpp"
#include "core/log.hpp"
#include "core/step_name.hpp"
#include "verbs/device_state.hpp"

namespace rdmasio::detail {

class handshake_codec;

/// Reads and atomics in flight, from our point of view.
struct read_depths {
  std::uint8_t outgoing = 0;
  std::uint8_t incoming = 0;
};

/// What is known about a connection. It outlives the native id, for the caller to query.
struct connection_info {
  /// Copies what librdmacm knows now.
  void update_from(rdma_cm_id& id);

  /// These throw `wrong_state` while there is no device.
  [[nodiscard]] const std::shared_ptr<device_state>& known_device() const;
  [[nodiscard]] const address_info& known_addresses() const;
  [[nodiscard]] const route_info& known_route() const;
  [[nodiscard]] private_data_limits limits() const;

  /// Throws if `data` would not arrive unchanged in the connect, accept or reject that `limit`
  /// selects.
  void check_private_data(asio::const_buffer data, std::size_t private_data_limits::* limit,
                          const step_name& step) const;

  /// The read depths of `wanted`, limited by the device and by what a connect request offered.
  [[nodiscard]] read_depths depths_for(const connection_parameters& wanted) const;

  [[nodiscard]] const device_traits& traits() const noexcept {
    return device ? device->traits() : cautious_traits;
  }

  /// For a connect request, the two MTUs if the path's is larger than this port's.
  [[nodiscard]] std::optional<mtu_mismatch> find_mtu_mismatch() const;

  /// Received private data, without the bytes that this device adds to its end.
  [[nodiscard]] private_bytes without_excess(private_bytes data) const;

  [[nodiscard]] std::string device_name() const { return device ? device->name() : ""; }

  /// For the log, of a client that has no connection yet.
  [[nodiscard]] connection_label label() const noexcept {
    return {.peer = {.where = addresses.remote}};
  }

  port_space space = port_space::reliable;
  std::shared_ptr<device_state> device{};
  transport over = transport::unknown;
  address_info addresses{};
  std::optional<route_info> route{};
  std::optional<read_depths> offered{};  ///< By the peer's connect request.
  std::uint8_t outgoing_reads = 0;       ///< As agreed in the handshake.
  /// Whether our QP uses an SRQ, which the handshake tells the peer.
  bool has_shared_queue = false;
  private_bytes peer_data{};
  const handshake_codec* codec = nullptr;  ///< Set by the listener that took the request.
  rdma_ud_param lookup{};                  ///< The answer to a datagram lookup.
  rdmasio::rejection rejection{};
};

/// Throws `invalid_option` for a value that does not fit its field on the wire.
void check_parameters(const connection_parameters& parameters);

}  // namespace rdmasio::detail
