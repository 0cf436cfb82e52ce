#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "core/io_engine.hpp"

namespace rdmasio::detail {

/// What follows a step, under the engine's lock. The step succeeded if `outcome.code` is clear.
using continuation = std::function<void(const diagnostics& outcome)>;

/// One call that may block, made on a helper thread for an object of an engine.
class blocking_call {
 public:
  enum class if_abandoned : std::uint8_t { let_finish, interrupt };

  blocking_call() = default;
  blocking_call(const blocking_call&) = delete;
  blocking_call& operator=(const blocking_call&) = delete;
  ~blocking_call() { abandon(); }

  /// `work` runs without the lock, must own all that it uses, and reports failure by throwing.
  void start(io_engine& engine, std::string concurrency_key, std::function<void()> work,
             continuation then, if_abandoned policy = if_abandoned::let_finish);

  /// `then` will not be called. Work that has not begun is dropped at once.
  void abandon() noexcept;

  [[nodiscard]] bool is_running() const noexcept { return job_ != nullptr; }

  /// For a forked child, which has none of the helper threads.
  static void fail_all(io_engine& engine, const diagnostics& cause);

 private:
  struct job;

  std::shared_ptr<job> job_;
};

/// Takes `op` over from its I/O object, and completes it when `work` has returned on a helper
/// thread. Nothing ends it sooner, and the context's shutdown waits for work that has begun.
void complete_after(operation& op, io_engine& engine, std::string concurrency_key,
                    std::function<void()> work);

}  // namespace rdmasio::detail
