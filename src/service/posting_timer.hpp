#pragma once

#include <functional>
#include <memory>

#include "core/deadline.hpp"

namespace rdmasio::detail {

/// A `deadline` for code that uses the public API, and so runs outside the engine's lock. It posts
/// `on_expiry`, which must look at the clock to see what is due. Every member takes the engine's
/// lock.
class posting_timer {
 public:
  using clock = deadline::clock;

  explicit posting_timer(const asio::any_io_executor& executor);
  posting_timer(const posting_timer&) = delete;
  posting_timer& operator=(const posting_timer&) = delete;
  ~posting_timer();

  /// Makes the timer expire no later than `when`. If it is already set to expire by then, the call
  /// does nothing. `on_expiry` must not own any object.
  void expire_by(clock::time_point when, std::function<void()> on_expiry);

 private:
  void post_after(std::chrono::milliseconds delay);

  asio::any_io_executor executor_;
  std::shared_ptr<io_engine> engine_;
  deadline deadline_;
  clock::time_point when_;
  std::function<void()> on_expiry_;
};

/// An engine's first deadline opens a descriptor. This does so now, so that no later one fails for
/// want of it. It takes the engine's lock.
void reserve_timer(const asio::any_io_executor& executor);

/// The time `delay` from now; a delay that is out of range is clamped.
posting_timer::clock::time_point in(std::chrono::milliseconds delay) noexcept;

/// A callback that calls `member`, unless `object` has been destroyed by then.
template <class Object, class... Args>
auto if_alive(std::weak_ptr<Object> object, void (Object::*member)(Args...)) {
  return [weak = std::move(object), member](Args... args) {
    if (const auto self = weak.lock()) {
      (self.get()->*member)(std::forward<Args>(args)...);
    }
  };
}

}  // namespace rdmasio::detail
