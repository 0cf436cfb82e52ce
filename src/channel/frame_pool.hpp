#pragma once

#include <memory>

#include "core/blocking_call.hpp"
#include "core/deadline.hpp"
#include "verbs/domain_state.hpp"
#include "verbs/free_list.hpp"
#include "verbs/growth_budget.hpp"

namespace rdmasio::detail {

/// Registered send buffers of one frame size, shared by the channels of one engine and protection
/// domain. A channel holds a buffer only until the device has sent it, so an idle channel holds
/// none. The pool grows when it runs out, and gives that back when it is idle or recalled.
class frame_pool final : private growth_holder {
 public:
  /// Its `task` is deferred when the pool has a buffer again.
  struct waiter : tagged_hook<waiter> {
    deferred_task* task = nullptr;
  };

  /// A pool for small frames keeps a few buffers for good; one for large frames keeps none.
  enum class kind : bool { small_frames, large_frames };

  static std::shared_ptr<frame_pool> of(io_engine& engine,
                                        const std::shared_ptr<domain_state>& domain,
                                        std::size_t frame_size, kind what);

  frame_pool(io_engine& engine, std::shared_ptr<domain_state> domain, std::size_t frame_size);
  frame_pool(const frame_pool&) = delete;
  frame_pool& operator=(const frame_pool&) = delete;
  ~frame_pool() override;

  [[nodiscard]] std::size_t frame_size() const noexcept { return frame_size_; }

  /// Returns an empty slice, and queues `otherwise`, if every buffer is in use.
  memory_slice take(waiter& otherwise);

  [[nodiscard]] bool has_lasting_buffers() const noexcept { return first_->buffer_count() != 0; }

  /// Whether more buffers are being registered.
  [[nodiscard]] bool is_growing() const noexcept { return registering_.is_running(); }

 private:
  void recall() noexcept override;
  std::shared_ptr<free_list> make_list();
  memory_slice take_free(bool report_return);
  void grow();
  void add(const memory_region& memory);
  void watch();
  void on_tick() noexcept;
  void drop_growth() noexcept;
  void wake_waiters();

  io_engine& engine_;
  std::shared_ptr<domain_state> domain_;
  std::size_t frame_size_;
  std::shared_ptr<free_list> first_;
  std::shared_ptr<free_list> grown_;  // May be null.
  tagged_list<waiter> waiters_;
  blocking_call registering_;
  deadline tick_;
  std::size_t taken_since_tick_ = 0;
  bool was_refused_ = false;  // Since the last tick.
};

}  // namespace rdmasio::detail
