// A client's queue pair in plain verbs, which shows what the library would hide of a device.
#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <span>

#include "selftest/side.hpp"

namespace rdmasio::command::selftest {

class raw_queue_pair {
 public:
  /// One work request. Those of a post are numbered from 1, in `wr_id`.
  struct work {
    ibv_wr_opcode opcode = IBV_WR_SEND;
    unsigned flags = IBV_SEND_SIGNALED;
    std::size_t size = 0;  ///< From the start of `memory`. Without bytes it has no SGE.
    remote_buffer target{};
  };

  static constexpr std::size_t memory_size = 100'000;

  explicit raw_queue_pair(const asio::any_io_executor& executor) : id_(executor) {}

  /// Connects to the other side, which accepts with a `connection`.
  task connect(side& me);

  void post(std::span<const work> chain);
  void post_receive();
  asio::awaitable<ibv_wc> next_completion();

  /// The same, and fails the check unless the request has succeeded.
  asio::awaitable<ibv_wc> next_success();

  task wait_for_disconnect();
  [[nodiscard]] ibv_qp_state state() const;
  [[nodiscard]] const memory_region& memory() const { return memory_; }
  [[nodiscard]] rdmasio::diagnostics diagnostics() const { return id_.diagnostics(); }

 private:
  void create();
  [[nodiscard]] ibv_sge element(std::size_t size) const;

  cm_id id_;
  memory_region memory_;
  std::unique_ptr<ibv_cq, int (*)(ibv_cq*)> cq_{nullptr, ibv_destroy_cq};
  std::unique_ptr<ibv_qp, int (*)(ibv_qp*)> qp_{nullptr, ibv_destroy_qp};
};

}  // namespace rdmasio::command::selftest
