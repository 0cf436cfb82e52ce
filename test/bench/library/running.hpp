#pragma once

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <exception>

namespace rdmasio::bench {

/// A completion handler for `co_spawn` that lets a failure out of `run()`.
inline void rethrow(const std::exception_ptr& failure) {
  if (failure) {
    std::rethrow_exception(failure);
  }
}

/// Throws what `work` throws.
inline void run_to_end(boost::asio::io_context& io, boost::asio::awaitable<void> work) {
  boost::asio::co_spawn(io, std::move(work), rethrow);
  io.run();
}

}  // namespace rdmasio::bench
