#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/strand.hpp>
#include <rdmasio/detail/initiation.hpp>
#include <typeinfo>

#include "core/io_engine.hpp"

namespace rdmasio::detail {
namespace {

template <class Executor>
const Executor* target_of(const asio::any_io_executor& executor) {
  // Before Boost 1.82, target() does not check the type.
  return executor.target_type() == typeid(Executor) ? executor.target<Executor>() : nullptr;
}

asio::any_io_executor plain(const asio::any_io_executor& executor) {
  return asio::prefer(executor, asio::execution::outstanding_work_t::untracked,
                      asio::execution::blocking_t::possibly, asio::execution::relationship_t::fork);
}

asio::io_context* io_context_behind(const asio::any_io_executor& wrapped) {
  using native = asio::io_context::executor_type;
  const asio::any_io_executor executor = plain(wrapped);
  if (const auto* direct = target_of<native>(executor)) {
    return &direct->context();
  }
  if (const auto* strand = target_of<asio::strand<native>>(executor)) {
    return &strand->get_inner_executor().context();
  }
  if (const auto* strand = target_of<asio::strand<asio::any_io_executor>>(executor)) {
    return io_context_behind(strand->get_inner_executor());
  }
  return nullptr;
}

class engine_service final : public asio::execution_context::service {
 public:
  static inline asio::execution_context::id id;

  explicit engine_service(asio::execution_context& context) : service(context) {}

  std::shared_ptr<io_engine> get(const asio::any_io_executor& executor) {
    const std::scoped_lock lock(mutex_);
    if (!engine_) {
      asio::io_context* const context = io_context_behind(executor);
      engine_ = std::make_shared<io_engine>(
          context != nullptr ? context->get_executor() : plain(executor), context);
    }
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
};

}  // namespace

std::shared_ptr<io_engine> io_engine::of(const asio::any_io_executor& executor) {
  if (!executor) {
    fail(error::invalid_option, "use an executor", {}, "the executor is empty");
  }
  asio::execution_context& context = asio::query(executor, asio::execution::context);
  if (!asio::has_service<engine_service>(context)) {
    // Services shut down newest first, and ours needs the descriptors' to be there still.
    const asio::posix::stream_descriptor starts_its_service(executor);
  }
  return asio::use_service<engine_service>(context).get(executor);
}

bound_executor bind_to_engine(const asio::any_io_executor& executor) {
  const std::shared_ptr<io_engine> engine = io_engine::of(executor);
  return {executor, executor == engine->executor(), engine->context()};
}

}  // namespace rdmasio::detail
