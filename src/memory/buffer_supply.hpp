#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <rdmasio/buffer_pool.hpp>

#include "core/blocking_call.hpp"
#include "core/core.hpp"
#include "core/deadline.hpp"
#include "verbs/free_list.hpp"

namespace rdmasio::detail {

/// A buffer pool's state for one domain: it queues the waiting operations and decides when to grow.
/// Its members need the engine's lock.
class buffer_supply {
 public:
  buffer_supply(core& pool, protection_domain domain, const buffer_pool_options& options);
  buffer_supply(const buffer_supply&) = delete;
  buffer_supply& operator=(const buffer_supply&) = delete;
  ~buffer_supply();

  void acquire(operation_for<memory_slice>& op);
  memory_slice try_acquire();

  bool cancel(operation& op) { return pool_.engine().abort_if_in(waiting_, op); }
  void fail_waiting(const error_code& cause) { pool_.engine().complete_all(waiting_, cause); }

  /// Whether no buffer is in use or awaited, and nothing but pools keeps the domain. Another thread
  /// can make the answer wrong, which only frees spare buffers sooner or later.
  [[nodiscard]] bool is_unused() const noexcept;

 private:
  using clock = std::chrono::steady_clock;

  void count_reference() noexcept;
  void resume();
  void resume_after_pause();
  void serve();
  [[nodiscard]] bool may_grow() const;
  [[nodiscard]] std::size_t next_chunk_size() const;
  void grow(std::size_t buffers);
  void finish_growth(diagnostics outcome, const memory_region& memory);

  core& pool_;
  protection_domain domain_;
  buffer_pool_options options_;
  std::size_t stride_;
  std::shared_ptr<free_list> free_list_;
  operation_queue<> waiting_;
  blocking_call growing_;
  clock::time_point next_attempt_;  // After a memory shortage, no growth before this.
  deadline retry_;
  long references_ = 0;  // To the domain: the handle's, and one for each chunk.
  // A failure to grow while no operation was waiting, for `try_acquire` to throw.
  diagnostics unreported_;
};

}  // namespace rdmasio::detail
