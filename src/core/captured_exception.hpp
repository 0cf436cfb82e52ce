#pragma once

#include <boost/asio/io_context.hpp>

#include "core/asio_internals.hpp"

namespace rdmasio::detail {

/// When a function that Asio dispatched inline throws, as the handler of a strand or of `co_spawn`
/// may, Asio keeps the exception until its own handler returns, and replaces two of them with
/// `multiple_exceptions`. An iteration is one such handler, so it makes one of these, and calls
/// `rethrow` after each handler of its own.
///
/// Asio has no public function for this. Like `stop_flag`, it is limited to the known releases.
class captured_exception {
 public:
#if RDMASIO_KNOWS_ASIO_INTERNALS
  void rethrow() const {
    if (thread_ != nullptr) {
      thread_->rethrow_pending_exception();
    }
  }

 private:
  boost::asio::detail::thread_info_base* thread_ =
      boost::asio::detail::thread_context::top_of_thread_call_stack();
#else
  void rethrow() const {}
#endif
};

}  // namespace rdmasio::detail
