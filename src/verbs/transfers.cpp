#include "verbs/transfers.hpp"

#include <endian.h>

#include <algorithm>
#include <cstring>

#include "verbs/region_state.hpp"

namespace rdmasio::detail {
namespace {

using kind = send_request::kind;
using verb = transfer::verb;

constexpr std::string_view name_of(verb what) {
  if (what == verb::send) {
    return "send";
  }
  return what == verb::write ? "write" : "read";
}

constexpr ibv_wr_opcode opcode_of(const transfer& what) {
  switch (what.what) {
    case verb::send:
      return what.has_immediate ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND;
    case verb::write:
      return what.has_immediate ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE;
    case verb::read:
      break;
  }
  return IBV_WR_RDMA_READ;
}

[[noreturn, gnu::noinline]] void refuse_missing(const queue_link& link, std::string_view step,
                                                std::string_view reason) {
  fail(error::not_supported, step, link.device_name(), std::string(reason));
}

[[noreturn, gnu::noinline]] void refuse_overrun(const queue_link& link, std::string_view step,
                                                std::size_t size, const remote_buffer& target) {
  fail(error::out_of_range, step, link.device_name(),
       fmt::format("{} bytes do not fit a remote buffer of {}", size, target.size));
}

[[noreturn, gnu::noinline]] void refuse_unregistered(const queue_link& link, std::string_view step,
                                                     std::size_t size) {
  fail(error::unregistered_buffer, step, link.device_name(),
       fmt::format("{} bytes; up to {} need no registration", size, max_unregistered_size));
}

void require_reads(const queue_link& link, std::string_view step) {
  if (!link.limits.reads) {
    refuse_missing(link, step,
                   "the handshake left no read depth; raise outgoing_reads here and "
                   "incoming_reads at the peer");
  }
}

void check_outgoing(const queue_link& link, const transfer& what, std::size_t size) {
  if (what.has_immediate &&
      !(what.what == verb::send ? link.traits->immediate_sends : link.traits->immediate_writes)) {
    refuse_missing(link, name_of(what.what), "the device has no immediate data for that");
  }
  if (what.what == verb::write && size > what.target.size) {
    refuse_overrun(link, "write", size, what.target);
  }
}

send_request& begin(queue_link& link, send_queue& sends, transfer_operation* op,
                    const transfer& what, kind how, std::size_t size) {
  send_request& request = sends.new_request(how, op);
  ibv_send_wr& native = request.native;
  native.opcode = opcode_of(what);
  native.send_flags = how == kind::inlined && size != 0 ? unsigned{IBV_SEND_INLINE} : 0;
  native.imm_data = htobe32(what.immediate);
  if (what.what == verb::send) {
    tally(link.traffic.sends);
  } else {
    native.wr.rdma.remote_addr = what.target.address;
    native.wr.rdma.rkey = what.target.key;
    tally(what.what == verb::write ? link.traffic.writes : link.traffic.reads);
  }
  tally(what.what == verb::read ? link.traffic.bytes_received : link.traffic.bytes_sent, size);
  if (op != nullptr) {
    op->results = {size};
  }
  return request;
}

void use_slices(send_request& request, std::span<const memory_slice> slices, std::size_t size) {
  request.elements.clear();
  for (const memory_slice& slice : slices) {
    if (const std::size_t length = std::min(slice.size(), size); length != 0) {
      request.elements.push_back(element_for(slice, length));
      request.regions.push_back(internals::region_of(slice));
      size -= length;
    }
  }
  request.native.sg_list = request.elements.data();
  request.native.num_sge = static_cast<int>(request.elements.size());
}

}  // namespace

[[gnu::flatten]] void submit_transfer(queue_link& link, send_queue& sends, transfer_operation* op,
                                      const transfer& what, std::span<const memory_slice> slices) {
  const bool is_read = what.what == verb::read;
  std::size_t size = link.measure(
      slices, is_read ? link.limits.max_read_slices : link.limits.max_slices, name_of(what.what));
  if (is_read) {
    require_reads(link, "read");
    link.require_writable(slices, "read");
    size = std::min<std::size_t>(size, what.target.size);
  } else {
    check_outgoing(link, what, size);
  }
  const bool goes_inline =
      !is_read && size <= sends.inline_size() && std::ranges::all_of(slices, is_host_memory);
  send_request& request =
      begin(link, sends, op, what, goes_inline ? kind::inlined : kind::zero_copy, size);
  if (goes_inline) {
    std::byte* end = request.payload.data();
    for (const memory_slice& slice : slices) {
      end = std::copy_n(slice.data(), slice.size(), end);
    }
    use_payload(request, size);
  } else {
    use_slices(request, slices, size);
    if (is_read && size == 0 && link.traits->garbles_empty_reads) {
      // A zero-length read would end the connection if the peer were sending.
      request.native.opcode = IBV_WR_RDMA_WRITE;
    }
  }
  sends.submit(request);
}

std::size_t check_in_segments(const queue_link& link, const transfer& what,
                              std::span<const memory_slice> slices) {
  std::size_t size = 0;
  for (const memory_slice& slice : slices) {
    if (slice.size() != 0 && internals::region_of(slice)->domain != link.domain.get()) {
      link.refuse_foreign(slice, name_of(what.what));
    }
    size += slice.size();
  }
  if (what.what == verb::read) {
    require_reads(link, "read");
    link.require_writable(slices, "read");
    return std::min<std::size_t>(size, what.target.size);
  }
  check_outgoing(link, what, size);
  return size;
}

void check_unregistered(const queue_link& link, const transfer& what, std::size_t size) {
  if (size > max_unregistered_size) {
    refuse_unregistered(link, name_of(what.what), size);
  }
  check_outgoing(link, what, size);
}

void submit_unregistered(queue_link& link, send_queue& sends, transfer_operation* op,
                         const transfer& what, asio::const_buffer unregistered) {
  const std::size_t size = unregistered.size();
  check_unregistered(link, what, size);
  const bool goes_inline = size <= sends.inline_size();
  if (!goes_inline) {
    sends.register_bounce_buffers();
  }
  send_request& request =
      begin(link, sends, op, what, goes_inline ? kind::inlined : kind::staged, size);
  use_payload(request, size);
  std::copy_n(static_cast<const std::byte*>(unregistered.data()), size, request.payload.data());
  sends.submit(request);
}

void submit_atomic(queue_link& link, send_queue& sends, atomic_operation& op,
                   const atomic_transfer& what) {
  const bool adds = what.what == atomic_transfer::verb::fetch_add;
  const std::string_view step = adds ? "fetch and add" : "compare and swap";
  constexpr std::size_t size = sizeof(std::uint64_t);
  if (!link.traits->atomics) {
    refuse_missing(link, step, link.traits->why_no_atomics);
  }
  require_reads(link, step);
  if (what.target.size < size) {
    refuse_overrun(link, step, size, what.target);
  }
  if (what.target.address % size != 0) {
    fail(error::misaligned, step, link.device_name(),
         fmt::format("the address is {:#x}", what.target.address));
  }
  sends.register_bounce_buffers();
  send_request& request = sends.new_request(kind::atomic, &op);
  request.native = {};
  request.native.opcode = adds ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP;
  request.native.wr.atomic = {.remote_addr = what.target.address,
                              .compare_add = what.add_or_expected,
                              .swap = what.desired,
                              .rkey = what.target.key};
  use_payload(request, size);
  tally(link.traffic.atomics);
  sends.submit(request);
}

}  // namespace rdmasio::detail
