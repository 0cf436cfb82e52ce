#include "service/posting_timer.hpp"

#include <boost/asio/post.hpp>
#include <rdmasio/detail/saturate.hpp>

namespace rdmasio::detail {

posting_timer::posting_timer(const asio::any_io_executor& executor)
    : executor_(executor), engine_(io_engine::of(executor)) {
  reserve_timer(executor);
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
  on_expiry_ = std::move(on_expiry);
  const clock::time_point now = clock::now();
  post_after(std::chrono::ceil<std::chrono::milliseconds>(std::max(when, now) - now));
}

/// Setting the deadline allocates nothing, so it can try again while memory is short.
void posting_timer::post_after(std::chrono::milliseconds delay) {
  deadline_.set(*engine_, delay, [this] {
    if (attempt([this] { asio::post(executor_, on_expiry_); }).code) {
      post_after(std::chrono::milliseconds(10));
    }
  });
}

void reserve_timer(const asio::any_io_executor& executor) {
  const std::shared_ptr<io_engine> engine = io_engine::of(executor);
  const auto held = engine->lock();
  deadline().set(*engine, std::chrono::hours(1), nullptr);
}

posting_timer::clock::time_point in(std::chrono::milliseconds delay) noexcept {
  return posting_timer::clock::now() + saturate(delay);
}

}  // namespace rdmasio::detail
