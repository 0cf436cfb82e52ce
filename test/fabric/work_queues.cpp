// Posting, running and flushing the two queues of a QP. Nothing here allocates.
#include <cstring>

#include "fabric/call.hpp"

namespace rdmasio::fabric {
namespace {

template <class Request>
std::span<const ibv_sge> scatter_list(const Request& wr) {
  return {wr.sg_list, static_cast<std::size_t>(wr.num_sge)};
}

std::size_t size_of(const ibv_send_wr& wr) {
  std::size_t size = 0;
  for (const ibv_sge& sge : scatter_list(wr)) size += sge.length;
  return size;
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
  add_completion(qp.send_cq, {wc, &qp.sends.freed, qp.sends.finished}, false);
}

void flush(queue_pair& qp) {
  while (qp.sends.pending()) finish_send(qp, IBV_WC_WR_FLUSH_ERR);
  flush_receives(qp);
}

bool supports(const queue_pair& qp, const ibv_send_wr& wr) {
  if (qp.qp_type == IBV_QPT_UD) {
    return wr.opcode == IBV_WR_SEND || wr.opcode == IBV_WR_SEND_WITH_IMM;
  }
  if (!qp.dev->is(transport::iwarp)) return wr.opcode <= IBV_WR_ATOMIC_FETCH_AND_ADD;
  if (wr.opcode == IBV_WR_RDMA_READ) return wr.num_sge == 1 && qp.attr.max_rd_atomic != 0;
  return wr.opcode == IBV_WR_SEND || wr.opcode == IBV_WR_RDMA_WRITE;
}

int check(const call& c, const queue_pair& qp, const ibv_send_wr& wr) {
  if (qp.attr.qp_state < IBV_QPS_RTS) return qp.dev->is_siw() ? ENOTCONN : EINVAL;
  if (static_cast<std::size_t>(wr.num_sge) > qp.sends.width || !supports(qp, wr)) return EINVAL;
  if ((wr.send_flags & IBV_SEND_INLINE) &&
      (fills_local_memory(wr) || size_of(wr) > qp.attr.cap.max_inline_data)) {
    return EINVAL;
  }
  if (is_atomic(wr) && size_of(wr) != sizeof(std::uint64_t)) return EINVAL;
  if (qp.qp_type == IBV_QPT_UD && !c.find(world().ahs, wr.wr.ud.ah)) return EINVAL;
  if (!qp.sends.full()) return 0;
  c.violate("the send queue is full; only polling a signalled completion frees slots");
  return ENOMEM;
}

int check(const call& c, const queue_pair& qp, const ibv_recv_wr& wr) {
  if (qp.attr.qp_state == IBV_QPS_RESET && !qp.dev->is(transport::iwarp)) return EINVAL;
  if (static_cast<std::size_t>(wr.num_sge) > qp.receives.width) return EINVAL;
  if (wr.num_sge == 0 && qp.dev->is_siw()) return EINVAL;
  if (!qp.receives.full()) return 0;
  c.violate("the receive queue is full; only polling a completion frees its slot");
  return ENOMEM;
}

template <class Request>
void push(work_queue<Request>& queue, const Request& wr) {
  const std::size_t slot = queue.next_slot();
  Request& kept = queue.requests[slot] = wr;
  kept.sg_list = queue.sges.data() + (slot * queue.width);
  std::ranges::copy(scatter_list(wr), kept.sg_list);
  ++queue.posted;
}

void enqueue(queue_pair& qp, const ibv_send_wr& wr) {
  if (wr.send_flags & IBV_SEND_INLINE) {
    std::byte* next = inline_slot(qp, qp.sends.next_slot());
    for (const ibv_sge& sge : scatter_list(wr)) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): verbs carry addresses as integers
      next = std::copy_n(reinterpret_cast<const std::byte*>(sge.addr), sge.length, next);
    }
  }
  push(qp.sends, wr);
  ++world().traffic.posted_sends;
  if (is_signalled(qp, wr)) ++world().traffic.signalled_sends;
}

void enqueue(queue_pair& qp, const ibv_recv_wr& wr) {
  push(qp.receives, wr);
  ++world().traffic.posted_receives;
}

/// Queues a chain up to its first bad request, and reports in the device's convention.
template <class Request>
int enqueue_chain(const call& c, queue_pair& qp, Request* wr, Request** bad) {
  for (; wr; wr = wr->next) {
    if (const int error = c.fault() ? c.fault() : check(c, qp, *wr)) {
      *bad = wr;
      return qp.dev->is_siw() ? -error : error;
    }
    enqueue(qp, *wr);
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
  } else if (!qp->dev->is(transport::iwarp)) {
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
  } else if (qp->dev->is(transport::infiniband)) {
    flush_receives(*qp);  // rxe waits for a send or another move to error, and siw for ever
  }
  return result;
}

void progress(queue_pair& qp) {
  while (qp.attr.qp_state == IBV_QPS_RTS && qp.sends.pending() && qp.dev->present &&
         !world().data_held) {
    const outcome result = qp.qp_type == IBV_QPT_UD ? send_datagram(qp) : transfer(qp);
    if (result.waits) return;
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
  const bool again = std::exchange(qp.attr.qp_state, IBV_QPS_ERR) == IBV_QPS_ERR;
  if (again && qp.dev->is(transport::iwarp)) return;
  flush(qp);
  if (qp.stream) close_stream(*qp.stream);
  wake_waiter(qp);
}

void flush_receives(queue_pair& qp) {
  while (qp.receives.pending()) finish_receive(qp, failure(IBV_WC_WR_FLUSH_ERR), false);
}

void finish_receive(queue_pair& qp, ibv_wc wc, bool solicited) {
  if (wc.status != IBV_WC_SUCCESS) wc = failure(wc.status);
  wc.wr_id = qp.receives.oldest().wr_id;
  wc.qp_num = qp.qp_num;
  ++qp.receives.finished;
  add_completion(qp.recv_cq, {wc, &qp.receives.freed, qp.receives.finished}, solicited);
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
