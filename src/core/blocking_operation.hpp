#pragma once

#include <chrono>
#include <memory>
#include <rdmasio/detail/operation.hpp>
#include <utility>

#include "core/io_engine.hpp"

namespace rdmasio::detail {

/// An operation whose completion releases a blocked thread. It is no work for the context.
template <class... Results>
class blocking_operation : public operation_for<Results...> {
 public:
  explicit blocking_operation(blocked_thread& thread)
      : operation_for<Results...>(release), thread_(thread) {
    this->is_blocking = true;
  }
  blocking_operation(const blocking_operation&) = delete;
  blocking_operation& operator=(const blocking_operation&) = delete;
  ~blocking_operation() { BOOST_ASSERT(this->owner == nullptr); }

  /// Stores the outcome in `ec`. If that is null, throws a failure.
  void report(error_code* ec) const {
    detail::report(this->outcome, ec,
                   [this] { return this->cause ? *this->cause : diagnostics{this->outcome}; });
  }

 private:
  static void release(operation& self, operation::disposition /*how*/) {
    static_cast<blocking_operation&>(self).thread_.release();
  }

  blocked_thread& thread_;
};

/// A blocking call that consists of one operation.
template <class... Results>
class blocking_wait : private blocked_thread, public blocking_operation<Results...> {
 public:
  using duration = blocking_driver::clock::duration;

  blocking_wait() : blocking_operation<Results...>(static_cast<blocked_thread&>(*this)) {}

  /// Takes the lock and runs `body`, as `io_engine::start` does. Returns once the operation has
  /// completed, by when another thread may have destroyed `holder`.
  template <class Body>
  void run(io_engine& engine, operation_owner& holder, Body&& body) {
    run(engine, holder, std::forward<Body>(body), duration::max(), [] {});
  }

  /// The same, and calls `on_tick` under the lock after each `interval` of waiting. With an
  /// interval of zero, the engine is driven once, and `on_tick` must complete the operation.
  template <class Body, class Tick>
  void run(io_engine& engine, operation_owner& holder, Body&& body, duration interval,
           Tick on_tick) {
    if (engine.is_abandoned()) [[unlikely]] {
      this->outcome = error::wrong_state;
      this->cause = std::make_unique<diagnostics>(explain_inheritance("make a blocking call"));
      return;
    }
    std::shared_ptr<io_engine> kept;
    const auto held = engine.lock();
    engine.start_blocking(*this, holder, [&] {
      if (interval != duration::zero()) {
        engine.blocking().prepare();
      }
      std::forward<Body>(body)();
    });
    while (!is_released()) {
      kept = engine.shared_from_this();
      engine.wait_for_release(*this, interval);
      if (!is_released()) {
        attempt(on_tick);
      }
    }
    engine.stay_if_exiting();
  }
};

}  // namespace rdmasio::detail
