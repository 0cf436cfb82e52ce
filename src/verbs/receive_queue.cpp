#include "verbs/receive_queue.hpp"

#include <endian.h>

#include <utility>

namespace rdmasio::detail {
namespace {

constexpr std::string_view step = "lend a receive buffer";

/// Buffers wait to be posted together only while the device holds at least as many.
constexpr std::uint32_t repost_batch = 16;

}  // namespace

receive_queue::receive_queue(queue_link& link)
    : link_(link), pool_(link.where.part<node_pool<entry>>()) {}

receive_queue::~receive_queue() {
  release_lent();
  discard_messages();
}

void receive_queue::check_usable(const memory_slice& first,
                                 std::span<const memory_slice> rest) const {
  link_.measure({&first, 1}, 1, step);
  if (!rest.empty()) {
    if (rest.size() >= link_.limits.max_buffers) {
      link_.refuse_excess(rest.size() + 1, link_.limits.max_buffers, 0, step);
    }
    link_.measure(rest, link_.limits.max_buffers, step);
  }
}

void receive_queue::lend(memory_slice&& first, std::span<const memory_slice> rest) {
  if (link_.qp != nullptr) {
    check_usable(first, rest);
  }
  entry& lent = pool_.take();
  lent.message.slice_ = std::move(first);
  lent_.push_back(lent);
  ++lent_count_;
  if (!rest.empty()) {
    lent.rest.assign(rest.begin(), rest.end());
  }
  if (link_.where.in_turn() && posted_count_ >= repost_batch && lent_count_ < repost_batch) {
    link_.where.defer(*this);
  } else {
    post_chain();
  }
}

void receive_queue::describe(entry& lent) const {
  const memory_slice& first = lent.message.slice_;
  lent.request.wr_id = link_.tag | receive_bit;
  lent.request.next = nullptr;
  lent.request.sg_list = &lent.first_element;
  if (lent.rest.empty() && first.size() != 0) {
    lent.first_element = element_for(first, first.size());
    lent.request.num_sge = 1;
    return;
  }
  // To some hardware an empty element means 2 GiB, while Soft-iWARP insists on having one.
  lent.elements.clear();
  const auto add = [&lent](const memory_slice& slice) {
    if (slice.size() != 0) {
      lent.elements.push_back(element_for(slice, slice.size()));
    }
  };
  add(first);
  std::ranges::for_each(lent.rest, add);
  if (lent.elements.empty() && link_.is_iwarp) {
    lent.elements.push_back({});
  }
  lent.request.sg_list = lent.elements.data();
  lent.request.num_sge = static_cast<int>(lent.elements.size());
}

void receive_queue::post_chain() {
  if (link_.qp == nullptr) {
    return;
  }
  ibv_recv_wr* chain = nullptr;
  for (ibv_recv_wr** end = &chain; !lent_.empty() && posted_count_ < depth_;) {
    entry& lent = lent_.front();
    describe(lent);
    lent_.pop_front();
    --lent_count_;
    posted_.push_back(lent);
    ++posted_count_;
    *end = &lent.request;
    end = &lent.request.next;
  }
  if (chain == nullptr) {
    return;
  }
  ibv_recv_wr* refused = nullptr;
  if (const int status = ibv_post_recv(link_.qp, chain, &refused); status != 0) {
    const error_code cause = system_error_from(status);
    link_.observer.on_fault({cause, std::string(step), std::string(link_.device_name())});
  }
}

void receive_queue::on_completion(const ibv_wc& completion) {
  entry& arrived = posted_.front();
  posted_.pop_front();
  --posted_count_;
  received& message = arrived.message;
  message.size_ = completion.byte_len;
  message.is_write_ = completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM;
  message.has_immediate_ = (completion.wc_flags & IBV_WC_WITH_IMM) != 0;
  message.immediate_ = be32toh(completion.imm_data);
  ++link_.traffic.receives;
  link_.traffic.bytes_received += completion.byte_len;
  filled_.push_back(arrived);
  deliver_to_waiting();
  if (!lent_.empty()) {
    link_.where.defer(*this);
  }
}

void receive_queue::deliver(receive_operation& op) {
  entry& arrived = filled_.front();
  filled_.pop_front();
  std::get<0>(op.results) = std::move(arrived.message);
  arrived.rest.clear();
  pool_.give_back(arrived);
  link_.where.complete(op);
}

void receive_queue::deliver_to_waiting() {
  while (!waiting_.empty() && !filled_.empty() && delivering_) {
    auto& op = static_cast<receive_operation&>(waiting_.front());
    waiting_.pop_front();
    deliver(op);
  }
}

bool receive_queue::try_receive(receive_operation& op) {
  if (filled_.empty() || !delivering_) {
    return false;
  }
  deliver(op);
  return true;
}

void receive_queue::wait(receive_operation& op) {
  waiting_.push_back(op);
  if (link_.completions != nullptr) {
    link_.where.expect(*link_.completions);
  }
}

void receive_queue::open(std::uint32_t depth) {
  for (const entry& lent : lent_) {
    check_usable(lent.message.slice_, lent.rest);
  }
  depth_ = depth;
  post_lent();
}

void receive_queue::start_delivering() {
  delivering_ = true;
  deliver_to_waiting();
}

void receive_queue::release_lent() {
  unlink();
  recycle(posted_);
  recycle(lent_);
  lent_count_ = 0;
  posted_count_ = 0;
}

void receive_queue::take_all_back() {
  lent_.splice_after(lent_.before_begin(), posted_);
  lent_.splice_after(lent_.before_begin(), filled_);
  lent_count_ = lent_.size();
  posted_count_ = 0;
}

void receive_queue::discard_messages() {
  recycle(filled_);
  delivering_ = false;
}

std::size_t receive_queue::next_capacity() const noexcept {
  if (posted_.empty()) {
    return 0;
  }
  std::size_t capacity = posted_.front().message.slice_.size();
  for (const memory_slice& slice : posted_.front().rest) {
    capacity += slice.size();
  }
  return capacity;
}

void receive_queue::recycle(fifo<entry>& entries) noexcept {
  entries.clear_and_dispose([this](entry* unused) {
    unused->message = {};
    unused->rest.clear();
    pool_.give_back(*unused);
  });
}

}  // namespace rdmasio::detail
