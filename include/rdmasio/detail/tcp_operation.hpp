// What an `any_stream` puts around an operation of its TCP socket.
#pragma once

#include <atomic>
#include <boost/asio/append.hpp>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <rdmasio/detail/adapted_handler.hpp>
#include <rdmasio/detail/launch.hpp>
#include <rdmasio/detail/timed_handler.hpp>
#include <utility>

namespace rdmasio::detail {

/// Passes a cancellation on to an operation of a TCP socket, unless the socket is gone. Asio's own
/// cancellation handler points into the socket, which closing an `any_stream` destroys.
class tcp_cancellation {
 public:
  explicit tcp_cancellation(std::weak_ptr<void> owner) : owner_(std::move(owner)) {}

  void operator()(boost::asio::cancellation_type type) {
    if (const auto alive = owner_.lock()) {
      signal_.emit(type);
    }
  }

  [[nodiscard]] boost::asio::cancellation_slot slot() noexcept { return signal_.slot(); }

 private:
  std::weak_ptr<void> owner_;
  boost::asio::cancellation_signal signal_;
};

/// `handler`, with its cancellation passing through a `tcp_cancellation`.
template <class Handler, class Owner>
auto guard_cancellation(Handler&& handler, const std::shared_ptr<Owner>& owner) {
  boost::asio::cancellation_slot guarded;
  if (auto slot = boost::asio::get_associated_cancellation_slot(handler); slot.is_connected()) {
    guarded = slot.template emplace<tcp_cancellation>(owner).slot();
  }
  // Boost 1.81 cannot bind a slot directly over another binder, so an empty `append` separates
  // them.
  return boost::asio::bind_cancellation_slot(guarded,
                                             boost::asio::append(std::forward<Handler>(handler)));
}

/// The reads of a TCP socket, or its writes.
struct tcp_direction {
  /// For transfers that were cancelled, whose handlers are yet to run.
  void forget_pending() noexcept {
    ++cancels;
    pending = 0;
  }

  /// A read that `peeks` leaves its bytes for the next.
  void note(const error_code& outcome, std::size_t size, bool peeks = false) noexcept {
    if (size != 0 && !peeks) {
      bytes.fetch_add(size, std::memory_order_relaxed);
    } else if (outcome == boost::asio::error::eof) {
      has_reported_end.store(true, std::memory_order_relaxed);
    } else if (outcome == boost::asio::error::connection_reset) {
      has_reported_reset.store(true, std::memory_order_relaxed);
    }
  }

  std::optional<std::chrono::steady_clock::time_point> expiry;
  std::atomic<std::uint64_t> bytes = 0;
  std::atomic<bool> has_reported_end = false;
  std::atomic<bool> has_reported_reset = false;  ///< The kernel reports a reset only once.
  std::atomic<unsigned> pending = 0;
  std::atomic<unsigned> cancels = 0;
};

/// Calls `start(handler)`, and applies the expiry of `way` unless the transfer `is_empty`.
template <class Handler, class Start>
void start_tcp_transfer(const boost::asio::any_io_executor& executor,
                        std::shared_ptr<tcp_direction> way, bool is_empty, bool peeks,
                        Handler&& handler, Start start) {
  const auto expiry = is_empty ? std::nullopt : way->expiry;
  ++way->pending;
  const unsigned cancels = way->cancels;
  auto counted = detail::adapt(std::forward<Handler>(handler),
                               [way = std::move(way), cancels, peeks]<class Inner>(
                                   Inner&& inner, error_code outcome, std::size_t size) {
                                 way->pending -= way->cancels == cancels ? 1U : 0U;
                                 way->note(outcome, size, peeks);
                                 std::forward<Inner>(inner)(outcome, size);
                               });
  if (!expiry) {
    start(std::move(counted));
  } else if (const auto left = *expiry - std::chrono::steady_clock::now(); left.count() > 0) {
    timed_initiation<initiation_on<Start>>{{executor, start}, left}(std::move(counted));
  } else {
    boost::asio::post(
        executor, boost::asio::append(std::move(counted), error_code(boost::asio::error::timed_out),
                                      std::size_t{0}));
  }
}

}  // namespace rdmasio::detail
