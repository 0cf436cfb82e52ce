// Address handles, and what one request does on an unreliable datagram QP.
#include <cstring>

#include "fabric/call.hpp"

namespace rdmasio::fabric {
namespace {

/// The 40 bytes that precede a payload. RoCE over IPv4 puts its IP header in the last 20.
using route_header = std::array<std::uint8_t, sizeof(ibv_grh)>;
constexpr std::size_t v4_header = 20;
constexpr std::size_t v4_protocol = 29;
constexpr std::size_t v4_source = 32;
constexpr std::size_t v4_destination = 36;

route_header make_header(const host& from, const host& to) {
  route_header header{};
  if (to.is_v4()) {
    header[v4_header] = 0x45;
    header[v4_protocol] = IPPROTO_UDP;
    std::copy_n(&from.bytes[12], 4, &header[v4_source]);
    std::copy_n(&to.bytes[12], 4, &header[v4_destination]);
  } else {
    header[0] = 0x60;
    std::ranges::copy(from.bytes, &header[offsetof(ibv_grh, sgid)]);
    std::ranges::copy(to.bytes, &header[offsetof(ibv_grh, dgid)]);
  }
  return header;
}

int reply_path(const device& dev, std::uint8_t port, const ibv_wc& wc, const ibv_grh* grh,
               ibv_ah_attr& out) {
  if (port != 1) return EINVAL;
  if (!(wc.wc_flags & IBV_WC_GRH)) {
    out = {};
    out.dlid = wc.slid;
    out.port_num = port;
    return 0;
  }
  route_header header;
  std::memcpy(header.data(), grh, header.size());
  host from = host::of(grh->sgid);
  if (header[0] >> 4 != 6) {
    if (header[v4_header] != 0x45) return EINVAL;
    from = host::parse("0.0.0.0");
    std::copy_n(&header[v4_source], 4, &from.bytes[12]);
  }
  out = path_to(dev, dev.address_for(from.is_v4() ? AF_INET : AF_INET6), from);
  return 0;
}

const device* destination_of(const device& from, const ibv_ah_attr& attr) {
  return attr.is_global ? owner_of(host::of(attr.grh.dgid)) : &from;
}

ibv_ah* create_handle(const call& c, protection_domain& pd, const ibv_ah_attr& attr) {
  if (!pd.dev->present) return null_with(EIO);
  if (pd.dev->is(transport::iwarp)) return null_with(EOPNOTSUPP);
  if (!is_valid_path(*pd.dev, attr)) return null_with(EINVAL);
  if (pd.dev->is(transport::roce)) {
    c.may_block("a neighbour lookup");
    const host to = host::of(attr.grh.dgid);
    if (!to.is_multicast() && !owner_of(to) && !is_silent(to)) return null_with(ETIMEDOUT);
  }
  address_handle& ah = world().ahs.add();
  ah.context = pd.context;
  ah.pd = &pd;
  ah.attr = attr;
  if (const device* target = destination_of(*pd.dev, attr)) ah.link_address = target->link_address;
  ++pd.users;
  return &ah;
}

/// A datagram that finds no ready QP, the wrong key or no receive is dropped in silence.
void deliver(const queue_pair& sender, queue_pair& to, const segments& packet, bool global,
             outcome& result) {
  const ibv_send_wr& wr = sender.sends.oldest();
  // The top bit asks for the sender's own key.
  const std::uint32_t qkey = (wr.wr.ud.remote_qkey >> 31) ? sender.attr.qkey : wr.wr.ud.remote_qkey;
  const bool ready = to.attr.qp_state == IBV_QPS_RTR || to.attr.qp_state == IBV_QPS_RTS;
  if (to.qp_type != IBV_QPT_UD || !ready || !to.dev->present || to.attr.qkey != qkey ||
      !to.dev->is(sender.dev->rules.kind) || !to.inbox().pending()) {
    return;
  }
  ibv_wc wc = arrival(sender, wr, packet.total);
  if (global) wc.wc_flags |= IBV_WC_GRH;
  if (to.dev->is(transport::infiniband)) wc.slid = infiniband_lid;
  segments room;
  if (!add_receive(room, to)) {
    wc.status = IBV_WC_LOC_PROT_ERR;
  } else if (room.total < packet.total) {
    wc.status = IBV_WC_LOC_LEN_ERR;
  } else {
    copy(packet, room);
  }
  finish_receive(to, wc, (wr.send_flags & IBV_SEND_SOLICITED) != 0);
  if (wc.status == IBV_WC_SUCCESS) return;
  if (&to == &sender) {
    result.breaks = &to;  // only once its own request is finished
  } else {
    enter_error(to);
  }
}

void deliver_to_group(const queue_pair& sender, const host& group, const segments& packet,
                      outcome& result) {
  const bool blocks_self = (sender.create_flags & IBV_QP_CREATE_BLOCK_SELF_MCAST_LB) != 0;
  for (const auto& [number, member] : world().qp_numbers) {
    if (receives_group(*member, group) && (member != &sender || !blocks_self)) {
      deliver(sender, *member, packet, true, result);
    }
  }
}

}  // namespace

ibv_ah_attr path_to(const device& dev, const host& here, const host& there) {
  const bool native = dev.is(transport::infiniband);
  ibv_ah_attr attr{};
  attr.port_num = 1;
  if (native) attr.dlid = there.is_multicast() ? world().group_lid : infiniband_lid;
  if (native && !there.is_multicast()) return attr;
  attr.is_global = 1;
  attr.grh.dgid = there.gid();
  attr.grh.hop_limit = 64;
  attr.grh.sgid_index = dev.gids.size() > 1 && here == dev.gids[1] ? 1 : 0;
  return attr;
}

bool is_valid_path(const device& dev, const ibv_ah_attr& attr) {
  if (attr.port_num != 1) return false;
  return attr.is_global ? attr.grh.sgid_index < dev.gids.size() : dev.is(transport::infiniband);
}

outcome send_datagram(queue_pair& qp) {
  const ibv_send_wr& wr = qp.sends.oldest();
  const address_handle* ah = world().ahs.find(wr.wr.ud.ah);
  if (!ah) violation("an address handle was destroyed before the send that uses it completed");
  if (!ah || ah->pd != qp.pd) return {.status = IBV_WC_LOC_QP_OP_ERR};

  const bool global = ah->attr.is_global != 0;
  const host from = qp.dev->gids[global ? ah->attr.grh.sgid_index : 0];
  const host to = global ? host::of(ah->attr.grh.dgid) : from;
  route_header header = global ? make_header(from, to) : route_header{};
  segments packet;
  packet.add(reinterpret_cast<std::byte*>(header.data()), header.size());
  if (!add_payload(packet, qp)) return {.status = IBV_WC_LOC_PROT_ERR};
  if (packet.total - header.size() > std::size_t{128} << qp.dev->mtu) {
    return {.status = qp.dev->rules.soft ? IBV_WC_SUCCESS : IBV_WC_LOC_LEN_ERR};
  }
  if (is_silent(from) || is_silent(to)) return {};
  const device* target = destination_of(*qp.dev, ah->attr);
  if (target && target->link_address != ah->link_address) return {};

  outcome result;
  if (to.is_multicast()) {
    const bool is_routed = ah->attr.dlid == 0 || ah->attr.dlid == world().group_lid;
    if (is_routed && wr.wr.ud.remote_qpn == multicast_qp_num) {
      deliver_to_group(qp, to, packet, result);
    }
  } else if (queue_pair* peer = find_queue_pair(wr.wr.ud.remote_qpn); peer && peer->dev->owns(to)) {
    deliver(qp, *peer, packet, global, result);
  }
  return result;
}

extern "C" {

ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attr) {
  const call c("ibv_create_ah");
  protection_domain* domain = c.find(world().pds, pd);
  if (!domain) return null_with(EINVAL);
  return c.fault() ? null_with(c.fault()) : create_handle(c, *domain, *attr);
}

int ibv_init_ah_from_wc(ibv_context* context, std::uint8_t port_num, ibv_wc* wc, ibv_grh* grh,
                        ibv_ah_attr* ah_attr) {
  const call c("ibv_init_ah_from_wc");
  const device* dev = c.find(context);
  if (!dev) return minus_one_if(EINVAL);
  return minus_one_if(c.fault() ? c.fault() : reply_path(*dev, port_num, *wc, grh, *ah_attr));
}

ibv_ah* ibv_create_ah_from_wc(ibv_pd* pd, ibv_wc* wc, ibv_grh* grh, std::uint8_t port_num) {
  const call c("ibv_create_ah_from_wc");
  protection_domain* domain = c.find(world().pds, pd);
  if (!domain) return null_with(EINVAL);
  if (c.fault()) return null_with(c.fault());
  ibv_ah_attr attr{};
  if (const int error = reply_path(*domain->dev, port_num, *wc, grh, attr)) return null_with(error);
  return create_handle(c, *domain, attr);
}

int ibv_destroy_ah(ibv_ah* ah) {
  const call c("ibv_destroy_ah");
  address_handle* found = c.find(world().ahs, ah);
  if (!found) return errno_value(EINVAL);
  --static_cast<protection_domain*>(found->pd)->users;
  world().ahs.retire(*found);
  return 0;
}

}  // extern "C"

}  // namespace rdmasio::fabric
