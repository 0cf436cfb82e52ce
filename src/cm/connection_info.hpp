#pragma once

#include <memory>
#include <rdmasio/connection_parameters.hpp>
#include <rdmasio/rejection.hpp>
#include <rdmasio/route.hpp>

#include "cm/event_channel.hpp"
#include "cm/path_mtu.hpp"
#include "core/step_name.hpp"
#include "verbs/device_state.hpp"

namespace rdmasio::detail {

class handshake_codec;

/// Reads and atomics in flight, from our point of view.
struct read_depths {
  std::uint8_t outgoing = 0;
  std::uint8_t incoming = 0;
};

/// What has been learnt about a connection. It outlives the native id, for the caller to ask.
struct connection_info {
  /// Copies what librdmacm knows now.
  void update_from(const rdma_cm_id& id);

  /// These throw `wrong_state` while there is no device.
  [[nodiscard]] const std::shared_ptr<device_state>& known_device() const;
  [[nodiscard]] const address_info& known_addresses() const;
  [[nodiscard]] const route_info& known_route() const;
  [[nodiscard]] private_data_limits limits() const;

  /// Throws unless `data` arrives unchanged in the message that `limit` is for.
  void check_private_data(asio::const_buffer data, std::size_t private_data_limits::* limit,
                          const step_name& step) const;

  /// `wanted`, cut to the device's limits and to what a request offered.
  [[nodiscard]] read_depths depths_for(const connection_parameters& wanted) const;

  [[nodiscard]] const device_traits& traits() const noexcept {
    return device ? device->traits() : cautious_traits;
  }

  /// A request whose path has larger packets than this port carries.
  [[nodiscard]] std::optional<mtu_mismatch> find_mtu_mismatch() const;

  [[nodiscard]] std::string device_name() const { return device ? device->name() : ""; }

  port_space space = port_space::reliable;
  std::shared_ptr<device_state> device{};
  transport over = transport::unknown;
  address_info addresses{};
  std::optional<route_info> route{};
  std::optional<read_depths> offered{};  ///< By a request.
  std::uint8_t outgoing_reads = 0;       ///< As agreed.
  bool has_shared_queue = false;         ///< Ours, which the handshake tells the peer.
  private_bytes peer_data{};
  const handshake_codec* codec = nullptr;  ///< By the listener that took the request.
  rdma_ud_param lookup{};                  ///< The answer to a datagram lookup.
  rdmasio::rejection rejection{};
};

/// Throws `invalid_option` for a value that does not fit its field on the wire.
void check_parameters(const connection_parameters& parameters);

}  // namespace rdmasio::detail
