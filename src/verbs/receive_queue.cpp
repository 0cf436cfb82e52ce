#include "verbs/receive_queue.hpp"

#include <endian.h>

#include <algorithm>
#include <utility>

#include "verbs/region_state.hpp"

namespace rdmasio::detail {
namespace {

constexpr std::string_view lending = "lend a receive buffer";

/// MANA's provider counts the requests of a post in 8 bits.
constexpr std::size_t longest_chain = 255;

}  // namespace

void receive_queue::entry::make_plain() noexcept {
  rest.clear();
  request.sg_list = &first_element;
  request.num_sge = 1;
}

receive_queue::receive_queue(queue_link& link)
    : link_(link), pool_(link.where.part<node_pool<entry>>()) {}

receive_queue::~receive_queue() {
  release_lent();
  discard_messages();
}

void receive_queue::check_usable(const memory_slice& first,
                                 std::span<const memory_slice> rest) const {
  link_.measure({&first, 1}, 1, lending);
  if (!rest.empty()) {
    if (rest.size() >= link_.limits.max_slices) {
      link_.refuse_excess(rest.size() + 1, link_.limits.max_slices, 0, lending);
    }
    link_.measure(rest, link_.limits.max_slices, lending);
  }
  if (link_.traits->poll_copies_messages &&
      !(is_host_memory(first) && std::ranges::all_of(rest, is_host_memory))) {
    fail(error::not_supported, lending, link_.device_name(),
         "this provider may copy a small message into device memory with the CPU, which would "
         "crash; on mlx5, set MLX5_SCATTER_TO_CQE=0 in the environment to stop that");
  }
}

void receive_queue::lend(std::span<const memory_slice> scattered) {
  const memory_slice first = scattered.empty() ? memory_slice() : scattered.front();
  const auto rest = scattered.subspan(scattered.empty() ? 0 : 1);
  link_.require_writable(scattered, lending);
  if (link_.qp != nullptr) {
    check_usable(first, rest);
  }
  entry& lent = pool_.take();
  try {
    lent.rest.assign(rest.begin(), rest.end());
    lent.message.slice_ = first;
    describe(lent);
  } catch (...) {
    recycle(lent);
    throw;
  }
  queue(lent);
}

void receive_queue::describe(entry& lent) const {
  // To some hardware an empty element means 2 GiB.
  lent.elements.clear();
  const auto add = [&lent](const memory_slice& slice) {
    if (slice.size() != 0) {
      lent.elements.push_back(element_for(slice, slice.size()));
    }
  };
  add(lent.message.slice_);
  std::ranges::for_each(lent.rest, add);
  lent.request.num_sge = static_cast<int>(lent.elements.size());
  if (lent.elements.empty()) {
    lent.elements.push_back({});  // Some providers read the first, whatever the count.
    lent.request.num_sge = link_.traits->empty_receive_needs_sge ? 1 : 0;
  }
  lent.request.sg_list = lent.elements.data();
}

void receive_queue::post_chain() {
  if (link_.qp == nullptr || was_refused_) {
    return;
  }
  const std::size_t due = std::min<std::size_t>(lent_count_, depth_ - posted_count_);
  if (due == 0) {
    return;
  }
  const std::size_t count = std::min(due, longest_chain);
  lent_count_ -= count;
  posted_count_ += static_cast<std::uint32_t>(count);
  const std::uint64_t id = link_.tag | receive_bit;
  ibv_recv_wr* chain = nullptr;
  ibv_recv_wr** end = &chain;
  for (std::size_t i = 0; i < count; ++i) {
    entry& lent = lent_.pop();
    posted_.push(lent);
    lent.request.wr_id = id;
    *std::exchange(end, &lent.request.next) = &lent.request;
  }
  *end = nullptr;
  ibv_recv_wr* refused = nullptr;
  if (const int status = ibv_post_recv(link_.qp, chain, &refused); status != 0) [[unlikely]] {
    was_refused_ = true;
    link_.report_refused_post(status, lending);
  } else if (count != due) [[unlikely]] {
    post_chain();
  }
}

inline void receive_queue::describe_message(received& message, const ibv_wc& completion) noexcept {
  message.size_ = completion.byte_len;
  message.has_immediate_ = (completion.wc_flags & IBV_WC_WITH_IMM) != 0;
  message.is_write_ = false;
  if (message.has_immediate_) {
    message.immediate_ = be32toh(completion.imm_data);
    message.is_write_ = completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM;
  }
}

void receive_queue::on_shared_message(const ibv_wc& completion, memory_slice buffer) {
  entry& arrived = plain_entry(std::move(buffer));
  describe_message(arrived.message, completion);
  filled_.push(arrived);
  ++link_.traffic.receives;
  link_.traffic.bytes_received += completion.byte_len;
  deliver_to_waiting();
  link_.notify_watcher();
}

std::size_t receive_queue::on_completions(std::span<const ibv_wc> completions) {
  const std::uint64_t id = completions.front().wr_id;
  std::uint32_t count = 0;
  std::uint64_t bytes = 0;
  for (const ibv_wc& completion : completions) {
    if (completion.wr_id != id || completion.status != IBV_WC_SUCCESS) {
      break;
    }
    entry& arrived = posted_.pop();
    filled_.push(arrived);
    describe_message(arrived.message, completion);
    bytes += completion.byte_len;
    ++count;
  }
  posted_count_ -= count;
  link_.traffic.receives += count;
  link_.traffic.bytes_received += bytes;
  deliver_to_waiting();
  link_.notify_watcher();
  if (!lent_.empty()) {
    link_.where.defer(*this);
  }
  return count;
}

void receive_queue::open(std::uint32_t depth) {
  for (entry& lent : lent_) {
    check_usable(lent.message.slice_, lent.rest);
    describe(lent);
  }
  depth_ = depth;
  was_refused_ = false;
  post_lent();
}

void receive_queue::start_delivering() {
  delivering_ = true;
  deliver_to_waiting();
}

void receive_queue::deliver_to_waiting() {
  while (!waiting_.empty() && can_deliver()) {
    deliver(static_cast<receive_operation&>(waiting_.pop()));
  }
}

void receive_queue::release_lent() {
  unlink();
  recycle(posted_);
  recycle(lent_);
  lent_count_ = 0;
  posted_count_ = 0;
}

void receive_queue::take_all_back() {
  lent_.prepend(posted_);
  lent_.prepend(filled_);
  lent_count_ = static_cast<std::size_t>(std::ranges::distance(lent_));
  posted_count_ = 0;
}

void receive_queue::discard_messages() {
  recycle(filled_);
  delivering_ = false;
}

std::size_t receive_queue::next_capacity() const noexcept {
  if (posted_.empty()) {
    return shared_ ? shared_->buffer_size() : 0;
  }
  std::size_t capacity = posted_.front().message.slice_.size();
  for (const memory_slice& slice : posted_.front().rest) {
    capacity += slice.size();
  }
  return capacity;
}

void receive_queue::recycle(entry& unused) noexcept {
  unused.message = {};
  unused.make_plain();
  pool_.give_back(unused);
}

void receive_queue::recycle(fifo<entry>& entries) noexcept {
  while (!entries.empty()) {
    recycle(entries.pop());
  }
}

}  // namespace rdmasio::detail
