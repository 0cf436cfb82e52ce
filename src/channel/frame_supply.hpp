#pragma once

#include <memory>

#include "verbs/domain_state.hpp"
#include "verbs/shelf.hpp"

namespace rdmasio::detail {

/// The registered buffers in which the channels of one loop and domain build frames of one size. A
/// channel holds one only until the device has sent it, so an idle channel holds none.
class frame_supply {
 public:
  /// Defers its chore when a buffer comes back.
  struct waiter : role_hook<waiter> {
    chore* task = nullptr;
  };

  /// Throws if not even the first buffers can be registered.
  static std::shared_ptr<frame_supply> of(loop& where, const std::shared_ptr<domain_state>& domain,
                                          std::size_t frame_size);

  frame_supply(loop& where, std::shared_ptr<domain_state> domain, std::size_t frame_size);
  frame_supply(const frame_supply&) = delete;
  frame_supply& operator=(const frame_supply&) = delete;
  ~frame_supply() { shelf_->close(); }

  /// Empty if every buffer is out and the locked-memory limit allows no more.
  memory_slice take(waiter& otherwise);

 private:
  void grow();
  void wake_waiters();

  loop& loop_;
  std::shared_ptr<domain_state> domain_;
  std::size_t frame_size_;
  std::shared_ptr<shelf> shelf_;
  role_list<waiter> waiters_;
};

}  // namespace rdmasio::detail
