#include "core/core.hpp"

namespace rdmasio::detail {

void core_deleter::operator()(core* doomed) const noexcept {
  if (doomed->engine().is_inherited()) {
    return;
  }
  const std::shared_ptr<io_engine> engine = doomed->engine().shared_from_this();
  const auto held = engine->lock();
  if (!doomed->outlive_handle()) {
    doomed->destroy();
  }
}

void core::destroy() {
  close();
  add_traffic_to(engine_->totals().traffic);
  delete this;
}

void core::record_current() { record(current_failure()); }

void complete_at_once(const bound_executor& io, operation& op, const error_code& outcome) {
  static struct stateless_owner final : operation_owner {
    void cancel(operation& /*op*/, asio::cancellation_type /*type*/) override {}
    void record(const diagnostics& /*cause*/) override {}
  } owner;
  const std::shared_ptr<io_engine> engine = io_engine::of(io.executor);
  engine->start(op, owner, [&] { engine->complete(op, outcome); });
}

}  // namespace rdmasio::detail
