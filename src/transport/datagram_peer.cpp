#include <netinet/ip.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <rdmasio/datagram_peer.hpp>

#include "core/failure.hpp"
#include "transport/peer_access.hpp"

namespace rdmasio {
namespace detail {
namespace {

namespace ip = asio::ip;
using header_bytes = std::array<std::uint8_t, datagram_header_size>;

/// RoCE over IPv4 puts its IP header in the second half, and leaves the first undefined.
constexpr std::size_t ipv4_offset = datagram_header_size - sizeof(iphdr);

ibv_gid gid_of(const ip::address_v4& address) {
  return std::bit_cast<ibv_gid>(ip::make_address_v6(ip::v4_mapped, address).to_bytes());
}

/// Returns the sender's GID, and rewrites the header's destination to our own address: it may have
/// been a multicast group's, which cannot be the source of a reply.
ibv_gid readdress(header_bytes& header, const datagram_home& home) {
  iphdr ipv4{};
  std::memcpy(&ipv4, &header[ipv4_offset], sizeof ipv4);
  const bool is_ipv4 = home.is_roce && home.address.family() == address_family::ipv4 &&
                       ipv4.version == 4 && ipv4.ihl == 5 && ipv4.protocol == IPPROTO_UDP;
  if (is_ipv4) {
    ipv4.daddr = std::bit_cast<std::uint32_t>(home.address.address().to_v4().to_bytes());
    header = {};
    std::memcpy(&header[ipv4_offset], &ipv4, sizeof ipv4);
    return gid_of(ip::address_v4(be32toh(ipv4.saddr)));
  }
  auto global = std::bit_cast<ibv_grh>(header);
  if (global.dgid.raw[0] == 0xff) {
    global.dgid = home.gid;
  }
  header = std::bit_cast<header_bytes>(global);
  return global.sgid;
}

}  // namespace

datagram_peer peer_access::answered(const rdma_ud_param& answer,
                                    const datagram_home& home) noexcept {
  datagram_peer peer;
  peer.route_ = answer.ah_attr;
  peer.device_guid_ = home.device_guid;
  peer.queue_pair_ = answer.qp_num;
  peer.queue_key_ = answer.qkey;
  return peer;
}

datagram_peer peer_access::sender_of(const ibv_wc& completion,
                                     std::span<const std::byte, datagram_header_size> header,
                                     const datagram_home& home) {
  datagram_peer peer;
  peer.device_guid_ = home.device_guid;
  peer.queue_pair_ = completion.src_qp;
  peer.queue_key_ = RDMA_UDP_QKEY;
  peer.route_.port_num = home.port;
  if (!home.is_roce) {
    peer.route_.dlid = completion.slid;
    peer.route_.sl = completion.sl;
    peer.route_.src_path_bits = completion.dlid_path_bits;
  }
  if ((completion.wc_flags & IBV_WC_GRH) != 0) {
    header_bytes& kept = peer.header_.emplace();
    std::memcpy(kept.data(), header.data(), kept.size());
    peer.route_.grh.dgid = readdress(kept, home);
  }
  return peer;
}

peer_access::route_key peer_access::key_of(const datagram_peer& peer) noexcept {
  return {std::bit_cast<std::array<std::uint8_t, 16>>(peer.route_.grh.dgid), peer.route_.dlid,
          peer.route_.sl};
}

ibv_ah_attr peer_access::route_to(const datagram_peer& peer, ibv_context& context,
                                  std::string_view device) {
  ibv_ah_attr route = peer.route_;
  if (peer.header_) {
    ibv_wc completion{};
    completion.wc_flags = IBV_WC_GRH;
    completion.slid = route.dlid;
    completion.sl = route.sl;
    completion.dlid_path_bits = route.src_path_bits;
    auto header = std::bit_cast<ibv_grh>(*peer.header_);
    check(ibv_init_ah_from_wc(&context, route.port_num, &completion, &header, &route),
          "find the way back to a sender", device);
  }
  return route;
}

}  // namespace detail

boost::asio::ip::address datagram_peer::address() const {
  namespace ip = boost::asio::ip;
  const ip::address_v6 gid(std::bit_cast<ip::address_v6::bytes_type>(route_.grh.dgid));
  return gid.is_v4_mapped() ? ip::address(ip::make_address_v4(ip::v4_mapped, gid)) : gid;
}

bool operator==(const datagram_peer& a, const datagram_peer& b) noexcept {
  // Within an InfiniBand subnet the LID names a port, and the GID may be left out.
  const bool same_port = a.route_.dlid != 0
                             ? a.route_.dlid == b.route_.dlid
                             : std::ranges::equal(a.route_.grh.dgid.raw, b.route_.grh.dgid.raw);
  return same_port && a.queue_pair_ == b.queue_pair_;
}

}  // namespace rdmasio
