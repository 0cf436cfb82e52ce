// Copying between two ends in both directions, for `cat` and `proxy`.
#pragma once

#include "tasks.hpp"

namespace rdmasio::command {

/// Each operation throws an error that names the end.
class relay_end {
 public:
  relay_end() = default;
  relay_end(const relay_end&) = delete;
  relay_end& operator=(const relay_end&) = delete;
  virtual ~relay_end() = default;

  /// Returns 0 at the end of the input.
  virtual asio::awaitable<std::size_t> read_some(asio::mutable_buffer into) = 0;
  virtual task write(asio::const_buffer bytes) = 0;
  virtual task end_output() = 0;

  /// After the input has ended, a read can no longer tell of a failure; this does. It returns when
  /// it has nothing more to tell, or at `stop_watching`.
  virtual task watch() = 0;
  virtual void stop_watching() = 0;

  /// Returns once all that was written has been taken.
  virtual task close() = 0;
};

/// Passes on bytes and half-closes until both directions have ended, then closes both ends. After
/// a failure it passes on no end of input, so that a part never looks like the whole. It holds one
/// buffer for each direction, and reads no more until that is written.
task relay(relay_end& one, relay_end& other);

}  // namespace rdmasio::command
