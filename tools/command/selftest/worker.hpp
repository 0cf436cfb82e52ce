// Runs a job in a child process, so that its crash or hang can be reported. The parent, the
// supervisor, opens no device: a forked child could not use it.
#pragma once

#include <sys/types.h>

#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/signal_set.hpp>
#include <functional>

#include "selftest/line_link.hpp"
#include "selftest/result.hpp"
#include "selftest/site.hpp"

namespace rdmasio::command::selftest {

/// What a worker runs. If it throws, that is a failure.
using job = std::function<result()>;

/// In a worker, the socket to its supervisor.
inline constexpr int supervisor_descriptor = 3;

/// Ends a worker at once, without closing anything.
[[noreturn]] void exit_with(const result& outcome);

/// In a worker. A crash or hang is reported with the last step of each role.
void report_step(role part, std::string_view step);

/// In a worker. The supervisor passes it on to the other side's worker.
void report_message(std::string_view text);

/// The supervisor's handle to a worker. Destroying it kills the process.
class worker {
 public:
  /// How long a killed process has to end.
  static constexpr std::chrono::seconds kill_limit{3};

  worker(const asio::any_io_executor& executor, const job& work);
  worker(const worker&) = delete;
  worker& operator=(const worker&) = delete;
  ~worker();

  /// Waits for the process to end, and kills it at `limit`. Its messages go to `peer`, if any.
  asio::awaitable<result> supervise(std::chrono::milliseconds limit, line_link* peer);

  /// Passes on a message from the peer's worker.
  task deliver(std::string text);

  /// Asks the job to give up.
  void stop() { link_.finish_writing(); }

 private:
  worker(const asio::any_io_executor& executor, const job& work,
         std::pair<line_link::socket_type, line_link::socket_type> sockets);

  task read_reports(line_link* peer);
  task wait_for_exit();
  [[nodiscard]] result failure(const std::string& cause);

  asio::signal_set child_signals_;
  asio::posix::stream_descriptor output_;  // A file in memory: the steps, then what was printed.
  line_link link_;
  pid_t process_ = -1;
  std::optional<int> wait_status_;
  std::optional<result> reported_;
};

}  // namespace rdmasio::command::selftest
