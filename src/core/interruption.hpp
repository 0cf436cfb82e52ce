#pragma once

#include <sys/types.h>

#include <csignal>
#include <ctime>

namespace rdmasio::detail {

/// While it lives, the calling helper thread can be the target of an `interruption`.
class interruptible_scope {
 public:
  interruptible_scope() noexcept;
  interruptible_scope(const interruptible_scope&) = delete;
  interruptible_scope& operator=(const interruptible_scope&) = delete;
  ~interruptible_scope();

 private:
  sigset_t before_{};
};

/// While it lives, blocking system calls of one thread fail with `EINTR`. Nothing else ends
/// Soft-iWARP's TCP connect, which otherwise holds a thread for two minutes on a silent peer.
/// It does nothing if the application has its own use for the signal.
class interruption {
 public:
  explicit interruption(pid_t thread) noexcept;
  interruption(const interruption&) = delete;
  interruption& operator=(const interruption&) = delete;
  ~interruption();

 private:
  timer_t timer_{};
  bool ticking_ = false;
};

}  // namespace rdmasio::detail
