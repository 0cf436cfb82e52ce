#pragma once

#include <cstdint>
#include <mutex>
#include <rdmasio/diagnostics.hpp>
#include <string>

#include "core/light_mutex.hpp"
#include "core/tagged_list.hpp"

namespace rdmasio::detail {

class io_engine;

/// Why a forked child cannot use an object that it has inherited.
diagnostics explain_inheritance(std::string step);

/// No fork begins while this is held. Take it before any engine's lock.
[[nodiscard]] std::unique_lock<std::mutex> hold_forks();

/// Takes one engine through a `fork`.
///
/// The engine's lock is held across the fork, so the child gets its state whole. A child that never
/// uses the engine does nothing more. Otherwise it **takes the engine over** when it first locks
/// it: whatever depends on the parent's kernel objects or threads fails, without a call that the
/// parent could notice, and the engine then serves new objects.
///
/// An engine that other threads were using cannot be taken over, because their state is on stacks
/// that the child reuses. The child **abandons** it: it runs no handler, and destroys nothing.
class fork_handling final : public tagged_hook<fork_handling>, private light_mutex::heir {
 public:
  explicit fork_handling(io_engine& engine);
  fork_handling(const fork_handling&) = delete;
  fork_handling& operator=(const fork_handling&) = delete;
  ~fork_handling() override;

  /// Needs no lock.
  [[nodiscard]] bool is_abandoned() const noexcept { return is_abandoned_; }

  /// Whether Asio's epoll set may still be the parent's, which any change would affect too.
  [[nodiscard]] bool may_share_reactor() const noexcept { return may_share_reactor_; }
  void set_may_share_reactor(bool may) noexcept { may_share_reactor_ = may; }

 private:
  friend std::unique_lock<std::mutex> hold_forks();

  enum class hold : std::uint8_t { none, shared_with_other_threads, exclusive };

  static void before_fork() noexcept;
  static void after_fork_in_parent() noexcept;
  static void after_fork_in_child() noexcept;
  void take_over() noexcept override;

  io_engine& engine_;
  hold hold_ = hold::none;  // What the thread that forks has of the engine.
  bool is_abandoned_ = false;
  bool may_share_reactor_ = false;
};

}  // namespace rdmasio::detail
