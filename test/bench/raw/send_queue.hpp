#pragma once

#include "harness/workload.hpp"
#include "raw/completions.hpp"
#include "raw/registered_memory.hpp"

#include <infiniband/verbs.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace rdmasio::bench::raw {

// Posts chains of requests, and signals only as many as freeing their slots takes.
class send_queue {
 public:
  static constexpr std::size_t slots = 4 * send_depth;
  // Two batches with their notices, so that one can be posted before the last has been reaped.
  static constexpr std::size_t slots_for_pages = 2 * (pages_per_batch + 1);

  explicit send_queue(const completion_channel& channel);

  [[nodiscard]] completion_queue& completions() { return completions_; }

  void attach(ibv_qp* pair) { pair_ = pair; }

  // Sends `count` messages (1 to `send_depth`), numbered from `first`; or none, for lack of slots.
  [[nodiscard]] bool try_send(std::size_t first, std::size_t count);

  struct block_route {
    ibv_wr_opcode opcode;
    const registered_memory* local;
    remote_memory remote;
  };

  // Reads or writes `count` blocks (1 to `bulk_depth`) of a phase, from block `first`.
  void transfer(const block_route& route, const phase& current, std::size_t first,
                std::size_t count);

  // Reads or writes a batch of pages and sends message `number` behind them, in one post; or does
  // nothing, for lack of slots.
  [[nodiscard]] bool try_transfer_pages(const block_route& route, const phase& current,
                                        std::size_t number);

  // Polls. Meaningful after transfer(), whose last request is always signalled.
  bool all_completed();

 private:
  static constexpr std::size_t signal_interval = send_depth;
  // Messages can never take the slots that blocks need, and a full queue has a signal on its way.
  static constexpr std::size_t message_slots = slots - bulk_depth;
  static_assert(signal_interval + send_depth <= message_slots);

  void post(std::vector<ibv_send_wr>& chain, std::size_t count, bool signalled);
  void reap();

  completion_queue completions_;
  std::vector<std::array<std::byte, message_size>> messages_;
  std::vector<ibv_sge> message_elements_;
  std::vector<ibv_send_wr> message_chain_;
  std::vector<ibv_sge> block_elements_;
  std::vector<ibv_send_wr> block_chain_;
  std::vector<ibv_sge> page_elements_;  // The last is the notice.
  std::vector<ibv_send_wr> page_chain_;
  ibv_qp* pair_ = nullptr;

  // Positions in the sequence of all requests. A signalled request carries its own as wr_id.
  std::uint64_t posted_ = 0;
  std::uint64_t last_signalled_ = 0;
  std::uint64_t completed_ = 0;
};

}  // namespace rdmasio::bench::raw
