#include "core/core.hpp"

namespace rdmasio::detail {

void core_deleter::operator()(core* doomed) const noexcept {
  if (doomed->engine().is_abandoned()) {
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
  before_destruction();
  delete this;
}

void core::record_current() { record(current_failure()); }

void complete_at_once(const bound_executor& io, operation& op, diagnostics outcome) {
  struct known_outcome final : operation_owner {
    void cancel(operation& /*op*/, asio::cancellation_type /*type*/) override {}
    void record(const diagnostics& /*cause*/) override {}
    [[nodiscard]] diagnostics explain(const error_code& /*code*/) const override { return cause; }

    diagnostics cause;
  } owner;
  owner.cause = std::move(outcome);
  const std::shared_ptr<io_engine> engine = io_engine::of(io.executor);
  engine->start(op, owner, [&] { engine->complete(op, owner.cause.code); });
}

}  // namespace rdmasio::detail
