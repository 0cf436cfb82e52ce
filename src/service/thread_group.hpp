#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <exception>
#include <functional>
#include <memory>
#include <rdmasio/server.hpp>
#include <vector>

#include "core/process_wide.hpp"

namespace rdmasio::detail {

/// Threads with one `io_context` each. They run from `start` until `join` or destruction.
class thread_group {
 public:
  using exception_sink = std::function<void(const std::exception_ptr&)>;

  explicit thread_group(const server_threads& wanted);
  thread_group(const thread_group&) = delete;
  thread_group& operator=(const thread_group&) = delete;
  ~thread_group();

  /// A handler's exception goes to `on_exception`, and its thread carries on.
  void start(const exception_sink& on_exception);

  /// Runs the handlers that are queued by now, and ends the threads. The contexts are not
  /// destroyed.
  void join();

  [[nodiscard]] std::vector<boost::asio::any_io_executor> executors() const;

  /// Whether this process was forked from the one that has the threads.
  [[nodiscard]] bool is_inherited() const noexcept { return forks_.is_in_child(); }

 private:
  struct member;

  void add_member(const context_options& options);

  std::vector<std::unique_ptr<member>> members_;
  std::vector<std::size_t> pinned_to_;
  fork_detector forks_;
};

}  // namespace rdmasio::detail
