#include "raw/send_queue.hpp"

#include "harness/payload.hpp"

#include <bit>
#include <utility>

namespace rdmasio::bench::raw {
namespace {

std::vector<ibv_send_wr> make_chain(std::vector<ibv_sge>& elements, unsigned flags) {
  std::vector<ibv_send_wr> chain(elements.size());
  for (std::size_t i = 0; i < chain.size(); ++i) {
    chain[i].next = i + 1 < chain.size() ? &chain[i + 1] : nullptr;
    chain[i].sg_list = &elements[i];
    chain[i].num_sge = 1;
    chain[i].opcode = IBV_WR_SEND;
    chain[i].send_flags = flags;
  }
  return chain;
}

}  // namespace

send_queue::send_queue(const completion_channel& channel)
    : completions_(channel, slots),
      messages_(send_depth),
      message_elements_(send_depth),
      message_chain_(make_chain(message_elements_, IBV_SEND_INLINE)),
      block_elements_(bulk_depth),
      block_chain_(make_chain(block_elements_, 0)),
      page_elements_(pages_per_batch + 1),
      page_chain_(make_chain(page_elements_, 0)) {
  // Inline data is copied by the post, so it needs no key and its buffer is free at once.
  for (std::size_t i = 0; i < send_depth; ++i) {
    message_elements_[i].addr = std::bit_cast<std::uintptr_t>(messages_[i].data());
    message_elements_[i].length = message_size;
  }
  page_elements_.back() = message_elements_.front();
}

bool send_queue::try_send(std::size_t first, std::size_t count) {
  const auto fits = [&] { return posted_ + count - completed_ <= message_slots; };
  if (!fits()) {
    reap();
    if (!fits()) {
      return false;
    }
  }
  for (std::size_t i = 0; i < count; ++i) {
    stamp_message(messages_[i], first + i);
  }
  post(message_chain_, count, posted_ + count - last_signalled_ >= signal_interval);
  return true;
}

void send_queue::transfer(const block_route& route, const phase& current, std::size_t first,
                          std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t offset = block_offset(current, first + i);
    block_elements_[i] = route.local->element(offset, block_size);
    block_chain_[i].opcode = route.opcode;
    block_chain_[i].wr.rdma = {.remote_addr = route.remote.address + offset,
                               .rkey = route.remote.key};
  }
  post(block_chain_, count, true);
}

bool send_queue::try_transfer_pages(const block_route& route, const phase& current,
                                    std::size_t number) {
  reap();
  if (posted_ + page_chain_.size() - completed_ > slots_for_pages) {
    return false;
  }
  for (std::size_t i = 0; i < pages_per_batch; ++i) {
    const std::size_t offset = page_offset(current, i);
    page_elements_[i] = route.local->element(offset, page_length);
    page_chain_[i].opcode = route.opcode;
    page_chain_[i].wr.rdma = {.remote_addr = route.remote.address + offset,
                              .rkey = route.remote.key};
  }
  stamp_message(messages_.front(), number);
  // Without a fence, a send may pass the reads before it.
  page_chain_.back().send_flags =
      route.opcode == IBV_WR_RDMA_READ ? IBV_SEND_INLINE | IBV_SEND_FENCE : IBV_SEND_INLINE;
  post(page_chain_, page_chain_.size(), true);
  return true;
}

bool send_queue::all_completed() {
  reap();
  return completed_ == posted_;
}

void send_queue::post(std::vector<ibv_send_wr>& chain, std::size_t count, bool signalled) {
  // The chain is cut short for this post only.
  ibv_send_wr& last = chain[count - 1];
  ibv_send_wr* const rest = std::exchange(last.next, nullptr);
  const unsigned flags = last.send_flags;
  posted_ += count;
  if (signalled) {
    last.send_flags |= IBV_SEND_SIGNALED;
    last.wr_id = last_signalled_ = posted_;
  }
  ibv_send_wr* refused = nullptr;
  const int status = ibv_post_send(pair_, chain.data(), &refused);
  require_posted(status, refused, "ibv_post_send");
  last.next = rest;
  last.send_flags = flags;
}

void send_queue::reap() {
  if (const auto batch = completions_.poll(); !batch.empty()) {
    completed_ = batch.back().wr_id;
  }
}

}  // namespace rdmasio::bench::raw
