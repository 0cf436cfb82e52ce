#pragma once

#include <endian.h>

#include <boost/assert.hpp>
#include <cstring>
#include <optional>

#include "verbs/transfers.hpp"

namespace rdmasio::detail {

/// Builds work requests for the library's own protocols, which need no checks and have no handler.
/// They are posted together by `post`.
class work_chain {
 public:
  /// A send, or with a `target` a write or a read.
  struct destination {
    std::optional<remote_buffer> target{};
    bool has_immediate = false;
    std::uint32_t immediate = 0;
    bool may_pass_reads = false;
    bool is_read = false;
  };

  work_chain(queue_link& link, send_queue& sends) : link_(link), sends_(sends) {}

  [[nodiscard]] bool goes_inline(std::size_t size) const noexcept {
    return size <= sends_.inline_size();
  }

  /// Returns where to put the `size` bytes, which are at most `max_unregistered_size`.
  std::byte* copied(const destination& to, std::size_t size) {
    BOOST_ASSERT(size <= max_unregistered_size);
    const bool is_inline = goes_inline(size);
    if (!is_inline) [[unlikely]] {
      sends_.register_bounce_buffers();
    }
    send_request& request =
        begin(is_inline ? send_request::kind::inlined : send_request::kind::staged, to, size);
    request.native.send_flags = is_inline && size != 0 ? unsigned{IBV_SEND_INLINE} : 0;
    return request.payload.data();
  }

  /// The device uses `bytes`, which lie in `region`, until `send_queue::reached_mark` is `mark`.
  void zero_copy(const destination& to, const memory_slice& region, asio::const_buffer bytes,
                 std::uint64_t mark) {
    marked(to, region, bytes, mark);
  }

  /// The same for a send of `head` and then `tail`. It needs a QP that takes two slices.
  void zero_copy(const memory_slice& head, const memory_slice& tail, std::uint64_t mark) {
    send_request& request = marked({}, head, head.buffer(), mark);
    request.elements.assign({request.element, element_for(tail, tail.size())});
    request.regions.push_back(internals::region_of(tail));
    request.native.sg_list = request.elements.data();
    request.native.num_sge = 2;
  }

  /// Whether `send_now` and `write_now` can take `size` bytes, which they post without a copy.
  [[nodiscard]] bool can_post_now(std::size_t size) const noexcept {
    return goes_inline(size) && sends_.can_post_alone();
  }
  void send_now(asio::const_buffer bytes) { post_inline_send(link_, sends_, bytes); }
  void write_now(const remote_buffer& target, std::uint32_t immediate, asio::const_buffer bytes) {
    ibv_send_wr request;  // A write uses only the fields that are set.
    request.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    request.imm_data = htobe32(immediate);
    request.wr.rdma = {target.address, target.key};
    tally(link_.traffic.writes);
    post_inline(sends_, request, bytes);
  }

  void post() { sends_.post_appended(); }

  /// The same, and asks for a completion of the last request.
  void post_signalled() {
    sends_.flush(nullptr);
    post();
  }

 private:
  send_request& marked(const destination& to, const memory_slice& region, asio::const_buffer bytes,
                       std::uint64_t mark) {
    send_request& request = begin(send_request::kind::marked, to, bytes.size());
    request.native.send_flags = 0;
    request.element.addr = std::bit_cast<std::uintptr_t>(bytes.data());
    request.element.lkey = internals::region_of(region)->local_key;
    request.mark = mark;
    request.regions.push_back(internals::region_of(region));
    return request;
  }

  send_request& begin(send_request::kind how, const destination& to, std::size_t size) {
    send_request& request = sends_.new_request(how, nullptr);
    request.may_pass_reads = to.may_pass_reads;
    ibv_send_wr& native = request.native;
    if (to.target) {
      const auto write = to.has_immediate ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE;
      native.opcode = to.is_read ? IBV_WR_RDMA_READ : write;
      native.imm_data = htobe32(to.immediate);
      native.wr.rdma.remote_addr = to.target->address;
      native.wr.rdma.rkey = to.target->key;
      tally(to.is_read ? link_.traffic.reads : link_.traffic.writes);
    } else {
      native.opcode = IBV_WR_SEND;
      tally(link_.traffic.sends);
    }
    link_.bytes_arrived += to.is_read ? size : 0;
    use_payload(request, size);
    sends_.append(request);
    return request;
  }

  queue_link& link_;
  send_queue& sends_;
};

}  // namespace rdmasio::detail
