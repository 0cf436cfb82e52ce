#pragma once

#include <boost/asio/io_context.hpp>

#include "core/asio_internals.hpp"

namespace rdmasio::detail {

/// When a function that Asio dispatched inline throws, as the handler of a strand or of `co_spawn`
/// may, Asio keeps the exception until its own handler returns, and replaces two of them with
/// `multiple_exceptions`. An iteration is one such handler, so it calls this after each of its own.
///
/// Asio has no public function for this. Like `stop_flag`, it is limited to the known releases.
inline void rethrow_captured_exception() {
#if RDMASIO_KNOWS_ASIO_INTERNALS
  if (auto* const thread = boost::asio::detail::thread_context::top_of_thread_call_stack()) {
    thread->rethrow_pending_exception();
  }
#endif
}

}  // namespace rdmasio::detail
