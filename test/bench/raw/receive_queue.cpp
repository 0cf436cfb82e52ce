#include "raw/receive_queue.hpp"

#include "harness/payload.hpp"

namespace rdmasio::bench::raw {

receive_queue::receive_queue(ibv_pd* domain, const completion_channel& channel)
    : completions_(channel, receive_depth),
      memory_(domain, receive_depth * message_size, IBV_ACCESS_LOCAL_WRITE),
      elements_(receive_depth),
      requests_(receive_depth) {
  for (std::size_t slot = 0; slot < receive_depth; ++slot) {
    const bool ends_chain = (slot + 1) % chain_length == 0;
    elements_[slot] = memory_.element(slot * message_size, message_size);
    requests_[slot] = {.wr_id = slot,
                       .next = ends_chain ? nullptr : &requests_[slot + 1],
                       .sg_list = &elements_[slot],
                       .num_sge = 1};
  }
}

void receive_queue::attach(ibv_qp* pair) {
  pair_ = pair;
  for (std::size_t slot = 0; slot < receive_depth; slot += chain_length) {
    post_chain(slot);
  }
}

std::size_t receive_queue::take(std::size_t first, std::size_t limit) {
  const auto batch = completions_.poll(limit);
  std::size_t number = first;
  for (const ibv_wc& completion : batch) {
    const std::size_t slot = completion.wr_id;
    check_message(memory_.bytes().subspan(slot * message_size, completion.byte_len), number++);
    if ((slot + 1) % chain_length == 0) {
      post_chain(slot + 1 - chain_length);
    }
  }
  return batch.size();
}

void receive_queue::post_chain(std::size_t first_slot) {
  ibv_recv_wr* refused = nullptr;
  const int status = ibv_post_recv(pair_, &requests_[first_slot], &refused);
  require_posted(status, refused, "ibv_post_recv");
}

}  // namespace rdmasio::bench::raw
