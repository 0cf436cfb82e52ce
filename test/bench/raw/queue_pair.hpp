#pragma once

#include "harness/workload.hpp"
#include "raw/completions.hpp"
#include "raw/handles.hpp"
#include "raw/receive_queue.hpp"
#include "raw/registered_memory.hpp"
#include "raw/send_queue.hpp"

#include <rdma/rdma_cma.h>

namespace rdmasio::bench::raw {

// One end's verbs objects. Sends have a completion queue of their own, so that their completions
// wake nobody who is waiting for a message.
class queue_pair {
 public:
  // Creates the pair on `id`, which must outlive it, and posts the receives.
  queue_pair(rdma_cm_id* id, const workload& work);

  [[nodiscard]] const completion_channel& channel() const { return channel_; }
  [[nodiscard]] const registered_memory& bulk() const { return bulk_; }
  [[nodiscard]] send_queue& sends() { return sends_; }
  [[nodiscard]] receive_queue& receives() { return receives_; }

 private:
  handle<ibv_pd, ibv_dealloc_pd> domain_;
  completion_channel channel_;
  registered_memory bulk_;
  send_queue sends_;
  receive_queue receives_;
  handle<rdma_cm_id, rdma_destroy_qp> pair_;
};

}  // namespace rdmasio::bench::raw
