// Shared receive queues. Posting to one is in work_queues.cpp.
#include "fabric/call.hpp"

namespace rdmasio::fabric {
namespace {

constexpr std::string_view endless_text = "endless.";

/// Soft-RoCE copies a receive out of its queue, and never flushes that copy (flush_recv_queue).
bool loses_unfinished_receive(const queue_pair& qp) {
  return qp.dev->rules.soft && qp.dev->is(transport::roce);
}

bool write_endless_text(const queue_pair& qp) {
  segments room;
  if (!add_local(room, qp.pd, &qp.unfinished_buffer, 1, IBV_ACCESS_LOCAL_WRITE)) return false;
  std::ranges::copy(std::as_bytes(std::span(endless_text)), room.pieces[0].data());
  return true;
}

}  // namespace

void attach(shared_queue& srq, queue_pair& qp) {
  qp.srq = &srq;
  // Here, so that the data path need not allocate.
  if (++srq.users > srq.starved.capacity()) srq.starved.reserve(2 * srq.users);
}

void detach(shared_queue& srq, queue_pair& qp) {
  std::erase(srq.starved, &qp);
  --srq.users;
}

void await_receive(queue_pair& receiver, const queue_pair& sender) {
  receiver.waiter = sender.qp_num;
  shared_queue* srq = receiver.shared();
  if (srq != nullptr && std::ranges::count(srq->starved, &receiver) == 0)
    srq->starved.push_back(&receiver);
}

void feed_starved(shared_queue& srq) {
  while (srq.receives.pending() && !srq.starved.empty()) {
    queue_pair& longest = *srq.starved.front();
    srq.starved.erase(srq.starved.begin());
    wake_waiter(longest);
  }
}

void flush_unfinished_receive(queue_pair& qp) {
  const auto taken = std::exchange(qp.unfinished_receive, std::nullopt);
  if (taken && !loses_unfinished_receive(qp)) {
    ibv_wc wc{};
    wc.wr_id = *taken;
    wc.status = IBV_WC_WR_FLUSH_ERR;
    wc.qp_num = qp.qp_num;
    add_completion(qp.recv_cq, {.wc = wc, .shared = qp.shared()}, false);
  }
}

void begin_endless_message(ibv_qp* qp) {
  const std::scoped_lock lock(world().mutex);
  queue_pair* found = world().qps.find(qp);
  if (!found || !found->srq || !found->inbox().pending() || found->unfinished_receive) {
    throw std::invalid_argument("not a live QP whose shared queue has a buffer");
  }
  found->unfinished_receive = found->inbox().oldest().wr_id;
  found->unfinished_buffer = *found->inbox().oldest().sg_list;
  write_endless_text(*found);
  ++found->inbox().finished;
  if (loses_unfinished_receive(*found)) ++found->inbox().freed;
}

void end_endless_message(ibv_qp* qp) {
  const std::scoped_lock lock(world().mutex);
  queue_pair* found = world().qps.find(qp);
  if (!found || !found->unfinished_receive) throw std::invalid_argument("no message has begun");
  ibv_wc wc{};
  wc.wr_id = std::exchange(found->unfinished_receive, std::nullopt).value_or(0);
  wc.status = write_endless_text(*found) ? IBV_WC_SUCCESS : IBV_WC_LOC_PROT_ERR;
  wc.opcode = IBV_WC_RECV;
  wc.byte_len = endless_text.size();
  wc.qp_num = found->qp_num;
  shared_queue* const frees_slot_of = loses_unfinished_receive(*found) ? nullptr : found->shared();
  add_completion(found->recv_cq, {.wc = wc, .shared = frees_slot_of}, false);
}

extern "C" {

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* srq_init_attr) {
  const call c("ibv_create_srq");
  protection_domain* domain = c.find(world().pds, pd);
  if (!domain) return null_with(EINVAL);
  if (c.fault()) return null_with(c.fault());
  if (!domain->dev->present) return null_with(EIO);
  if (!domain->dev->rules.shared_queues) return null_with(EOPNOTSUPP);
  const ibv_srq_attr& size = srq_init_attr->attr;
  if (size.max_wr == 0 || size.max_wr > most_requests ||
      size.max_sge > domain->dev->rules.max_sge) {
    return null_with(EINVAL);
  }
  shared_queue& srq = world().srqs.add();
  srq.context = srq.dev = domain->dev;
  srq.srq_context = srq_init_attr->srq_context;
  srq.pd = domain;
  srq.receives.allocate(size.max_wr, size.max_sge);
  ++domain->users;
  return &srq;
}

int ibv_destroy_srq(ibv_srq* srq) {
  const call c("ibv_destroy_srq");
  shared_queue* queue = c.find(world().srqs, srq);
  if (!queue) return errno_value(EINVAL);
  if (queue->users != 0) {
    c.violate("the shared receive queue is in use");
    return errno_value(EBUSY);
  }
  --static_cast<protection_domain*>(queue->pd)->users;
  queue->receives = {};
  world().srqs.retire(*queue);
  return 0;
}

}  // extern "C"

}  // namespace rdmasio::fabric
