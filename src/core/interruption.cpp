#include "core/interruption.hpp"

#include <pthread.h>

namespace rdmasio::detail {
namespace {

/// Near the top of the range, which applications count up from the bottom of.
int interrupting_signal() noexcept { return SIGRTMAX - 3; }

void ignore_signal(int /*signal*/) {}

bool claim_signal() noexcept {
  struct sigaction action{};
  sigaction(interrupting_signal(), nullptr, &action);
  if (action.sa_handler == SIG_DFL) {
    action = {};
    action.sa_handler = ignore_signal;
    sigaction(interrupting_signal(), &action, nullptr);
  }
  return action.sa_handler == ignore_signal;
}

}  // namespace

interruptible_scope::interruptible_scope() noexcept {
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, interrupting_signal());
  pthread_sigmask(SIG_UNBLOCK, &wanted, &before_);
}

interruptible_scope::~interruptible_scope() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

interruption::interruption(pid_t thread) noexcept {
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = interrupting_signal();
  event._sigev_un._tid = thread;
  ticking_ = claim_signal() && timer_create(CLOCK_MONOTONIC, &event, &timer_) == 0;
  if (ticking_) {
    // It repeats, because a signal that comes just before the system call interrupts nothing.
    // It begins late, so that a connect that is answered finishes: Soft-iWARP's listener can stop
    // listening when a client hangs up before it has been accepted.
    const itimerspec schedule{.it_interval = {0, 10'000'000}, .it_value = {0, 250'000'000}};
    timer_settime(timer_, 0, &schedule, nullptr);
  }
}

interruption::~interruption() {
  if (ticking_) {
    timer_delete(timer_);
  }
}

}  // namespace rdmasio::detail
