#pragma once

#include <cstring>
#include <rdmasio/detail/transfer.hpp>
#include <span>

#include "verbs/send_queue.hpp"

/// These functions check a caller's transfer and turn it into a work request. Each throws before it
/// queues anything, and `op` may be null.
namespace rdmasio::detail {

using transfer_operation = operation_for<std::size_t>;
using atomic_operation = operation_for<std::uint64_t>;

void submit_transfer(queue_link& link, send_queue& sends, transfer_operation* op,
                     const transfer& what, std::span<const memory_slice> slices);
void submit_unregistered(queue_link& link, send_queue& sends, transfer_operation* op,
                         const transfer& what, asio::const_buffer unregistered);
void submit_atomic(queue_link& link, send_queue& sends, atomic_operation& op,
                   const atomic_transfer& what);

/// The checks alone. The first is for a transfer that will be cut into work requests of one slice
/// each, and returns its size.
std::size_t check_in_segments(const queue_link& link, const transfer& what,
                              std::span<const memory_slice> slices);
void check_unregistered(const queue_link& link, const transfer& what, std::size_t size);

inline void use_payload(send_request& request, std::size_t size) noexcept {
  request.element.addr = std::bit_cast<std::uintptr_t>(request.payload.data());
  request.element.length = static_cast<std::uint32_t>(size);
  request.native.sg_list = &request.element;
  request.native.num_sge = size != 0 ? 1 : 0;
}

/// Posts `bytes` as an inline request that is otherwise described by `request`. They are not empty.
inline void post_inline(send_queue& sends, ibv_send_wr& request, asio::const_buffer bytes) {
  ibv_sge element{std::bit_cast<std::uintptr_t>(bytes.data()),
                  static_cast<std::uint32_t>(bytes.size()), 0};
  request.sg_list = &element;
  request.num_sge = 1;
  request.send_flags = IBV_SEND_INLINE;
  sends.post_alone(request);
}

inline void post_inline_send(queue_link& link, send_queue& sends, asio::const_buffer bytes) {
  ibv_send_wr request;  // A send uses only the fields that are set.
  request.opcode = IBV_WR_SEND;
  request.imm_data = 0;
  tally(link.traffic.sends);
  post_inline(sends, request, bytes);
}

/// The fast path for a small send without immediate data, which needs no checks and decides the
/// message rate.
inline void submit_transfer(queue_link& link, send_queue& sends, transfer_operation* op,
                            const transfer& what, asio::const_buffer unregistered) {
  const std::size_t size = unregistered.size();
  if (what.what != transfer::verb::send || what.has_immediate || size == 0 ||
      size > sends.inline_size()) {
    submit_unregistered(link, sends, op, what, unregistered);
    return;
  }
  if (op != nullptr) {
    op->results = {size};
  }
  tally(link.traffic.bytes_sent, size);
  if (sends.is_idle() && sends.can_post_alone()) {
    post_inline_send(link, sends, unregistered);
    if (op != nullptr) {
      link.engine.complete(*op);
    }
    return;
  }
  send_request& request = sends.new_request(send_request::kind::inlined, op);
  request.native.opcode = IBV_WR_SEND;
  request.native.send_flags = IBV_SEND_INLINE;
  use_payload(request, size);
  tally(link.traffic.sends);
  std::memcpy(request.payload.data(), unregistered.data(), size);
  sends.submit(request);
}

}  // namespace rdmasio::detail
