#include "core/library_thread.hpp"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <csignal>
#include <system_error>
#include <thread>
#include <utility>

#include "core/scope_exit.hpp"
#include "core/shortage.hpp"

namespace rdmasio::detail {

void start_library_thread(const char* name, std::function<void()> body) try {
  // A new thread inherits the signal mask.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const scope_exit restore([&before] { pthread_sigmask(SIG_SETMASK, &before, nullptr); });
  std::thread([name, body = std::move(body)] {
    // It would otherwise share the one processor of a pinned context, which may be spinning.
    if (cpu_set_t allowed; sched_getaffinity(getpid(), sizeof allowed, &allowed) == 0) {
      sched_setaffinity(0, sizeof allowed, &allowed);
    }
    pthread_setname_np(pthread_self(), name);
    body();
  }).detach();
} catch (const std::system_error&) {
  throw diagnosed_error(explain_thread_failure("start a thread"));
}

}  // namespace rdmasio::detail
