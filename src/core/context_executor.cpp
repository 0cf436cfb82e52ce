#include "core/context_executor.hpp"

#include <boost/asio/strand.hpp>
#include <rdmasio/detail/delivery.hpp>
#include <rdmasio/detail/operation.hpp>
#include <typeinfo>

namespace rdmasio::detail {
namespace {

using plain_strand = asio::strand<asio::io_context::executor_type>;

const plain_strand& as_plain_strand(const asio::any_io_executor& executor) noexcept {
  return *static_cast<const plain_strand*>(executor.target<void>());
}

template <class Executor>
const Executor* target_of(const asio::any_io_executor& executor) {
  // Before Boost 1.82, target() does not check the type.
  return executor.target_type() == typeid(Executor) ? executor.target<Executor>() : nullptr;
}

/// Gives every property its default, so that all variants of an executor have the same type.
asio::any_io_executor without_properties(const asio::any_io_executor& executor) {
  return asio::prefer(executor, asio::execution::outstanding_work_t::untracked,
                      asio::execution::blocking_t::possibly, asio::execution::relationship_t::fork);
}

/// The executor inside a strand without properties, or an empty one if `executor` is no strand.
asio::any_io_executor inside_strand(const asio::any_io_executor& executor) {
  if (const auto* strand = target_of<asio::strand<asio::io_context::executor_type>>(executor)) {
    return strand->get_inner_executor();
  }
  if (const auto* strand = target_of<asio::strand<asio::thread_pool::executor_type>>(executor)) {
    return strand->get_inner_executor();
  }
  if (const auto* strand = target_of<asio::strand<asio::any_io_executor>>(executor)) {
    return strand->get_inner_executor();
  }
  return {};
}

}  // namespace

context_executor::context_executor(const asio::any_io_executor& of_object)
    : executor_(without_properties(of_object)) {
  while (const asio::any_io_executor inner = inside_strand(executor_)) {
    executor_ = without_properties(inner);
  }
  if (const auto* native = target_of<asio::io_context::executor_type>(executor_)) {
    io_context_ = &native->context();
    stop_flag_ = stop_flag(*io_context_);
  } else if (const auto* of_pool = target_of<asio::thread_pool::executor_type>(executor_)) {
    thread_pool_ = &of_pool->context();
  }
}

delivery delivery_through(const asio::any_io_executor& executor,
                          const asio::execution_context* context) {
  // This runs for each operation, and a thread nearly always meets the same type again.
  struct known_type {
    const std::type_info* type = nullptr;
    bool is_strand = false;
    bool is_system_executor = false;
  };
  thread_local constinit known_type last;
  if (last.type != &executor.target_type()) {
    const asio::any_io_executor plain = without_properties(executor);
    last = {&executor.target_type(), static_cast<bool>(inside_strand(plain)),
            target_of<asio::system_executor>(plain) != nullptr};
  }
  const bool is_parallel =
      last.is_strand ||
      (!last.is_system_executor && &asio::query(executor, asio::execution::context) != context);
  return is_parallel ? delivery::parallel : delivery::serial;
}

bool is_own_strand(const asio::any_io_executor& executor,
                   const asio::execution_context* context) noexcept {
  return &executor.target_type() == &typeid(plain_strand) &&
         &as_plain_strand(executor).get_inner_executor().context() == context;
}

void dispatch_to_own_strand(const asio::any_io_executor& strand, operation& op) {
  const auto discard = [](operation* unfinished) {
    unfinished->finish(operation::disposition::discard);
  };
  const plain_strand kept = as_plain_strand(strand);  // The handler may hold the only other copy.
  kept.execute([held = std::unique_ptr<operation, decltype(discard)>(&op)]() mutable {
    held.release()->finish(operation::disposition::invoke_on_strand);
  });
}

}  // namespace rdmasio::detail
