#pragma once

#include <boost/asio/posix/stream_descriptor.hpp>
#include <functional>
#include <memory>

#include "core/io_engine.hpp"

namespace rdmasio::detail {

/// Calls `on_readable`, under the engine's lock, whenever a descriptor may have something to read.
/// It makes the descriptor non-blocking, does not own it, and does not keep `run()` alive.
class descriptor_watch final : private background_wait {
 public:
  descriptor_watch(io_engine& engine, int descriptor, std::function<void()> on_readable);
  descriptor_watch(const descriptor_watch&) = delete;
  descriptor_watch& operator=(const descriptor_watch&) = delete;
  ~descriptor_watch() override;

  /// For a descriptor that may have become readable without waking its waiters.
  void look_again() { cancel_wait(); }

 private:
  struct waker;

  void start_wait() override;
  void cancel_wait() override;

  io_engine& engine_;
  asio::posix::stream_descriptor descriptor_;
  std::function<void()> on_readable_;
  std::shared_ptr<descriptor_watch*> self_;  // Null once destroyed; a handler may outlive us.
};

}  // namespace rdmasio::detail
