#include <rdmasio/detail/operation.hpp>

#include "core/io_engine.hpp"
#include "core/timeout_expiry.hpp"

namespace rdmasio::detail {
namespace {

/// The operation's handler cannot run before the caller has released the lock.
void cancel_and_explain(operation& op, asio::cancellation_type type) {
  operation_owner& owner = *op.owner;
  diagnostics waiting;
  attempt([&] { waiting = owner.explain_wait(op); });
  owner.cancel(op, type);
  if (waiting.step.empty() || op.owner != nullptr || op.outcome != asio::error::operation_aborted) {
    return;
  }
  attempt([&] {
    const bool is_timeout = is_timeout_expiring();
    waiting.code = is_timeout ? asio::error::timed_out : asio::error::operation_aborted;
    waiting.detail =
        fmt::format("{} while it waited for {}",
                    is_timeout ? "its timeout passed" : "it was cancelled", waiting.detail);
    owner.record(waiting);
    op.cause = std::make_unique<diagnostics>(std::move(waiting));
  });
}

}  // namespace

cancel_link::~cancel_link() {
  if (io_engine* const engine = engine_.load(std::memory_order_acquire);
      engine != nullptr && !engine->is_abandoned()) {
    const auto held = engine->lock();
    if (engine_.load(std::memory_order_relaxed) != nullptr) {
      target_->link = nullptr;
    }
  }
}

void cancel_link::operator()(asio::cancellation_type type) {
  if (io_engine* const engine = engine_.load(std::memory_order_acquire);
      engine != nullptr && !engine->is_abandoned()) {
    const auto held = engine->lock();
    if (engine_.load(std::memory_order_relaxed) != nullptr &&
        type != asio::cancellation_type::none) {
      cancel_and_explain(*target_, type);
    }
  }
}

}  // namespace rdmasio::detail
