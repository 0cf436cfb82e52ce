#pragma once

#include <memory>
#include <utility>

#include "verbs/domain_state.hpp"
#include "verbs/free_list.hpp"

namespace rdmasio::detail {

/// Registered send buffers of one frame size, shared by the channels of one engine and protection
/// domain. A channel holds a buffer only until the device has sent it, so an idle channel holds
/// none.
class frame_pool {
 public:
  /// Its `task` is deferred when a buffer returns to the pool.
  struct waiter : tagged_hook<waiter> {
    deferred_task* task = nullptr;
  };

  /// Throws if not even the first buffers can be registered.
  static std::shared_ptr<frame_pool> of(io_engine& engine,
                                        const std::shared_ptr<domain_state>& domain,
                                        std::size_t frame_size);

  frame_pool(io_engine& engine, std::shared_ptr<domain_state> domain, std::size_t frame_size);
  frame_pool(const frame_pool&) = delete;
  frame_pool& operator=(const frame_pool&) = delete;
  ~frame_pool() { free_list_->close(); }

  /// Returns an empty slice, and queues `otherwise`, if every buffer is in use and the
  /// locked-memory limit allows no more.
  memory_slice take(waiter& otherwise);

  /// A channel has filled a frame, and so may soon have many in flight. The pool grows for that
  /// now, rather than at some later moment when the device falls behind.
  void prepare_for_streaming() noexcept {
    if (!std::exchange(is_prepared_, true)) [[unlikely]] {
      grow_first_time();
    }
  }

 private:
  void grow_first_time() noexcept;
  void grow();
  void wake_waiters();

  io_engine& engine_;
  std::shared_ptr<domain_state> domain_;
  std::size_t frame_size_;
  std::shared_ptr<free_list> free_list_;
  tagged_list<waiter> waiters_;
  bool is_prepared_ = false;
};

}  // namespace rdmasio::detail
