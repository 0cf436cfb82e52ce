#pragma once

#include <boost/assert.hpp>
#include <functional>
#include <utility>

#include "core/io_engine.hpp"

namespace rdmasio::detail::calls {

/// An operation that the library itself starts on a channel, under the engine's lock. It is no work
/// for the context, and can be started again once it is over.
template <class Result>
class inner_operation final : public operation_for<Result> {
 public:
  inner_operation() noexcept : operation_for<Result>(notify) { this->is_blocking = true; }
  inner_operation(const inner_operation&) = delete;
  inner_operation& operator=(const inner_operation&) = delete;
  ~inner_operation() { BOOST_ASSERT(!is_pending()); }

  /// See `io_engine::start`.
  template <class Body>
  void start(io_engine& engine, operation_owner& holder, Body&& body) {
    BOOST_ASSERT(!is_pending());
    if (this->outcome) [[unlikely]] {
      this->outcome.clear();
      this->cause.reset();
    }
    is_starting_ = true;
    engine.start_blocking(*this, holder, std::forward<Body>(body));
    is_starting_ = false;
  }

  [[nodiscard]] bool is_pending() const noexcept { return this->owner != nullptr; }

  [[noreturn]] void throw_failure() const {
    throw diagnosed_error(this->cause ? *this->cause : diagnostics{this->outcome});
  }

  /// Called if it completes after `start` has returned. The channel is then in the middle of its
  /// work, so this may only defer a task.
  std::function<void()> on_completion;

 private:
  static void notify(operation& erased, operation::disposition /*how*/) {
    if (auto& self = static_cast<inner_operation&>(erased); !self.is_starting_) {
      self.on_completion();
    }
  }

  bool is_starting_ = false;
};

}  // namespace rdmasio::detail::calls
