#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <boost/asio/ip/address.hpp>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <rdmasio/rejection.hpp>
#include <vector>

namespace rdmasio {

namespace detail {
struct peer_access;
}

/// Where a datagram goes: a socket that was looked up, a sender, or a multicast group. It is good
/// for the socket that gave it, and for others bound to the same address. Trivially copyable.
class datagram_peer {
 public:
  /// No peer.
  datagram_peer() = default;

  /// On RoCE, the peer's IP address. On InfiniBand, its GID, or `::` if it was reached by LID
  /// alone.
  [[nodiscard]] boost::asio::ip::address address() const;
  [[nodiscard]] std::uint32_t queue_pair_number() const noexcept { return queue_pair_; }

  friend bool operator==(const datagram_peer& a, const datagram_peer& b) noexcept;

 private:
  friend detail::peer_access;

  ibv_ah_attr route_{};
  // The GRH of the sender's datagram, from which `route_` is completed.
  std::optional<std::array<std::uint8_t, 40>> header_;
  std::uint64_t device_guid_ = 0;
  std::uint32_t queue_pair_ = 0;
  std::uint32_t queue_key_ = 0;
};

/// The answer to `datagram_socket::async_lookup`.
struct lookup_result {
  datagram_peer peer{};
  std::vector<std::byte> private_data{};  ///< Of the acceptance, padded with zeros.
  rdmasio::rejection rejection{};         ///< With `rejected` or `connection_refused`.
};

}  // namespace rdmasio
