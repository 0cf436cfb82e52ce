#include "core/blocking_call.hpp"

#include <unistd.h>

#include <optional>
#include <tuple>
#include <utility>

#include "core/credentials.hpp"
#include "core/helper_pool.hpp"
#include "core/interruption.hpp"

namespace rdmasio::detail {

/// Guarded by the engine's lock. It is in the engine's list for as long as it has a caller.
struct blocking_call::job final : deferred_task,
                                  tagged_hook<job>,
                                  std::enable_shared_from_this<job> {
  void submit() {
    run_on_helper(concurrency_key, [self = shared_from_this()] { self->run(); });
  }
  void run();
  void finish(const diagnostics& outcome);
  void part_from_caller() noexcept;

  /// The second try, after `wrong_credentials`.
  void run_deferred() override {
    if (const diagnostics failure = attempt([this] { submit(); }); failure.code) {
      finish(failure);
    }
  }

  std::shared_ptr<io_engine> engine;
  blocking_call* caller = nullptr;
  std::string concurrency_key;
  std::function<void()> work;
  continuation then;
  if_abandoned policy = if_abandoned::let_finish;
  bool is_second_try = false;
  std::optional<pid_t> interruptible_thread;
  std::optional<interruption> interrupting;
};

void blocking_call::start(io_engine& engine, std::string concurrency_key,
                          std::function<void()> work, continuation then, if_abandoned policy) {
  auto& jobs = engine.service<tagged_list<job>>();
  auto state = std::make_shared<job>();
  state->engine = engine.shared_from_this();
  state->concurrency_key = std::move(concurrency_key);
  state->work = std::move(work);
  state->then = std::move(then);
  state->policy = policy;
  state->submit();
  state->caller = this;
  jobs.push_back(*state);
  job_ = std::move(state);
}

void blocking_call::abandon() noexcept {
  if (const std::shared_ptr<job> state = job_) {
    state->part_from_caller();
    state->then = nullptr;
    if (const std::optional<pid_t> thread = state->interruptible_thread) {
      state->interrupting.emplace(*thread);
    }
  }
}

void blocking_call::fail_all(io_engine& engine, const diagnostics& cause) {
  tagged_list<job> inherited;
  inherited.swap(engine.service<tagged_list<job>>());
  for (job& each : inherited) {
    each.interruptible_thread.reset();
  }
  while (!inherited.empty()) {
    inherited.front().finish(cause);
  }
}

void blocking_call::job::part_from_caller() noexcept {
  work = nullptr;
  deferred_task::unlink();
  tagged_hook<job>::unlink();
  std::exchange(caller, nullptr)->job_ = nullptr;
}

void blocking_call::job::finish(const diagnostics& outcome) {
  const std::shared_ptr<job> kept = shared_from_this();
  part_from_caller();
  std::exchange(then, nullptr)(outcome);
}

void blocking_call::job::run() {
  io_engine::guard held = engine->lock();
  std::function<void()> taken = std::exchange(work, nullptr);
  if (!taken) {
    return;
  }
  std::optional<interruptible_scope> interruptible;
  if (policy == if_abandoned::interrupt) {
    interruptible.emplace();
    interruptible_thread = gettid();
  }
  held.unlock();
  bool was_refused = false;
  const diagnostics outcome = attempt([&] {
    try {
      taken();
    } catch (const wrong_credentials&) {
      was_refused = true;
      throw;
    }
  });
  interruptible.reset();

  held.lock();
  interruptible_thread.reset();
  interrupting.reset();
  if (caller == nullptr) {
    held.unlock();  // `taken` now holds the last references, and releasing them may block too.
  } else if (was_refused && !std::exchange(is_second_try, true)) {
    stop_reusing_helpers();
    work = std::exchange(taken, nullptr);
    engine->defer(*this);
  } else {
    taken = nullptr;
    engine->run_in_background([&] { finish(outcome); });
  }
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
