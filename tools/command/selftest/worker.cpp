#include "selftest/worker.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <system_error>

#include "output.hpp"

namespace rdmasio::command::selftest {
namespace {

/// Steps are too many to wake the supervisor for, so each role overwrites its own place in a file.
constexpr off_t step_size = 128;
constexpr off_t start_of_output = 2 * step_size;

off_t place_of(role part) { return part == role::client ? 0 : step_size; }

int checked(int returned, const char* step) {
  if (returned < 0) throw std::system_error(errno, std::generic_category(), step);
  return returned;
}

/// A worker that is stuck in the kernel must not hold open a pipe or socket of its supervisor.
void keep_only_descriptors(int link, int output) {
  checked(dup2(output, STDOUT_FILENO), "redirect standard output");
  checked(dup2(output, STDERR_FILENO), "redirect standard error");
  checked(dup2(link, supervisor_descriptor), "keep the supervisor's socket");
  std::vector<int> inherited;
  for (const auto& each : std::filesystem::directory_iterator("/proc/self/fd")) {
    inherited.push_back(std::stoi(each.path().filename()));
  }
  for (const int each : inherited) {
    if (each > supervisor_descriptor) close(each);
  }
}

/// The supervisor's objects are never used or destroyed here.
[[noreturn]] void run_in_child(const job& work, int link, int output) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::signal(SIGINT, SIG_IGN);  // Ctrl-C reaches the supervisor too, which ends this process.
  std::signal(SIGTERM, SIG_DFL);
  std::signal(SIGCHLD, SIG_DFL);
  try {
    keep_only_descriptors(link, output);
    exit_with(work());
  } catch (const std::exception& failure) {
    exit_with({status::fail, failure.what()});
  }
}

/// Up to the first zero byte.
std::string text_at(int file, off_t start, std::size_t most) {
  std::string text(most, '\0');
  if (pread(file, text.data(), most, start) < 0) return {};
  return text.substr(0, text.find('\0'));
}

/// The end of what was printed, on one line.
std::string tail_of(int file) {
  constexpr off_t most = 600;
  const off_t start = std::max(lseek(file, 0, SEEK_END) - most, start_of_output);
  const std::string text = boost::trim_copy(text_at(file, start, most));
  return printable(boost::replace_all_copy(text, "\n", " | "));
}

}  // namespace

void exit_with(const result& outcome) {
  write_fully(supervisor_descriptor, format_line(name_of(outcome.status), outcome.detail));
  std::quick_exit(0);
}

void report_step(role part, std::string_view step) {
  std::array<char, step_size> text{};
  fmt::format_to_n(text.data(), text.size(), "{}: {}", name_of(part), step);
  std::ignore = pwrite(STDERR_FILENO, text.data(), text.size(), place_of(part));
}

void report_message(std::string_view text) {
  write_fully(supervisor_descriptor, format_line("message", text));
}

worker::worker(const asio::any_io_executor& executor, const job& work)
    : worker(executor, work, socket_pair(executor)) {}

worker::worker(const asio::any_io_executor& executor, const job& work,
               std::pair<line_link::socket_type, line_link::socket_type> sockets)
    : child_signals_(executor, SIGCHLD), output_(executor), link_(std::move(sockets.first)) {
  output_.assign(checked(memfd_create("output", 0), "make a file for a check's output"));
  lseek(output_.native_handle(), start_of_output, SEEK_SET);
  process_ = checked(fork(), "start a process for a check");
  if (process_ == 0) run_in_child(work, sockets.second.native_handle(), output_.native_handle());
}

worker::~worker() {
  if (!wait_status_) kill(process_, SIGKILL);
}

asio::awaitable<result> worker::supervise(std::chrono::milliseconds limit, line_link* peer) {
  co_await either(both(read_reports(peer), wait_for_exit()), pause_for(limit));
  if (!wait_status_) {
    kill(process_, SIGKILL);
    co_await either(wait_for_exit(), pause_for(kill_limit));
    const std::chrono::duration<double> seconds = limit;
    const std::string stuck = fmt::format(", and process {} cannot be killed", process_);
    co_return failure(fmt::format("hung for {} s{}", seconds.count(), wait_status_ ? "" : stuck));
  }
  if (WIFSIGNALED(*wait_status_)) {
    const int number = WTERMSIG(*wait_status_);
    co_return failure(fmt::format("crashed with signal {}, {}", number, strsignal(number)));
  }
  if (WEXITSTATUS(*wait_status_) != 0 || !reported_) {
    co_return failure(fmt::format("exited with status {}", WEXITSTATUS(*wait_status_)));
  }
  co_return reported_->status == status::fail ? failure("") : *reported_;
}

task worker::deliver(std::string text) { return link_.write("message", std::move(text)); }

task worker::read_reports(line_link* peer) {
  for (;;) {
    const std::optional<line> next = co_await link_.read();
    if (!next) break;
    if (const std::optional<status> outcome = status_named(next->keyword)) {
      reported_ = {*outcome, next->text};
    } else if (peer != nullptr) {
      co_await peer->write(next->keyword, next->text);
    }
  }
}

task worker::wait_for_exit() {
  int how = 0;
  while (checked(waitpid(process_, &how, WNOHANG), "wait for a check's process") == 0) {
    co_await child_signals_.async_wait(use_awaitable);
  }
  wait_status_ = how;
}

/// The failure that the job reported, then `cause` with the steps, then what the process printed.
result worker::failure(const std::string& cause) {
  std::string detail = reported_ && reported_->status == status::fail ? reported_->detail : "";
  std::string steps;
  for (const role part : {role::client, role::server}) {
    steps = joined(steps, printable(text_at(output_.native_handle(), place_of(part), step_size)));
  }
  if (!cause.empty()) detail = joined(detail, steps.empty() ? cause : cause + " (" + steps + ")");
  const std::string printed = tail_of(output_.native_handle());
  return {status::fail, joined(detail, printed.empty() ? "" : "it printed: " + printed)};
}

}  // namespace rdmasio::command::selftest
