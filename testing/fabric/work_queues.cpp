// Posting, running and flushing the two queues of a QP. Nothing here allocates.
#include <cstring>

#include "fabric/call.hpp"

namespace rdmasio::fabric {
namespace {

template <class Request>
std::span<const ibv_sge> scatter_list(const Request& wr) {
  return {wr.sg_list, static_cast<std::size_t>(wr.num_sge)};
}

bool is_atomic(const ibv_send_wr& wr) {
  return wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP || wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

bool fills_local_memory(const ibv_send_wr& wr) {
  return wr.opcode == IBV_WR_RDMA_READ || is_atomic(wr);
}

bool is_signalled(const queue_pair& qp, const ibv_send_wr& wr) {
  return qp.signal_all || (wr.send_flags & IBV_SEND_SIGNALED) != 0;
}

std::byte* inline_slot(queue_pair& qp, std::size_t slot) {
  return qp.inline_data.data() + (slot * qp.attr.cap.max_inline_data);
}

ibv_wc_opcode completion_opcode(ibv_wr_opcode opcode) {
  switch (opcode) {
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      return IBV_WC_RDMA_WRITE;
    case IBV_WR_RDMA_READ:
      return IBV_WC_RDMA_READ;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
      return IBV_WC_COMP_SWAP;
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      return IBV_WC_FETCH_ADD;
    case IBV_WR_BIND_MW:
      return IBV_WC_BIND_MW;
    case IBV_WR_LOCAL_INV:
      return IBV_WC_LOCAL_INV;
    default:
      return IBV_WC_SEND;
  }
}

/// On error only four fields are valid; the others mislead on purpose.
ibv_wc failure(ibv_wc_status status) {
  ibv_wc wc{};
  wc.status = status;
  wc.opcode = IBV_WC_TSO;
  wc.byte_len = 0xdeadbeef;
  return wc;
}

void finish_send(queue_pair& qp, ibv_wc_status status) {
  const ibv_send_wr& wr = qp.sends.oldest();
  ++qp.sends.finished;
  ibv_wc wc{};
  if (status != IBV_WC_SUCCESS) {
    wc = failure(status);
  } else if (is_signalled(qp, wr)) {
    wc.opcode = completion_opcode(wr.opcode);
    if (fills_local_memory(wr)) wc.byte_len = static_cast<std::uint32_t>(size_of(wr));
  } else {
    return;
  }
  wc.wr_id = wr.wr_id;
  wc.qp_num = qp.qp_num;
  qp.reported_sends = qp.sends.finished;
  add_completion(qp.send_cq, {wc, &qp.sends.freed, qp.sends.finished}, false);
}

/// A provider that flushes in software starts at the oldest request that has had no completion.
void forget_unreported_sends(queue_pair& qp) {
  if (qp.dev->rules.flushes_delivered) qp.sends.finished = qp.reported_sends;
}

void flush(queue_pair& qp) {
  while (qp.sends.pending()) finish_send(qp, IBV_WC_WR_FLUSH_ERR);
  flush_receives(qp);
}

bool has_entries_of_others(const queue_pair& qp) {
  auto& cq = static_cast<completion_queue&>(*qp.recv_cq);
  for (std::size_t i = 0; i < cq.count; ++i) {
    if (cq.at(i).wc.qp_num != qp.qp_num) return true;
  }
  return false;
}

/// What a provider gets wrong when a QP that was in use enters the error state.
void begin_flush(queue_pair& qp) {
  const profile& rules = qp.dev->rules;
  forget_unreported_sends(qp);
  if (qp.srq && rules.shared_queue_harm) {
    violation(std::string("a QP on a shared receive queue failed: ") + rules.shared_queue_harm);
  }
  if (rules.flush_garbles_cq && has_entries_of_others(qp)) {
    violation("a flush garbles the completions of the other QPs in its CQ");
  }
  if (rules.poll_stops_at_flush && !qp.sends.pending()) {
    completion entry{.stops_poll = true};
    entry.wc.qp_num = qp.qp_num;
    add_completion(qp.send_cq, entry, false);
  }
}

int judge(const call& c, const verdict& found) {
  if (found.harm) c.violate(found.harm);
  return found.error;
}

bool refuses_posts(const queue_pair& qp) {
  return qp.attr.qp_state == IBV_QPS_ERR && qp.dev->rules.after_error == late_post::refused;
}

std::size_t unpolled_reads(const queue_pair& qp) {
  std::size_t reads = 0;
  for (std::uint64_t i = qp.sends.freed; i != qp.sends.posted; ++i) {
    reads += qp.sends.requests[i % qp.sends.requests.size()].opcode == IBV_WR_RDMA_READ ? 1U : 0U;
  }
  return reads;
}

int check_against_earlier_reads(const call& c, const queue_pair& qp, const ibv_send_wr& wr) {
  const profile& rules = qp.dev->rules;
  if (wr.opcode == IBV_WR_RDMA_READ) {
    if (qp.dev->is_siw() && qp.attr.max_rd_atomic == 0) return EINVAL;
    return rules.max_posted_reads != 0 && unpolled_reads(qp) == rules.max_posted_reads ? EINVAL : 0;
  }
  if (rules.fences_only_sends && wr.opcode != IBV_WR_SEND && qp.sends.finished < qp.last_read) {
    c.violate("a write can overtake the read before it, fenced or not");
  }
  return 0;
}

int check(const call& c, const queue_pair& qp, const ibv_send_wr& chain, const ibv_send_wr& wr) {
  if (qp.attr.qp_state < IBV_QPS_RTS) return qp.dev->is_siw() ? ENOTCONN : EINVAL;
  if (refuses_posts(qp) || wr.num_sge < 0 || std::cmp_greater(wr.num_sge, qp.sends.width)) {
    return EINVAL;
  }
  const bool is_send = wr.opcode == IBV_WR_SEND || wr.opcode == IBV_WR_SEND_WITH_IMM;
  if (qp.qp_type == IBV_QPT_UD && !is_send) return EINVAL;
  if (const int error = judge(c, check_send(qp.dev->rules, qp.attr.cap, chain, wr))) return error;
  if (const int error = check_against_earlier_reads(c, qp, wr)) return error;
  if ((wr.send_flags & IBV_SEND_INLINE) && fills_local_memory(wr)) return EINVAL;
  if (is_atomic(wr) && size_of(wr) != sizeof(std::uint64_t)) return EINVAL;
  if (qp.qp_type == IBV_QPT_UD && !c.find(world().ahs, wr.wr.ud.ah)) return EINVAL;
  if (const int error = wr.opcode == IBV_WR_BIND_MW ? check_bind(c, qp, wr) : 0) return error;
  if (!qp.sends.full()) return 0;
  c.violate("the send queue is full; only polling a signalled completion frees slots");
  return ENOMEM;
}

/// `Owner` is a QP or a shared receive queue.
template <class Owner>
int check(const call& c, const Owner& owner, const ibv_recv_wr& chain, const ibv_recv_wr& wr) {
  if (static_cast<std::size_t>(wr.num_sge) > owner.receives.width) return EINVAL;
  if (const int error = judge(c, check_receive(owner.dev->rules, chain, wr))) return error;
  if (!owner.receives.full()) return 0;
  c.violate("the receive queue is full; only polling a completion frees its slot");
  return ENOMEM;
}

int check(const call& c, const queue_pair& qp, const ibv_recv_wr& chain, const ibv_recv_wr& wr) {
  if (qp.srq) {
    c.violate("the queue pair takes its receives from a shared queue");
    return EINVAL;
  }
  if (qp.attr.qp_state == IBV_QPS_RESET && !qp.dev->is(transport::iwarp)) return EINVAL;
  return refuses_posts(qp) ? EINVAL : check<queue_pair>(c, qp, chain, wr);
}

template <class Request>
Request& push(work_queue<Request>& queue, const Request& wr) {
  const std::size_t slot = queue.next_slot();
  Request& kept = queue.requests[slot] = wr;
  kept.sg_list = queue.sges.data() + (slot * queue.width);
  std::ranges::copy(scatter_list(wr), kept.sg_list);
  ++queue.posted;
  return kept;
}

void enqueue(queue_pair& qp, const ibv_send_wr& wr) {
  if (wr.send_flags & IBV_SEND_INLINE) {
    std::byte* next = inline_slot(qp, qp.sends.next_slot());
    for (const ibv_sge& sge : scatter_list(wr)) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): verbs carry addresses as integers
      next = std::copy_n(reinterpret_cast<const std::byte*>(sge.addr), sge.length, next);
    }
  }
  schedule_arrival(qp, wr);
  ibv_send_wr& kept = push(qp.sends, wr);
  if (wr.opcode == IBV_WR_BIND_MW) kept.invalidate_rkey = wr.bind_mw.mw->rkey;
  if (wr.opcode == IBV_WR_RDMA_READ) qp.last_read = qp.sends.posted;
  ++world().traffic.posted_sends;
  if (is_signalled(qp, wr)) ++world().traffic.signalled_sends;
  if (wr.send_flags & IBV_SEND_FENCE) ++world().traffic.fenced_sends;
}

template <class Owner>
void enqueue(Owner& owner, const ibv_recv_wr& wr) {
  push(owner.receives, wr);
  ++world().traffic.posted_receives;
}

/// Queues a chain up to its first bad request, and reports in the device's convention.
template <class Owner, class Request>
int enqueue_chain(const call& c, Owner& owner, Request* wr, Request** bad) {
  for (const Request* const chain = wr; wr; wr = wr->next) {
    if (const int error = c.fault() ? c.fault() : check(c, owner, *chain, *wr)) {
      *bad = wr;
      return owner.dev->rules.negates_errors ? -error : error;
    }
    enqueue(owner, *wr);
  }
  return 0;
}

}  // namespace

int post_send(ibv_qp* handle, ibv_send_wr* wr, ibv_send_wr** bad) {
  const call c("ibv_post_send");
  queue_pair* qp = c.find(world().qps, handle);
  if (!qp) {
    *bad = wr;
    return EINVAL;
  }
  const int result = enqueue_chain(c, *qp, wr, bad);
  if (qp->attr.qp_state != IBV_QPS_ERR) {
    progress(*qp);
  } else if (qp->dev->rules.after_error != late_post::swallowed) {
    flush(*qp);
  }
  return result;
}

int post_recv(ibv_qp* handle, ibv_recv_wr* wr, ibv_recv_wr** bad) {
  const call c("ibv_post_recv");
  queue_pair* qp = c.find(world().qps, handle);
  if (!qp) {
    *bad = wr;
    return EINVAL;
  }
  const int result = enqueue_chain(c, *qp, wr, bad);
  if (qp->attr.qp_state != IBV_QPS_ERR) {
    wake_waiter(*qp);
  } else if (qp->dev->rules.after_error == late_post::flushed) {
    flush_receives(*qp);
  }
  return result;
}

int post_srq_recv(ibv_srq* handle, ibv_recv_wr* wr, ibv_recv_wr** bad) {
  const call c("ibv_post_srq_recv");
  shared_queue* srq = c.find(world().srqs, handle);
  if (!srq) {
    *bad = wr;
    return EINVAL;
  }
  const int result = enqueue_chain(c, *srq, wr, bad);
  feed_starved(*srq);
  return result;
}

void progress(queue_pair& qp) {
  while (qp.attr.qp_state == IBV_QPS_RTS && qp.sends.pending() && qp.dev->present &&
         !world().data_held && !is_under_way(qp)) {
    const outcome result = qp.qp_type == IBV_QPT_UD ? send_datagram(qp) : transfer(qp);
    if (result.waits) return;
    if (result.status != IBV_WC_SUCCESS) forget_unreported_sends(qp);
    finish_send(qp, result.status);
    if (result.status != IBV_WC_SUCCESS) enter_error(qp);
    if (result.breaks) enter_error(*result.breaks);
  }
}

void progress_all() {
  for (const auto& [number, qp] : world().qp_numbers) progress(*qp);
}

void wake_waiter(queue_pair& qp) {
  if (qp.waiter == 0) return;
  if (queue_pair* sender = find_queue_pair(std::exchange(qp.waiter, 0))) progress(*sender);
}

void enter_error(queue_pair& qp) {
  const bool is_news = qp.attr.qp_state != IBV_QPS_ERR || qp.dev->rules.soft;  // rxe repeats it
  halt(qp);
  if (qp.srq && is_news && !qp.dev->is_siw()) {
    raise_async_event(*qp.dev,
                      {.element = {.qp = &qp}, .event_type = IBV_EVENT_QP_LAST_WQE_REACHED});
  }
}

void halt(queue_pair& qp) {
  const bool again = std::exchange(qp.attr.qp_state, IBV_QPS_ERR) == IBV_QPS_ERR;
  if (again && qp.dev->rules.after_error == late_post::swallowed) return;
  if (!again) begin_flush(qp);
  flush(qp);
  if (qp.stream) close_stream(*qp.stream, tcp_close::abortive);
  wake_waiter(qp);
}

void flush_receives(queue_pair& qp) {
  while (qp.receives.pending()) finish_receive(qp, failure(IBV_WC_WR_FLUSH_ERR), false);
}

void finish_receive(queue_pair& qp, ibv_wc wc, bool solicited) {
  if (wc.status != IBV_WC_SUCCESS) wc = failure(wc.status);
  wc.wr_id = qp.inbox().oldest().wr_id;
  wc.qp_num = qp.qp_num;
  const std::uint64_t finished = ++qp.inbox().finished;
  add_completion(qp.recv_cq, {wc, qp.srq ? nullptr : &qp.receives.freed, finished, qp.shared()},
                 solicited);
}

bool add_payload(segments& to, queue_pair& qp) {
  const ibv_send_wr& wr = qp.sends.oldest();
  if (wr.send_flags & IBV_SEND_INLINE) {
    to.add(inline_slot(qp, qp.sends.oldest_slot()), size_of(wr));
    return true;
  }
  const unsigned access = fills_local_memory(wr) ? unsigned{IBV_ACCESS_LOCAL_WRITE} : 0U;
  return add_local(to, qp.pd, wr.sg_list, wr.num_sge, access);
}

}  // namespace rdmasio::fabric
