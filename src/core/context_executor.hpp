#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/defer.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <utility>

#include "core/failure.hpp"
#include "core/handler_memory.hpp"
#include "core/stop_flag.hpp"

namespace rdmasio::detail {

/// The executor on which the library runs its own handlers for one execution context.
class context_executor {
 public:
  context_executor() = default;

  /// Removes the strands and properties from an I/O object's executor, as far as it can see through
  /// them.
  explicit context_executor(const asio::any_io_executor& of_object);

  [[nodiscard]] const asio::any_io_executor& get() const noexcept { return executor_; }

  /// The `io_context`, if the context is known to be one.
  [[nodiscard]] asio::io_context* io_context() const noexcept { return io_context_; }

  /// Only an `io_context` can be asked.
  [[nodiscard]] stop_flag may_be_stopped() const noexcept { return stop_flag_; }

  /// Whether this is the context's own executor, and not a wrapper of unknown type.
  [[nodiscard]] bool is_native() const noexcept {
    return io_context_ != nullptr || thread_pool_ != nullptr;
  }

  /// On a native executor these use `memory`, and so cannot fail.
  template <class Handler>
  void post(handler_memory& memory, Handler handler) const {
    visit([&](const auto& executor) { asio::post(executor, memory.bind(std::move(handler))); });
  }
  template <class Handler>
  void defer(handler_memory& memory, Handler handler) const {
    visit([&](const auto& executor) { asio::defer(executor, memory.bind(std::move(handler))); });
  }

 private:
  template <class Visitor>
  void visit(Visitor visitor) const {
    if (io_context_ != nullptr) {
      visitor(io_context_->get_executor());
    } else if (thread_pool_ != nullptr) {
      visitor(thread_pool_->get_executor());
    } else {
      visitor(executor_);
    }
  }

  asio::any_io_executor executor_;
  asio::io_context* io_context_ = nullptr;
  asio::thread_pool* thread_pool_ = nullptr;
  stop_flag stop_flag_;
};

}  // namespace rdmasio::detail
