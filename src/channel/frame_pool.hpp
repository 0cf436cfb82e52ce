#pragma once

#include <memory>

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

 private:
  void grow();
  void wake_waiters();

  io_engine& engine_;
  std::shared_ptr<domain_state> domain_;
  std::size_t frame_size_;
  std::shared_ptr<free_list> free_list_;
  tagged_list<waiter> waiters_;
};

}  // namespace rdmasio::detail
