// The Asio service that owns the engine of an execution context.
#include <boost/asio/posix/stream_descriptor.hpp>
#include <rdmasio/detail/initiation.hpp>

#include "core/io_engine.hpp"

namespace rdmasio::detail {
namespace {

class engine_service final : public asio::execution_context::service {
 public:
  static inline asio::execution_context::id id;

  explicit engine_service(asio::execution_context& context) : service(context) {}

  /// An engine that was made from a wrapper of unknown type changes to the context's own executor
  /// as soon as an object shows it.
  std::shared_ptr<io_engine> get(const asio::any_io_executor& of_object) {
    const std::scoped_lock lock(mutex_);
    if (has_native_executor_) {
      return engine_;
    }
    const context_executor executor(of_object);
    if (!engine_) {
      engine_ = std::make_shared<io_engine>(executor);
    } else if (executor.is_native()) {
      const auto held = engine_->lock();
      engine_->use_executor(executor);
    }
    has_native_executor_ = executor.is_native();
    return engine_;
  }

 private:
  void shutdown() override {
    if (engine_) {
      engine_->shut_down();
    }
  }

  std::mutex mutex_;
  std::shared_ptr<io_engine> engine_;
  bool has_native_executor_ = false;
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
