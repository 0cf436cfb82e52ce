#include "service/posting_timer.hpp"

#include <boost/asio/post.hpp>
#include <rdmasio/detail/saturate.hpp>

namespace rdmasio::detail {

posting_timer::posting_timer(const asio::any_io_executor& executor)
    : executor_(executor), engine_(io_engine::of(executor)) {
  // An engine's first deadline opens a descriptor. Set one now, so that a failure is thrown here
  // rather than by `expire_by`.
  const auto held = engine_->lock();
  deadline_.set(*engine_, std::chrono::hours(1), nullptr);
  deadline_.cancel();
}

posting_timer::~posting_timer() {
  if (engine_->is_abandoned()) {
    return;
  }
  const auto held = engine_->lock();
  deadline_.cancel();
}

void posting_timer::expire_by(clock::time_point when, std::function<void()> on_expiry) {
  const auto held = engine_->lock();
  if (when == clock::time_point::max() || engine_->is_shut_down() ||
      (deadline_.is_set() && when_ <= when)) {
    return;
  }
  when_ = when;
  const clock::time_point now = clock::now();
  deadline_.set(*engine_, std::chrono::ceil<std::chrono::milliseconds>(std::max(when, now) - now),
                [this, callback = std::move(on_expiry)] { asio::post(executor_, callback); });
}

posting_timer::clock::time_point in(std::chrono::milliseconds delay) noexcept {
  return posting_timer::clock::now() + saturate(delay);
}

}  // namespace rdmasio::detail
