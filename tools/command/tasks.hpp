// Running coroutines, and giving their failures words.
#pragma once

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/awaitable.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <chrono>
#include <exception>
#include <rdmasio/rdmasio.hpp>
#include <string>

namespace rdmasio::command {

namespace asio = boost::asio;
using task = asio::awaitable<void>;
using clock = std::chrono::steady_clock;
using asio::use_awaitable;

/// The token for an operation whose error the caller looks at.
inline constexpr auto with_code = asio::as_tuple(use_awaitable);

/// How `run` ended. Neither is set after a success.
struct ending {
  std::exception_ptr failure;
  int signal = 0;

  /// For a command that is meant to go on until it is stopped.
  void throw_failure() const;
  void throw_failure_or_signal() const;
};

/// Runs `work` on a new context until it ends, or SIGINT or SIGTERM comes. Then it destroys every
/// coroutine that is left.
ending run(task work);

/// Runs `work` in the background, and makes a note of its failure.
void spawn(const asio::any_io_executor& executor, task work, std::string subject);

/// Run two tasks side by side. A failure of one, or for `either` its end, cancels the other. They
/// return when neither runs, and throw what ended them.
task both(task one, task other);
task either(task one, task other);

task pause_for(clock::duration time);

/// Until it is cancelled.
task wait_for_ever();

/// Cancels `work` at the limit, and throws `timed_out` for `step`.
task within(clock::duration limit, std::string step, task work);

/// What `failure` says.
std::string message_of(const std::exception_ptr& failure);

/// `with_code` gives only a code. Its object may know the step, the device and the remedy.
template <class Object>
void check(const error_code& code, const Object& object, std::string_view step) {
  if (!code) return;
  const diagnostics known = object.diagnostics();
  throw diagnosed_error(known.code == code ? known : diagnostics{code, std::string(step)});
}

inline std::string_view text_of(asio::const_buffer bytes) {
  return {static_cast<const char*>(bytes.data()), bytes.size()};
}

/// Private data without the zeros that InfiniBand and RoCE pad it with.
inline std::string_view unpadded(asio::const_buffer bytes) {
  return text_of(bytes).substr(0, text_of(bytes).find_last_not_of('\0') + 1);
}

/// Rejects a client, and makes a note of it.
void turn_away(connection_request& request, std::string_view reason);

}  // namespace rdmasio::command
