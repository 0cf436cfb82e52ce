#pragma once

#include <boost/asio/awaitable.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <functional>
#include <memory>
#include <rdmasio/detail/delivery.hpp>

#include "core/io_engine.hpp"

namespace rdmasio::detail {
class server_core;
}  // namespace rdmasio::detail

namespace rdmasio::detail::calls {

class server_link;
struct served_call;

/// A coroutine that runs the handlers of one connection's calls, one after another. Spawning one
/// for each call would allocate, and take more instructions than the rest of the call.
class worker : public tagged_hook<worker>, public std::enable_shared_from_this<worker> {
 public:
  /// Starts one on `executor`, which has a single thread unless it `needs_strand`. Call it without
  /// the lock.
  static void spawn(const std::shared_ptr<server_link>& link, const server_core& server,
                    const asio::any_io_executor& executor, bool needs_strand);

  worker(const asio::any_io_executor& executor, bool needs_strand);

  /// Cancels the handler of the call that it has now. Needs the engine's lock.
  void interrupt(asio::cancellation_type type) { post_signal(calls_taken, type); }

  // These are the link's, under the engine's lock.
  operation_for<bool>* waiting = nullptr;
  served_call* call = nullptr;
  std::uint64_t calls_taken = 0;

 private:
  struct membership;

  asio::awaitable<void> run(membership member, const server_core& server);
  void post_signal(std::uint64_t number, asio::cancellation_type type);

  template <class Strand>
  void use_strand(Strand strand);

  bound_executor io_;
  std::function<bool()> is_on_executor_;
  asio::cancellation_signal signal_;
  std::uint64_t running_ = 0;     // The number of the call whose handler can be cancelled, or 0.
  std::uint64_t terminated_ = 0;  // The last that has had terminal cancellation.
};

}  // namespace rdmasio::detail::calls
