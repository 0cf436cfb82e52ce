#include "core/sigpipe_guard.hpp"

#include <pthread.h>

#include <cerrno>
#include <csignal>
#include <ctime>

namespace rdmasio::detail {
namespace {

sigset_t only_sigpipe() noexcept {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGPIPE);
  return set;
}

}  // namespace

void sigpipe_guard::block() noexcept {
  const sigset_t wanted = only_sigpipe();
  sigset_t found;
  pthread_sigmask(SIG_BLOCK, &wanted, &found);
  was_blocked_ = sigismember(&found, SIGPIPE) == 1;
  was_pending_ = was_blocked_ && sigpending(&found) == 0 && sigismember(&found, SIGPIPE) == 1;
}

void sigpipe_guard::discard_and_restore() const noexcept {
  const int error_of_call = errno;
  const sigset_t wanted = only_sigpipe();
  if (const timespec no_wait{}; !was_pending_) {
    sigtimedwait(&wanted, nullptr, &no_wait);
  }
  if (!was_blocked_) {
    pthread_sigmask(SIG_UNBLOCK, &wanted, nullptr);
  }
  errno = error_of_call;
}

}  // namespace rdmasio::detail
