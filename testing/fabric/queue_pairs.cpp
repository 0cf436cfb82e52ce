// Creating, modifying and destroying queue pairs.
#include <cstring>

#include "fabric/call.hpp"

namespace rdmasio::fabric {
namespace {

constexpr std::uint32_t ece_vendor = 0x15b3;
constexpr std::uint32_t ece_options = 0xff;

struct transition {
  ibv_qp_type type;
  ibv_qp_state from;
  ibv_qp_state to;
  int required;
  int optional;
};

constexpr int port_bits = IBV_QP_PKEY_INDEX | IBV_QP_PORT;
constexpr int connected_bits = IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER;

constexpr auto transitions = std::to_array<transition>({
    {IBV_QPT_RC, IBV_QPS_RESET, IBV_QPS_INIT, port_bits | IBV_QP_ACCESS_FLAGS, 0},
    {IBV_QPT_RC, IBV_QPS_INIT, IBV_QPS_INIT, 0, port_bits | IBV_QP_ACCESS_FLAGS},
    {IBV_QPT_RC, IBV_QPS_INIT, IBV_QPS_RTR,
     IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
         IBV_QP_MIN_RNR_TIMER,
     IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX},
    {IBV_QPT_RC, IBV_QPS_RTR, IBV_QPS_RTS,
     IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC,
     connected_bits},
    {IBV_QPT_RC, IBV_QPS_RTS, IBV_QPS_RTS, 0, connected_bits},
    {IBV_QPT_UD, IBV_QPS_RESET, IBV_QPS_INIT, port_bits | IBV_QP_QKEY, 0},
    {IBV_QPT_UD, IBV_QPS_INIT, IBV_QPS_INIT, 0, port_bits | IBV_QP_QKEY},
    {IBV_QPT_UD, IBV_QPS_INIT, IBV_QPS_RTR, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
    {IBV_QPT_UD, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, IBV_QP_CUR_STATE | IBV_QP_QKEY},
    {IBV_QPT_UD, IBV_QPS_RTS, IBV_QPS_RTS, 0, IBV_QP_CUR_STATE | IBV_QP_QKEY},
});

bool is_legal(const queue_pair& qp, ibv_qp_state to, int mask) {
  const int bits = mask & ~IBV_QP_STATE;
  if (to == IBV_QPS_ERR || to == IBV_QPS_RESET) return bits == 0;
  // On iWARP the connection manager, not the program, makes a QP ready.
  if (qp.dev->is(transport::iwarp)) {
    return to == qp.attr.qp_state || (to <= IBV_QPS_RTR && qp.attr.qp_state <= IBV_QPS_RTR);
  }
  return std::ranges::any_of(transitions, [&](const transition& t) {
    return t.type == qp.qp_type && t.from == qp.attr.qp_state && t.to == to &&
           (bits & ~t.optional) == t.required;
  });
}

bool is_in_range(const device& dev, const ibv_qp_attr& attr, int mask) {
  const auto within = [&](int bit, const std::uint8_t& value, int most) {
    return (mask & bit) == 0 || std::cmp_less_equal(value, most);
  };
  return ((mask & IBV_QP_PORT) == 0 || attr.port_num == 1) &&
         ((mask & IBV_QP_AV) == 0 || is_valid_path(dev, attr.ah_attr)) &&
         within(IBV_QP_MAX_QP_RD_ATOMIC, attr.max_rd_atomic, dev.rules.max_reads) &&
         within(IBV_QP_MAX_DEST_RD_ATOMIC, attr.max_dest_rd_atomic, dev.rules.max_reads) &&
         within(IBV_QP_TIMEOUT, attr.timeout, 31) &&
         within(IBV_QP_MIN_RNR_TIMER, attr.min_rnr_timer, 31) &&
         within(IBV_QP_RETRY_CNT, attr.retry_cnt, 7) && within(IBV_QP_RNR_RETRY, attr.rnr_retry, 7);
}

void take_attributes(ibv_qp_attr& to, const ibv_qp_attr& from, int mask) {
  const auto take = [&](int bit, auto field) {
    if (mask & bit) to.*field = from.*field;
  };
  take(IBV_QP_ACCESS_FLAGS, &ibv_qp_attr::qp_access_flags);
  take(IBV_QP_PKEY_INDEX, &ibv_qp_attr::pkey_index);
  take(IBV_QP_PORT, &ibv_qp_attr::port_num);
  take(IBV_QP_QKEY, &ibv_qp_attr::qkey);
  take(IBV_QP_AV, &ibv_qp_attr::ah_attr);
  take(IBV_QP_PATH_MTU, &ibv_qp_attr::path_mtu);
  take(IBV_QP_TIMEOUT, &ibv_qp_attr::timeout);
  take(IBV_QP_RETRY_CNT, &ibv_qp_attr::retry_cnt);
  take(IBV_QP_RNR_RETRY, &ibv_qp_attr::rnr_retry);
  take(IBV_QP_RQ_PSN, &ibv_qp_attr::rq_psn);
  take(IBV_QP_SQ_PSN, &ibv_qp_attr::sq_psn);
  take(IBV_QP_MAX_QP_RD_ATOMIC, &ibv_qp_attr::max_rd_atomic);
  take(IBV_QP_MAX_DEST_RD_ATOMIC, &ibv_qp_attr::max_dest_rd_atomic);
  take(IBV_QP_MIN_RNR_TIMER, &ibv_qp_attr::min_rnr_timer);
  take(IBV_QP_DEST_QPN, &ibv_qp_attr::dest_qp_num);
}

/// Drops the QP's requests without completing them, and ends what depends on it.
void stop(queue_pair& qp, ibv_qp_state state) {
  qp.reported_sends = qp.sends.finished = qp.sends.freed = qp.sends.posted;
  qp.receives.finished = qp.receives.freed = qp.receives.posted;
  halt(qp);
  qp.attr.qp_state = state;
  forget_queue_pair(qp.send_cq, qp);
  forget_queue_pair(qp.recv_cq, qp);
}

int check_creation(const device& dev, const ibv_qp_init_attr_ex& init) {
  constexpr std::uint32_t known = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS;
  if (!dev.present) return EIO;
  if (init.comp_mask & ~(dev.is_siw() ? std::uint32_t{IBV_QP_INIT_ATTR_PD} : known)) {
    return EOPNOTSUPP;
  }
  if ((init.comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS) &&
      (init.create_flags & ~dev.rules.create_flags)) {
    return EOPNOTSUPP;
  }
  if (const int error = fabric::check_creation(dev.rules, init.qp_type, init.cap)) return error;
  if (init.srq && init.srq->context != &dev) return EINVAL;
  const bool fits = std::max(init.cap.max_send_wr, init.cap.max_recv_wr) <= most_requests;
  return fits && init.send_cq->context == &dev && init.recv_cq->context == &dev ? 0 : EINVAL;
}

/// The QP for an ECE call, or an errno.
int begin_ece_call(const call& c, const ibv_qp* handle, queue_pair*& out) {
  out = c.find(world().qps, handle);
  if (!out) return EINVAL;
  if (c.fault()) return c.fault();
  return out->dev->rules.ece != ece_support::none ? 0 : EOPNOTSUPP;
}

}  // namespace

queue_pair* find_queue_pair(std::uint32_t number) {
  const auto found = world().qp_numbers.find(number);
  return found == world().qp_numbers.end() ? nullptr : found->second;
}

int create_queue_pair(call& c, ibv_qp_init_attr_ex& init, queue_pair*& out) {
  world_state& w = world();
  if (!init.send_cq || !init.recv_cq) return EINVAL;
  protection_domain* pd = c.find(w.pds, init.pd);
  completion_queue* send_cq = c.find(w.cqs, init.send_cq);
  completion_queue* recv_cq = c.find(w.cqs, init.recv_cq);
  shared_queue* srq = init.srq ? c.find(w.srqs, init.srq) : nullptr;
  if (!pd || !send_cq || !recv_cq || srq != init.srq) return EINVAL;
  if (srq) init.cap.max_recv_wr = init.cap.max_recv_sge = 0;
  if (const int error = check_creation(*pd->dev, init)) return error;

  queue_pair& qp = w.qps.add();
  qp.context = qp.dev = pd->dev;
  qp.qp_context = init.qp_context;
  qp.pd = pd;
  qp.send_cq = send_cq;
  qp.recv_cq = recv_cq;
  qp.qp_num = ++w.last_serial;
  qp.qp_type = init.qp_type;
  qp.signal_all = init.sq_sig_all != 0;
  if (init.comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS) qp.create_flags = init.create_flags;
  if (const ece_support ece = qp.dev->rules.ece; ece != ece_support::none) {
    qp.ece = {ece_vendor, ece == ece_support::full ? ece_options : 0, 0};
  }
  // Exactly what was asked for: a real device's rounding up would hide a miscount.
  qp.attr.cap = init.cap;
  qp.sends.allocate(init.cap.max_send_wr, init.cap.max_send_sge);
  qp.receives.allocate(init.cap.max_recv_wr, init.cap.max_recv_sge);
  qp.inline_data.resize(std::size_t{init.cap.max_send_wr} * init.cap.max_inline_data);
  qp.arrival_times.resize(qp.sends.requests.size());
  w.qp_numbers.emplace(qp.qp_num, &qp);
  ++pd->users;
  ++send_cq->users;
  ++recv_cq->users;
  if (srq) attach(*srq, qp);
  out = &qp;
  return 0;
}

int modify_queue_pair(call& c, queue_pair& qp, const ibv_qp_attr& attr, int mask) {
  if (!qp.dev->present && !qp.dev->rules.soft) return EIO;
  const ibv_qp_state to = (mask & IBV_QP_STATE) ? attr.qp_state : qp.attr.qp_state;
  if (!is_legal(qp, to, mask) || !is_in_range(*qp.dev, attr, mask)) return EINVAL;
  if (to == IBV_QPS_ERR && qp.is_closing) {
    if (qp.dev->rules.refuses_error_while_closing) return EINVAL;
    if (qp.dev->rules.error_resets_closing && qp.began_close) {
      c.violate("turns an orderly close into a reset");
    }
  }
  take_attributes(qp.attr, attr, mask);
  if (mask & IBV_QP_AV) {
    if (qp.dev->is(transport::roce)) c.may_block("the neighbour lookup of an RTR transition");
    const bool global = attr.ah_attr.is_global != 0;
    qp.here = qp.dev->gids[global ? attr.ah_attr.grh.sgid_index : 0];
    qp.there = global ? host::of(attr.ah_attr.grh.dgid) : qp.here;
  }
  if (mask & IBV_QP_STATE) qp.state = to;
  if (to == IBV_QPS_ERR) {
    enter_error(qp);
  } else if (to == IBV_QPS_RESET) {
    stop(qp, to);
  } else {
    qp.attr.qp_state = to;
    wake_waiter(qp);
  }
  return 0;
}

int destroy_queue_pair(call& c, ibv_qp* handle) {
  world_state& w = world();
  if (const queue_pair* qp = w.qps.find(handle); qp && qp->stream) wait_for_connect(c, *qp->stream);
  c.await_acks([&] {
    const queue_pair* qp = w.qps.find(handle);
    return !qp || qp->unacked_async_events == 0;
  });
  queue_pair* qp = c.find(w.qps, handle);
  if (!qp) return EINVAL;
  if (!qp->groups.empty()) {
    c.violate("the queue pair is still attached to a multicast group");
    return EBUSY;
  }
  if (qp->was_connected && qp->dev->rules.destroy_waits_for_tcp) c.may_block("a TCP close");
  if (qp->windows != 0) c.violate("a memory window is still bound through the queue pair");
  if (qp->dev->is_siw() && qp->attr.qp_state != IBV_QPS_ERR) flush_receives(*qp);
  stop(*qp, IBV_QPS_ERR);
  discard_async_events(*qp->dev, handle);
  --static_cast<protection_domain*>(qp->pd)->users;
  --static_cast<completion_queue*>(qp->send_cq)->users;
  --static_cast<completion_queue*>(qp->recv_cq)->users;
  if (qp->srq) detach(*qp->shared(), *qp);
  w.qp_numbers.erase(qp->qp_num);
  qp->sends = {};
  qp->receives = {};
  qp->inline_data = std::vector<std::byte>();
  w.qps.retire(*qp);
  return 0;
}

void negotiate_ece(queue_pair& qp, const ibv_ece& offer) {
  if (qp.dev->rules.ece != ece_support::full) return;
  qp.ece.options = offer.vendor_id == qp.ece.vendor_id ? offer.options & ece_options : 0;
}

extern "C" {

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  call c("ibv_create_qp");
  if (c.fault()) return null_with(c.fault());
  ibv_qp_init_attr_ex init{};
  std::memcpy(&init, qp_init_attr, sizeof *qp_init_attr);
  init.comp_mask = IBV_QP_INIT_ATTR_PD;
  init.pd = pd;
  queue_pair* qp = nullptr;
  if (const int error = create_queue_pair(c, init, qp)) return null_with(error);
  return qp;
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  call c("ibv_modify_qp");
  queue_pair* found = c.find(world().qps, qp);
  if (!found) return errno_value(EINVAL);
  return errno_value(c.fault() ? c.fault() : modify_queue_pair(c, *found, *attr, attr_mask));
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask, ibv_qp_init_attr* init_attr) {
  const call c("ibv_query_qp");
  const queue_pair* found = c.find(world().qps, qp);
  if (!found) return errno_value(EINVAL);
  if (c.fault()) return errno_value(c.fault());
  *attr = found->attr;
  attr->cur_qp_state = attr->qp_state;
  if (attr_mask & IBV_QP_STATE) qp->state = attr->qp_state;
  *init_attr = {.qp_context = qp->qp_context,
                .send_cq = qp->send_cq,
                .recv_cq = qp->recv_cq,
                .srq = qp->srq,
                .cap = attr->cap,
                .qp_type = qp->qp_type,
                .sq_sig_all = found->signal_all ? 1 : 0};
  return 0;
}

int ibv_destroy_qp(ibv_qp* qp) {
  call c("ibv_destroy_qp");
  return errno_value(destroy_queue_pair(c, qp));
}

int ibv_query_ece(ibv_qp* qp, ibv_ece* ece) {
  const call c("ibv_query_ece");
  queue_pair* found = nullptr;
  if (const int error = begin_ece_call(c, qp, found)) return errno_value(error);
  *ece = found->ece;
  return 0;
}

int ibv_set_ece(ibv_qp* qp, ibv_ece* ece) {
  const call c("ibv_set_ece");
  queue_pair* found = nullptr;
  if (const int error = begin_ece_call(c, qp, found)) return errno_value(error);
  if (ece->vendor_id == 0) return errno_value(EOPNOTSUPP);
  if (ece->comp_mask != 0 || ece->vendor_id != ece_vendor) return errno_value(EINVAL);
  if (found->dev->rules.ece != ece_support::full) return errno_value(EOPNOTSUPP);
  negotiate_ece(*found, *ece);
  ece->options = found->ece.options;
  return 0;
}

}  // extern "C"

}  // namespace rdmasio::fabric
