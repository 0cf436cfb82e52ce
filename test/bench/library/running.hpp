#pragma once

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <rdmasio/diagnostics.hpp>

namespace rdmasio::bench {

/// A completion handler for `co_spawn` that lets a failure out of `run()`.
inline void rethrow(const std::exception_ptr& failure) {
  if (failure) {
    std::rethrow_exception(failure);
  }
}

/// Runs `work`, and adds what `object` knows to its failure.
template <class Object>
void run_explained(boost::asio::io_context& io, const Object& object,
                   boost::asio::awaitable<void> work) {
  boost::asio::co_spawn(io, std::move(work), rethrow);
  try {
    io.run();
  } catch (const boost::system::system_error& failure) {
    if (object.diagnostics().code != failure.code()) {
      throw;
    }
    throw diagnosed_error(object.diagnostics());
  }
}

}  // namespace rdmasio::bench
