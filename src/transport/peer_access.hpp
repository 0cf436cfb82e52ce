#pragma once

#include <rdma/rdma_cma.h>

#include <cstdint>
#include <rdmasio/datagram_peer.hpp>
#include <rdmasio/endpoint.hpp>
#include <span>
#include <tuple>

namespace rdmasio::detail {

/// The size of the GRH that precedes the payload of every received datagram.
inline constexpr std::size_t datagram_header_size = 40;

/// A socket's local address and port, from which the route back to a sender is built.
struct datagram_home {
  endpoint address;
  ibv_gid gid{};
  std::uint64_t device_guid = 0;
  std::uint8_t port = 0;
  bool is_roce = false;
};

/// Makes and reads `datagram_peer`s.
struct peer_access {
  /// Peers with the same key can share an address handle.
  using route_key = std::tuple<std::array<std::uint8_t, 16>, std::uint16_t, std::uint8_t>;

  /// From the answer to a lookup or a join.
  static datagram_peer answered(const rdma_ud_param& answer, const datagram_home& home) noexcept;

  static datagram_peer sender_of(const ibv_wc& completion,
                                 std::span<const std::byte, datagram_header_size> header,
                                 const datagram_home& home);

  static route_key key_of(const datagram_peer& peer) noexcept;

  /// The address handle attributes for `peer`. For a datagram's sender, this searches the device's
  /// GID table.
  static ibv_ah_attr route_to(const datagram_peer& peer, ibv_context& context,
                              std::string_view device);

  static std::uint32_t queue_key_of(const datagram_peer& peer) noexcept { return peer.queue_key_; }
  static std::uint64_t device_of(const datagram_peer& peer) noexcept { return peer.device_guid_; }
};

}  // namespace rdmasio::detail
