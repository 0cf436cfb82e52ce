// The Asio service that owns the engine of an execution context.
#include <boost/asio/posix/stream_descriptor.hpp>
#include <rdmasio/detail/initiation.hpp>
#include <utility>

#include "core/io_engine.hpp"
#include "core/process_wide.hpp"

namespace rdmasio::detail {
namespace {

/// A coroutine whose handler is destroyed unwinds in a handler that it posts, so each level of
/// `co_spawn` takes a round or two of the context's queue. Asio does not tell when that is empty.
constexpr int unwinding_rounds = 64;

/// Finishes an engine's shutdown after the context has destroyed its other handlers, which may own
/// sockets. Asio's scheduler shuts down last, and destroys its queue in order without running it.
/// So this goes round that queue, and acts in its destructor.
class shutdown_finisher {
 public:
  shutdown_finisher(io_engine& engine, int rounds) noexcept : engine_(&engine), rounds_(rounds) {}
  shutdown_finisher(shutdown_finisher&& other) noexcept
      : engine_(std::exchange(other.engine_, nullptr)), rounds_(other.rounds_) {}
  shutdown_finisher& operator=(shutdown_finisher&&) = delete;

  ~shutdown_finisher() {
    if (engine_ == nullptr) {
      return;
    }
    if (rounds_ == 0) {
      engine_->finish_shutdown();
      return;
    }
    // If the post fails, the next finisher is destroyed at once, and carries on.
    attempt([this] {
      const asio::any_io_executor executor = engine_->executor();
      asio::post(executor, shutdown_finisher(*engine_, rounds_ - 1));
    });
  }

  void operator()() const noexcept {}

 private:
  io_engine* engine_;
  int rounds_;
};

class engine_service final : public asio::execution_context::service {
 public:
  static inline asio::execution_context::id id;

  explicit engine_service(asio::execution_context& context) : service(context) {}

  /// An engine that was made from a wrapper of unknown type changes to the context's own executor
  /// as soon as an object shows it.
  std::shared_ptr<io_engine> get(const asio::any_io_executor& of_object) {
    const std::scoped_lock lock(mutex_);
    const bool replaces_engine = leave_if_abandoned();
    if (has_native_executor_) {
      return engine_;
    }
    const context_executor executor(of_object);
    if (!engine_) {
      engine_ = std::make_shared<io_engine>(executor);
      engine_->forks().set_may_share_reactor(replaces_engine);
    } else if (executor.is_native()) {
      const auto held = engine_->lock();
      engine_->use_executor(executor);
    }
    has_native_executor_ = executor.is_native();
    return engine_;
  }

 private:
  /// Returns whether a fork has left the engine unusable. It is then never destroyed.
  bool leave_if_abandoned() {
    if (!engine_ || !engine_->is_abandoned()) {
      return false;
    }
    engine_->handlers().abandon();
    leave_undestroyed(std::exchange(engine_, nullptr));
    has_native_executor_ = false;
    return true;
  }

  /// The reactor is an older service, so it has made its new epoll set by now.
  void notify_fork(asio::execution_context::fork_event event) override {
    if (event == asio::execution_context::fork_child && !leave_if_abandoned() && engine_) {
      engine_->forks().set_may_share_reactor(false);
      const auto takes_over = engine_->lock();
    }
  }

  void shutdown() override {
    if (leave_if_abandoned() || !engine_ || std::exchange(is_shut_down_, true)) {
      return;
    }
    engine_->begin_shutdown();
    const shutdown_finisher finisher(*engine_, has_native_executor_ ? unwinding_rounds : 0);
  }

  std::mutex mutex_;
  std::shared_ptr<io_engine> engine_;
  bool has_native_executor_ = false;
  bool is_shut_down_ = false;  // Newer releases of Asio call `shutdown` twice.
};

}  // namespace

std::shared_ptr<io_engine> io_engine::of(const asio::any_io_executor& executor) {
  if (!executor) {
    fail(error::invalid_option, "use an executor", {}, "the executor is empty");
  }
  asio::execution_context& context = asio::query(executor, asio::execution::context);
  if (!asio::has_service<engine_service>(context)) {
    // Services shut down in reverse order of creation, and ours still needs Asio's reactor then.
    const asio::posix::stream_descriptor creates_the_reactor(executor);
  }
  return asio::use_service<engine_service>(context).get(executor);
}

bound_executor bind_to_engine(const asio::any_io_executor& executor) {
  io_engine::of(executor);
  const asio::execution_context* const context = &asio::query(executor, asio::execution::context);
  const bool is_native = executor.target_type() == typeid(asio::io_context::executor_type) ||
                         executor.target_type() == typeid(asio::thread_pool::executor_type);
  return {executor, context, is_native ? delivery::direct : delivery_through(executor, context)};
}

}  // namespace rdmasio::detail
