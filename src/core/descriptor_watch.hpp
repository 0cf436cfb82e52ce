#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <functional>
#include <memory>
#include <utility>

#include "core/failure.hpp"
#include "core/tagged_list.hpp"

namespace rdmasio::detail {

class dispatcher;
class io_engine;

/// Calls `on_readable`, under the engine's lock, whenever a descriptor may have something to read.
/// It makes the descriptor non-blocking, does not own it, and does not keep `run()` alive.
class descriptor_watch final : public tagged_hook<descriptor_watch>,
                               public tagged_hook<dispatcher> {
 public:
  /// With `on_fork`, the descriptor is of no use to a forked child. The watch is detached there,
  /// and then calls it.
  descriptor_watch(io_engine& engine, int descriptor, std::function<void()> on_readable,
                   std::function<void()> on_fork = nullptr);
  descriptor_watch(const descriptor_watch&) = delete;
  descriptor_watch& operator=(const descriptor_watch&) = delete;
  ~descriptor_watch();

  /// For a descriptor that may have become readable without waking its waiters.
  void check_again();

  /// Stops watching, and lets go of the descriptor's file. The number stays open, for a file that
  /// does nothing, so its owner may go on using it and then close it.
  void detach() noexcept;

  // ---- For the engine and its dispatcher ----

  /// Ends the current Asio wait as if the descriptor were readable.
  void cancel_wait() {
    if (descriptor_.is_open()) {
      descriptor_.cancel();
    }
  }

  [[nodiscard]] int descriptor() const noexcept { return number_; }
  void notify() const { on_readable_(); }
  [[nodiscard]] bool ends_at_fork() const noexcept { return on_fork_ != nullptr; }
  void notify_fork() { std::exchange(on_fork_, nullptr)(); }

  /// `discounted_from` is the context whose count of work will not include the wait, if any.
  void start_wait(asio::io_context* discounted_from);

  /// Moves the descriptor to the engine's current executor.
  void change_executor();

 private:
  struct wait_handler;

  io_engine& engine_;
  int number_;
  asio::posix::stream_descriptor descriptor_;
  std::function<void()> on_readable_;
  std::function<void()> on_fork_;
  std::shared_ptr<descriptor_watch*> self_;  // Null once destroyed, for a handler that runs later.
};

}  // namespace rdmasio::detail
