#include "service/alarm.hpp"

#include <boost/asio/post.hpp>
#include <rdmasio/detail/saturate.hpp>

namespace rdmasio::detail {

alarm::alarm(const asio::any_io_executor& executor)
    : executor_(executor), loop_(loop::of(executor)) {
  // The first deadline of a loop takes a descriptor. This is the place where that may fail.
  const auto held = loop_->lock();
  deadline_.set(*loop_, std::chrono::hours(1), nullptr);
  deadline_.cancel();
}

alarm::~alarm() {
  const auto held = loop_->lock();
  deadline_.cancel();
}

void alarm::ring_by(clock::time_point when, std::function<void()> on_ring) {
  const auto held = loop_->lock();
  if (when == clock::time_point::max() || loop_->is_shut_down() ||
      (deadline_.is_set() && when_ <= when)) {
    return;
  }
  when_ = when;
  const clock::time_point now = clock::now();
  deadline_.set(*loop_, std::chrono::ceil<std::chrono::milliseconds>(std::max(when, now) - now),
                [this, ring = std::move(on_ring)] { asio::post(executor_, ring); });
}

alarm::clock::time_point in(std::chrono::milliseconds delay) noexcept {
  return alarm::clock::now() + saturate(delay);
}

}  // namespace rdmasio::detail
