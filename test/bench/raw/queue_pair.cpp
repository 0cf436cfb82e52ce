#include "raw/queue_pair.hpp"

#include <algorithm>

namespace rdmasio::bench::raw {

queue_pair::queue_pair(rdma_cm_id* id, const workload& work)
    : domain_(require_object(ibv_alloc_pd(id->verbs), "ibv_alloc_pd")),
      channel_(id->verbs),
      bulk_(domain_.get(), std::max<std::size_t>(work.memory_size(), 1),
            IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ),
      sends_(channel_),
      receives_(domain_.get(), channel_) {
  ibv_qp_init_attr attributes{};
  attributes.send_cq = sends_.completions().get();
  attributes.recv_cq = receives_.completions().get();
  const std::uint32_t slots = work.is_paged() ? send_queue::slots_for_pages : send_queue::slots;
  attributes.cap = {.max_send_wr = slots,
                    .max_recv_wr = receive_depth,
                    .max_send_sge = 1,
                    .max_recv_sge = 1,
                    .max_inline_data = message_size};
  attributes.qp_type = IBV_QPT_RC;
  require_success(rdma_create_qp(id, domain_.get(), &attributes), "rdma_create_qp");
  pair_.reset(id);
  sends_.attach(id->qp);
  receives_.attach(id->qp);
}

}  // namespace rdmasio::bench::raw
