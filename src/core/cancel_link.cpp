#include <rdmasio/detail/operation.hpp>

#include "core/loop.hpp"

namespace rdmasio::detail {

cancel_link::~cancel_link() {
  if (loop* const where = loop_.load(std::memory_order_acquire)) {
    const auto held = where->lock();
    if (loop_.load(std::memory_order_relaxed) != nullptr) {
      target_->link = nullptr;
    }
  }
}

void cancel_link::operator()(asio::cancellation_type type) {
  if (loop* const where = loop_.load(std::memory_order_acquire)) {
    const auto held = where->lock();
    if (loop_.load(std::memory_order_relaxed) != nullptr && type != asio::cancellation_type::none) {
      target_->owner->cancel(*target_, type);
    }
  }
}

}  // namespace rdmasio::detail
