// The attributes that an id gives a QP, and the QP that librdmacm keeps on an id.
#include <cstring>

#include "fabric/call.hpp"

namespace rdmasio::fabric {
namespace {

bool has_handshake(const cm_id& id) { return id.state >= phase::connecting; }

int infiniband_attributes(const cm_id& id, ibv_qp_attr& attr, int& mask) {
  const bool ended =
      id.state > phase::established || (id.state == phase::requested && id.peer == nullptr);
  if (ended || (id.state == phase::connecting && attr.qp_state != IBV_QPS_INIT)) return EINVAL;
  switch (attr.qp_state) {
    case IBV_QPS_INIT:
      mask = IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
      attr.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
      if (id.responder_resources != 0) {
        attr.qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
      }
      return 0;
    case IBV_QPS_RTR:
      mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
             IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
      attr.ah_attr = path_to(*id.dev, id.local.where(), id.remote.where());
      attr.ah_attr.grh.traffic_class = id.tos;
      attr.path_mtu = id.dev->mtu;
      attr.dest_qp_num = id.peer_qp_num;
      attr.max_dest_rd_atomic = id.responder_resources;
      return 0;
    case IBV_QPS_RTS:
      mask = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
             IBV_QP_MAX_QP_RD_ATOMIC;
      attr.timeout = id.ack_timeout;
      attr.retry_cnt = id.retry_count;
      attr.rnr_retry = id.rnr_retry_count;
      attr.max_rd_atomic = id.initiator_depth;
      return 0;
    default:
      return EINVAL;
  }
}

int attributes(const cm_id& id, ibv_qp_state state, ibv_qp_attr& attr, int& mask) {
  if (!id.dev) return EINVAL;
  attr = {};
  attr.qp_state = state;
  attr.port_num = 1;
  if (id.on(transport::iwarp)) {
    mask = IBV_QP_PORT;
    if (!has_handshake(id) || state != IBV_QPS_RTS) mask |= IBV_QP_STATE | IBV_QP_ACCESS_FLAGS;
    if (has_handshake(id)) attr.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
    return 0;
  }
  if (!id.is_datagram() && has_handshake(id)) return infiniband_attributes(id, attr, mask);
  // Whatever state was asked for, and with no remote access: INIT must be applied again later.
  mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
         (id.is_datagram() ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
  attr.qkey = RDMA_UDP_QKEY;
  return 0;
}

int move_to(call& c, const cm_id& id, queue_pair& qp, ibv_qp_state state) {
  ibv_qp_attr attr{};
  int mask = 0;
  if (const int error = attributes(id, state, attr, mask)) return error;
  if (id.is_datagram() && state == IBV_QPS_RTR) mask = IBV_QP_STATE;
  if (id.is_datagram() && state == IBV_QPS_RTS) mask = IBV_QP_STATE | IBV_QP_SQ_PSN;
  return modify_queue_pair(c, qp, attr, mask);
}

int make_ready(call& c, const cm_id& id, queue_pair& qp) {
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    if (const int error = move_to(c, id, qp, state)) return error;
  }
  return 0;
}

int create_own_queue_pair(call& c, rdma_cm_id* handle, ibv_qp_init_attr_ex& init) {
  cm_id* id = nullptr;
  if (const int error = begin_id_call(c, handle, id)) return error;
  if (!id->verbs) {
    c.violate("crashes while id->verbs is null");
    return EINVAL;
  }
  if (!(init.comp_mask & IBV_QP_INIT_ATTR_PD) || !init.pd) init.pd = id->pd;
  init.comp_mask |= IBV_QP_INIT_ATTR_PD;
  if (id->qp || !c.find(world().pds, init.pd) || init.pd->context != id->verbs) return EINVAL;
  queue_pair* qp = nullptr;
  if (const int error = create_queue_pair(c, init, qp)) return error;
  if (const int error =
          id->is_datagram() ? make_ready(c, *id, *qp) : move_to(c, *id, *qp, IBV_QPS_INIT)) {
    destroy_queue_pair(c, qp);
    return error;
  }
  if (id->remote_ece.vendor_id != 0) negotiate_ece(*qp, id->remote_ece);
  id->local_ece = qp->ece;
  id->pd = qp->pd;
  id->qp = qp;
  return 0;
}

}  // namespace

int connect_own_queue_pair(call& c, cm_id& id) {
  if (!id.qp) return 0;
  queue_pair* qp = c.find(world().qps, id.qp);
  if (!qp) return EINVAL;
  if (id.remote_ece.vendor_id != 0) negotiate_ece(*qp, id.remote_ece);
  return make_ready(c, id, *qp);
}

void fail_own_queue_pair(call& c, cm_id& id) {
  if (!id.qp) return;
  if (queue_pair* qp = c.find(world().qps, id.qp)) {
    qp->state = IBV_QPS_ERR;
    enter_error(*qp);
  }
}

extern "C" {

int rdma_init_qp_attr(rdma_cm_id* id, ibv_qp_attr* qp_attr, int* qp_attr_mask) {
  call c("rdma_init_qp_attr");
  cm_id* self = nullptr;
  if (const int error = begin_id_call(c, id, self)) return minus_one_if(error);
  return minus_one_if(attributes(*self, qp_attr->qp_state, *qp_attr, *qp_attr_mask));
}

int rdma_create_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  call c("rdma_create_qp");
  ibv_qp_init_attr_ex init{};
  std::memcpy(&init, qp_init_attr, sizeof *qp_init_attr);
  init.comp_mask = IBV_QP_INIT_ATTR_PD;
  init.pd = pd;
  return minus_one_if(create_own_queue_pair(c, id, init));
}

int rdma_create_qp_ex(rdma_cm_id* id, ibv_qp_init_attr_ex* qp_init_attr) {
  call c("rdma_create_qp_ex");
  return minus_one_if(create_own_queue_pair(c, id, *qp_init_attr));
}

void rdma_destroy_qp(rdma_cm_id* id) {
  call c("rdma_destroy_qp");
  if (cm_id* self = c.find(world().ids, id))
    destroy_queue_pair(c, std::exchange(self->qp, nullptr));
}

int rdma_set_local_ece(rdma_cm_id* id, ibv_ece* ece) {
  call c("rdma_set_local_ece");
  cm_id* self = nullptr;
  if (const int error = begin_id_call(c, id, self)) return minus_one_if(error);
  if (self->qp || !ece || ece->vendor_id == 0 || ece->comp_mask != 0) return minus_one_if(EINVAL);
  self->local_ece = *ece;
  return 0;
}

int rdma_get_remote_ece(rdma_cm_id* id, ibv_ece* ece) {
  call c("rdma_get_remote_ece");
  cm_id* self = nullptr;
  if (const int error = begin_id_call(c, id, self)) return minus_one_if(error);
  if (self->qp || !ece) return minus_one_if(EINVAL);
  *ece = self->remote_ece;
  return 0;
}

}  // extern "C"

}  // namespace rdmasio::fabric
