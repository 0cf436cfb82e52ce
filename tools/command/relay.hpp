// Copying between two ends in both directions, for `cat` and `proxy`.
#pragma once

#include <cstdint>
#include <optional>

#include "tasks.hpp"

namespace rdmasio::command {

/// Each operation throws an error that names the end.
class relay_end {
 public:
  relay_end() = default;
  relay_end(const relay_end&) = delete;
  relay_end& operator=(const relay_end&) = delete;
  virtual ~relay_end() = default;

  [[nodiscard]] virtual std::string name() const = 0;

  /// Returns 0 at the end of the input, and only if that is whole. What had arrived before a
  /// failure comes first.
  virtual asio::awaitable<std::size_t> read_some(asio::mutable_buffer into) = 0;
  virtual task write(asio::const_buffer bytes) = 0;
  virtual task end_output() = 0;

  /// Returns when it takes no more, and its input is ending too: it has failed, or both directions
  /// are shut down. It tells that while no read or write does, and leaves the cause to them.
  virtual task watch() = 0;

  /// Returns when it has closed in order, if that shows. Otherwise it waits for ever.
  virtual task watch_for_close() = 0;

  /// Changes whenever it takes some of what was written.
  [[nodiscard]] virtual std::uint64_t progress() = 0;

  /// Returns once all that was written has been taken.
  virtual task close() = 0;

  /// The other end has failed. Returns once what was written has arrived, or never will. It adds no
  /// end of the output.
  virtual task deliver_rest() = 0;
};

/// Passes on bytes and half-closes. It holds one buffer for each direction, and reads no more until
/// that is written.
///
/// When one end fails, the other still gets all that had arrived from it, and the end of the input
/// only if that was whole. Its own bytes are dropped meanwhile. Then the failure is thrown.
///
/// Without a `close_timeout`, an end that has closed in order waits until the other has ended its
/// input too. With one it does not, and the relay fails if nothing is taken for that long once
/// either end is over.
task relay(relay_end& one, relay_end& other, std::optional<clock::duration> close_timeout);

}  // namespace rdmasio::command
