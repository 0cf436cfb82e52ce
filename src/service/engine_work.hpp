#pragma once

#include <memory>

#include "core/io_engine.hpp"

namespace rdmasio::detail {

/// Keeps `run()` alive. Unlike with Asio's work guard, the engine's timers then run on every kind
/// of context. It takes the engine's lock.
class engine_work {
 public:
  explicit engine_work(const asio::any_io_executor& executor) : engine_(io_engine::of(executor)) {
    const auto held = engine_->lock();
    engine_->hold_work();
  }
  engine_work(const engine_work&) = delete;
  engine_work& operator=(const engine_work&) = delete;

  ~engine_work() {
    if (!engine_->is_abandoned()) {
      const auto held = engine_->lock();
      attempt([this] { engine_->release_work(); });
    }
  }

 private:
  std::shared_ptr<io_engine> engine_;
};

}  // namespace rdmasio::detail
