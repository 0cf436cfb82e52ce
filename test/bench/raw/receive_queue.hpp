#pragma once

#include "harness/workload.hpp"
#include "raw/completions.hpp"
#include "raw/registered_memory.hpp"

#include <infiniband/verbs.h>

#include <cstddef>
#include <vector>

namespace rdmasio::bench::raw {

// A ring of receive buffers, whose requests are built once and posted a chain at a time.
class receive_queue {
 public:
  receive_queue(ibv_pd* domain, const completion_channel& channel);

  [[nodiscard]] completion_queue& completions() { return completions_; }

  // Posts every buffer.
  void attach(ibv_qp* pair);

  // Checks up to `limit` messages, numbered from `first`, and returns how many there were.
  std::size_t take(std::size_t first, std::size_t limit);

 private:
  static constexpr std::size_t chain_length = 64;
  static_assert(chain_length <= receive_depth / 2 && receive_depth % chain_length == 0);

  void post_chain(std::size_t first_slot);

  completion_queue completions_;
  registered_memory memory_;
  std::vector<ibv_sge> elements_;
  std::vector<ibv_recv_wr> requests_;
  ibv_qp* pair_ = nullptr;
};

}  // namespace rdmasio::bench::raw
