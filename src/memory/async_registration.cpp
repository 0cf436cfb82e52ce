#include <rdmasio/protection_domain.hpp>

#include "core/blocking_call.hpp"

namespace rdmasio::detail {
namespace {

/// Owns an operation only until `complete_after` takes it over.
struct starter final : operation_owner {
  void cancel(operation& /*op*/, asio::cancellation_type /*type*/) override {}
  void record(const diagnostics& /*cause*/) override {}
};

template <class Make>
void make_on_helper(const bound_executor& io, operation_for<memory_region>& op, const Make& make) {
  const std::shared_ptr<io_engine> engine = io_engine::of(io.executor);
  starter owner;
  engine->start(op, owner, [&] {
    complete_after(op, *engine, "register memory", [&op, make] { op.results = {make()}; });
  });
}

}  // namespace

void registering::start(operation_for<memory_region>& op, const protection_domain& domain,
                        std::size_t size, memory_options options) const {
  make_on_helper(io, op, [=] { return domain.allocate(size, options); });
}

void registering::start(operation_for<memory_region>& op, const protection_domain& domain,
                        user_memory memory, memory_options options) const {
  make_on_helper(io, op, [=] { return domain.register_memory(memory, options); });
}

}  // namespace rdmasio::detail
