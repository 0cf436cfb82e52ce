#pragma once

#include <future>

#include "support/test.hpp"

namespace rdmasio::test {

/// Runs a context on several threads until it has no work.
inline void run_on_threads(asio::io_context& io, std::size_t count) {
  std::vector<std::future<void>> threads;
  while (threads.size() < count) {
    threads.push_back(std::async(std::launch::async, [&io] { io.run(); }));
  }
  for (std::future<void>& each : threads) {
    each.get();
  }
}

}  // namespace rdmasio::test
