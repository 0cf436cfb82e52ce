#pragma once

#include <boost/asio/io_context.hpp>

namespace rdmasio::test {

/// For tests that count how work is batched. A batch also ends with the dispatcher's time slice, or
/// when the background thread steps in, and both happen sooner on a slow machine. While this
/// exists, slices end by count alone. The background thread leaves `io` alone from here on.
class uninterrupted {
 public:
  explicit uninterrupted(boost::asio::io_context& io);
  uninterrupted(const uninterrupted&) = delete;
  uninterrupted& operator=(const uninterrupted&) = delete;
  ~uninterrupted();
};

}  // namespace rdmasio::test
