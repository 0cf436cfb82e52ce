#include "core/blocking_call.hpp"

#include <unistd.h>

#include <optional>
#include <tuple>
#include <utility>

#include "core/helper_pool.hpp"
#include "core/interruption.hpp"

namespace rdmasio::detail {

/// Guarded by the engine's lock.
struct blocking_call::job {
  std::shared_ptr<io_engine> engine;
  blocking_call* caller = nullptr;
  std::function<void()> work;
  continuation then;
  if_abandoned policy = if_abandoned::let_finish;
  std::optional<pid_t> interruptible_thread;
  std::optional<interruption> interrupting;
};

void blocking_call::start(io_engine& engine, std::string concurrency_key,
                          std::function<void()> work, continuation then, if_abandoned policy) {
  auto state = std::make_shared<job>();
  state->engine = engine.shared_from_this();
  state->work = std::move(work);
  state->then = std::move(then);
  state->policy = policy;
  run_on_helper(std::move(concurrency_key), [state] { run(*state); });
  state->caller = this;
  job_ = std::move(state);
}

void blocking_call::abandon() noexcept {
  if (const auto state = std::exchange(job_, nullptr)) {
    state->caller = nullptr;
    state->work = nullptr;
    state->then = nullptr;
    if (const std::optional<pid_t> thread = state->interruptible_thread) {
      state->interrupting.emplace(*thread);
    }
  }
}

void blocking_call::run(job& state) {
  io_engine::guard held = state.engine->lock();
  std::function<void()> work = std::exchange(state.work, nullptr);
  if (!work) {
    return;
  }
  std::optional<interruptible_scope> interruptible;
  if (state.policy == if_abandoned::interrupt) {
    interruptible.emplace();
    state.interruptible_thread = gettid();
  }
  held.unlock();
  const diagnostics outcome = attempt(work);
  interruptible.reset();

  held.lock();
  state.interruptible_thread.reset();
  state.interrupting.reset();
  if (state.caller == nullptr) {
    held.unlock();  // `work` now holds the last references, and releasing them may block too.
    return;
  }
  work = nullptr;
  state.caller->job_ = nullptr;
  state.engine->run_in_background([&] { std::exchange(state.then, nullptr)(outcome); });
}

namespace {

/// Owns itself until its operation completes.
class orphan_call final : public operation_owner, public registered_object {
 public:
  orphan_call(operation& op, io_engine& engine) : op_(op), engine_(engine) {}

  void start(std::string concurrency_key, std::function<void()> work) {
    auto guarded = [gate = gate_, work = std::move(work)] {
      if (const std::scoped_lock lock(gate->mutex); gate->is_open) {
        work();
      }
    };
    call_.start(engine_, std::move(concurrency_key), std::move(guarded),
                [this](const diagnostics& outcome) {
                  attempt([&] { record(outcome); });
                  finish(outcome.code);
                });
    op_.owner = this;
    engine_.register_object(*this);
  }

  /// The handler, which is destroyed next, may own what the work uses.
  void shut_down() override {
    {
      const std::scoped_lock wait_for_the_work(gate_->mutex);
      gate_->is_open = false;
    }
    finish(asio::error::operation_aborted);
  }

  void cancel(operation& /*op*/, asio::cancellation_type /*type*/) override {}
  void record(const diagnostics& cause) override { failure_ = cause; }
  [[nodiscard]] diagnostics explain(const error_code& /*code*/) const override { return failure_; }

 private:
  struct work_gate {
    std::mutex mutex;
    bool is_open = true;
  };

  void finish(const error_code& outcome) {
    const std::unique_ptr<orphan_call> self(this);
    engine_.complete(op_, outcome);
  }

  operation& op_;
  io_engine& engine_;
  std::shared_ptr<work_gate> gate_ = std::make_shared<work_gate>();
  blocking_call call_;
  diagnostics failure_;
};

}  // namespace

void complete_after(operation& op, io_engine& engine, std::string concurrency_key,
                    std::function<void()> work) {
  auto call = std::make_unique<orphan_call>(op, engine);
  call->start(std::move(concurrency_key), std::move(work));
  std::ignore = call.release();
}

}  // namespace rdmasio::detail
