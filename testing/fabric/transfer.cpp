// What one request does on a reliable connection.
#include <cstdlib>
#include <cstring>

#include "fabric/world.hpp"

namespace rdmasio::fabric {
namespace {

constexpr std::uint8_t retry_for_ever = 7;

/// One request, between two QPs that are ready for it.
class exchange {
 public:
  exchange(queue_pair& sender, queue_pair& receiver, const segments& local)
      : qp_(sender), peer_(receiver), wr_(sender.sends.oldest()), local_(local) {}

  outcome run() {
    switch (wr_.opcode) {
      case IBV_WR_SEND:
      case IBV_WR_SEND_WITH_IMM:
        return send();
      case IBV_WR_RDMA_WRITE:
      case IBV_WR_RDMA_WRITE_WITH_IMM:
        return write();
      default:
        return fetch();
    }
  }

 private:
  bool iwarp() const { return qp_.dev->is(transport::iwarp); }
  bool allows(unsigned access) const {
    return iwarp() || (peer_.attr.qp_access_flags & access) != 0;
  }

  /// The receiver refuses. On iWARP a send or write has succeeded by then: TCP took it.
  outcome refused(ibv_wc_status status) const {
    const bool unnoticed = iwarp() && wr_.opcode != IBV_WR_RDMA_READ;
    return {.status = unnoticed ? IBV_WC_SUCCESS : status, .breaks = &peer_};
  }

  /// A refusal that no receive completion can report, so hardware raises an event.
  outcome denied(ibv_wc_status status) const {
    if (!peer_.dev->rules.soft) {
      const auto type =
          status == IBV_WC_REM_ACCESS_ERR ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR;
      raise_async_event(*peer_.dev, {.element = {.qp = &peer_}, .event_type = type});
    }
    return refused(status);
  }

  outcome receiver_not_ready() const {
    if (iwarp()) return refused(IBV_WC_REM_OP_ERR);
    if (qp_.attr.rnr_retry != retry_for_ever) return {.status = IBV_WC_RNR_RETRY_EXC_ERR};
    await_receive(peer_, qp_);
    return {.waits = true};
  }

  void complete_receive(ibv_wc_status status) const {
    ibv_wc wc = arrival(qp_, wr_, local_.total);
    wc.status = status;
    finish_receive(peer_, wc, (wr_.send_flags & IBV_SEND_SOLICITED) != 0);
  }

  bool is_scattered_by_provider() const {
    if (!peer_.dev->rules.scatters_in_poll || local_.total == 0 || local_.total > 32) return false;
    const char* const setting = std::getenv("MLX5_SCATTER_TO_CQE");
    return !peer_.dev->rules.name.starts_with("mlx5") || setting == nullptr ||
           std::string_view(setting) != "0";
  }

  outcome send() const {
    if (!peer_.inbox().pending()) return receiver_not_ready();
    segments room;
    if (!add_receive(room, peer_)) {
      complete_receive(IBV_WC_LOC_PROT_ERR);
      return refused(IBV_WC_REM_OP_ERR);
    }
    if (room.total < local_.total) {
      const bool rxe = peer_.dev->is(transport::roce) && peer_.dev->rules.soft;
      complete_receive(rxe ? IBV_WC_LOC_QP_OP_ERR : IBV_WC_LOC_LEN_ERR);
      return refused(rxe ? IBV_WC_REM_OP_ERR : IBV_WC_REM_INV_REQ_ERR);
    }
    if (is_scattered_by_provider() && next_receive_is_in_dma_buf(peer_)) {
      violation("the provider copies a small message into device memory while it polls");
    }
    copy(local_, room);
    complete_receive(IBV_WC_SUCCESS);
    return {};
  }

  outcome write() const {
    const bool notifies = wr_.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
    if (!allows(IBV_ACCESS_REMOTE_WRITE)) return denied(IBV_WC_REM_INV_REQ_ERR);
    if (notifies && !peer_.inbox().pending()) return receiver_not_ready();
    segments remote;
    if (!add_remote(remote, peer_, wr_.wr.rdma.rkey, wr_.wr.rdma.remote_addr, local_.total,
                    IBV_ACCESS_REMOTE_WRITE)) {
      return denied(IBV_WC_REM_ACCESS_ERR);
    }
    copy(local_, remote);
    if (notifies) complete_receive(IBV_WC_SUCCESS);
    return {};
  }

  /// A read or an atomic.
  outcome fetch() const {
    const bool atomic = wr_.opcode != IBV_WR_RDMA_READ;
    const unsigned access = atomic ? IBV_ACCESS_REMOTE_ATOMIC : IBV_ACCESS_REMOTE_READ;
    const std::uint64_t start = atomic ? wr_.wr.atomic.remote_addr : wr_.wr.rdma.remote_addr;
    const std::uint32_t rkey = atomic ? wr_.wr.atomic.rkey : wr_.wr.rdma.rkey;
    if (qp_.attr.max_rd_atomic == 0) return {.waits = true};
    if (peer_.attr.max_dest_rd_atomic == 0 || !allows(access) || (atomic && start % 8 != 0)) {
      return denied(IBV_WC_REM_INV_REQ_ERR);
    }
    segments remote;
    if (!add_remote(remote, peer_, rkey, start, local_.total, access)) {
      return denied(IBV_WC_REM_ACCESS_ERR);
    }
    copy(remote, local_);
    if (atomic) update(remote.pieces[0].data());
    return {};
  }

  void update(std::byte* target) const {
    std::uint64_t value = 0;
    std::memcpy(&value, target, sizeof value);
    if (wr_.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
      value += wr_.wr.atomic.compare_add;
    } else if (value == wr_.wr.atomic.compare_add) {
      value = wr_.wr.atomic.swap;
    }
    std::memcpy(target, &value, sizeof value);
  }

  queue_pair& qp_;
  queue_pair& peer_;
  const ibv_send_wr& wr_;
  const segments& local_;
};

}  // namespace

ibv_wc arrival(const queue_pair& sender, const ibv_send_wr& wr, std::size_t size) {
  ibv_wc wc{};
  wc.opcode = wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
  wc.byte_len = static_cast<std::uint32_t>(size);
  wc.src_qp = sender.qp_num;
  if (wr.opcode != IBV_WR_SEND) {
    wc.wc_flags = IBV_WC_WITH_IMM;
    wc.imm_data = wr.imm_data;
  }
  return wc;
}

outcome transfer(queue_pair& qp) {
  const ibv_wr_opcode opcode = qp.sends.oldest().opcode;
  if (opcode == IBV_WR_BIND_MW || opcode == IBV_WR_LOCAL_INV) return change_window(qp);
  if (is_silent(qp.here) || is_silent(qp.there)) return meet_silence(qp);
  if (qp.peer_was_killed) return {.waits = true};  // The disconnect comes before the last retry.
  qp.retries_end.reset();
  segments local;
  if (!add_payload(local, qp)) return {.status = IBV_WC_LOC_PROT_ERR};
  if (world().next_request_status != IBV_WC_SUCCESS) {
    return {.status = std::exchange(world().next_request_status, IBV_WC_SUCCESS)};
  }
  if (world().drops_empty_requests && local.total == 0 && qp.dev->is(transport::roce)) {
    return {.status = IBV_WC_RETRY_EXC_ERR};
  }

  queue_pair* peer = find_queue_pair(qp.attr.dest_qp_num);
  if (!peer || !peer->dev->present || peer->attr.qp_state == IBV_QPS_ERR) {
    return {.status = IBV_WC_RETRY_EXC_ERR};
  }
  if (peer->attr.qp_state < IBV_QPS_RTR && qp.attr.retry_cnt != 0) {
    peer->waiter = qp.qp_num;  // a retransmission gets through once it is ready
    return {.waits = true};
  }
  if (peer->attr.qp_state < IBV_QPS_RTR || peer->attr.dest_qp_num != qp.qp_num) {
    return {.status = IBV_WC_RETRY_EXC_ERR};
  }
  return exchange(qp, *peer, local).run();
}

}  // namespace rdmasio::fabric
