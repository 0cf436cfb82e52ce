#include "stop_signals.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include <atomic>
#include <boost/asio/use_awaitable.hpp>
#include <cerrno>
#include <string>
#include <system_error>

namespace rdmasio::command {
namespace {

constexpr std::array stopping{SIGINT, SIGTERM};

struct handler_state {
  std::atomic<pid_t> owner = 0;  // A forked child has the handler too, until it sets its own.
  std::atomic<int> event = -1;
  std::atomic<int> first = 0;
  std::atomic<bool> is_overdue = false;
};

handler_state shared;

/// Without `SA_RESTART`, so that the signal interrupts a write.
void catch_signal(int number, void (*handler)(int, siginfo_t*, void*)) {
  struct sigaction action{};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO;
  sigaction(number, &action, nullptr);
}

/// The stop signal itself would miss a write that begins after it.
void on_alarm(int /*number*/, siginfo_t* /*origin*/, void* /*context*/) {
  shared.is_overdue = true;
  alarm(1);
}

void on_stop(int number, siginfo_t* /*origin*/, void* /*context*/) {
  int none = 0;
  if (getpid() != shared.owner || !shared.first.compare_exchange_strong(none, number)) return;
  const int interrupted = errno;
  catch_signal(SIGALRM, on_alarm);
  alarm(1);
  eventfd_write(shared.event, 1);
  errno = interrupted;
}

void on_ignored_stop(int number, siginfo_t* origin, void* context) {
  if (origin->si_code != SI_KERNEL) on_stop(number, origin, context);
}

}  // namespace

stop_signals::stop_signals(const boost::asio::any_io_executor& executor) : event_(executor) {
  const int made = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (made < 0) throw std::system_error(errno, std::generic_category(), "wait for signals");
  event_.assign(made);
  shared.event = made;
  shared.owner = getpid();
  for (std::size_t i = 0; i < stopping.size(); ++i) {
    sigaction(stopping[i], nullptr, &before_[i]);
    catch_signal(stopping[i], before_[i].sa_handler == SIG_IGN ? on_ignored_stop : on_stop);
  }
}

stop_signals::~stop_signals() {
  for (std::size_t i = 0; i < stopping.size(); ++i) sigaction(stopping[i], &before_[i], nullptr);
}

boost::asio::awaitable<void> stop_signals::wait() {
  return event_.async_wait(boost::asio::posix::descriptor_base::wait_read,
                           boost::asio::use_awaitable);
}

int stop_signal() noexcept { return shared.first; }

bool is_stop_overdue() noexcept { return shared.is_overdue; }

std::thread start_thread(const char* purpose, std::function<void()> work) {
  try {
    return std::thread([work = std::move(work)] {
      sigset_t handled;
      sigemptyset(&handled);
      for (const int each : {SIGINT, SIGTERM, SIGALRM}) sigaddset(&handled, each);
      pthread_sigmask(SIG_BLOCK, &handled, nullptr);
      work();
    });
  } catch (const std::system_error& failure) {
    throw std::system_error(failure.code(),
                            std::string("start a thread to ") + purpose +
                                " ('ulimit -u', TasksMax or the memory for a stack may be short)");
  }
}

}  // namespace rdmasio::command
