#include <rdmasio/detail/operation.hpp>

#include "core/io_engine.hpp"

namespace rdmasio::detail {

cancel_link::~cancel_link() {
  if (io_engine* const engine = engine_.load(std::memory_order_acquire);
      engine != nullptr && !engine->is_inherited()) {
    const auto held = engine->lock();
    if (engine_.load(std::memory_order_relaxed) != nullptr) {
      target_->link = nullptr;
    }
  }
}

void cancel_link::operator()(asio::cancellation_type type) {
  if (io_engine* const engine = engine_.load(std::memory_order_acquire);
      engine != nullptr && !engine->is_inherited()) {
    const auto held = engine->lock();
    if (engine_.load(std::memory_order_relaxed) != nullptr &&
        type != asio::cancellation_type::none) {
      target_->owner->cancel(*target_, type);
    }
  }
}

}  // namespace rdmasio::detail
