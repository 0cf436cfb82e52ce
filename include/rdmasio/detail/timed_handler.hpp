#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/associator.hpp>
#include <boost/asio/bind_allocator.hpp>
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/steady_timer.hpp>
#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <rdmasio/detail/handler_operation.hpp>
#include <utility>

namespace rdmasio::detail {

/// The race between one operation and its timer, which may end on different threads.
class timeout_race : public std::enable_shared_from_this<timeout_race> {
 public:
  explicit timeout_race(const boost::asio::any_io_executor& executor) : timer_(executor) {}

  boost::asio::cancellation_slot slot() noexcept { return signal_.slot(); }

  /// Passes the caller's own cancellation on to the operation.
  template <class Slot>
  void relay(Slot outer) {
    if (outer.is_connected()) {
      outer.assign([weak = weak_from_this()](boost::asio::cancellation_type type) {
        if (const auto self = weak.lock()) {
          self->cancel(type);
        }
      });
    }
  }

  template <class Executor>
  void start_timer(std::chrono::steady_clock::duration limit, const Executor& executor) {
    const std::scoped_lock lock(mutex_);
    if (finished_) {
      return;
    }
    timer_.expires_after(limit);
    auto on_expiry = [self = shared_from_this()](error_code /*cancelled*/) { self->expire(); };
    timer_.async_wait(boost::asio::bind_executor(
        executor, boost::asio::bind_allocator(recycler<void>(), std::move(on_expiry))));
  }

  /// Stops the timer and returns what the caller should see.
  error_code finish(error_code outcome);

 private:
  void cancel(boost::asio::cancellation_type type);
  void expire();

  std::mutex mutex_;
  boost::asio::steady_timer timer_;
  boost::asio::cancellation_signal signal_;
  bool finished_ = false;
  bool expired_ = false;
};

template <class Handler>
struct timed_handler {
  using cancellation_slot_type = boost::asio::cancellation_slot;

  [[nodiscard]] cancellation_slot_type get_cancellation_slot() const noexcept {
    return race->slot();
  }

  template <class... Results>
  void operator()(error_code outcome, Results&&... results) {
    std::move(handler)(race->finish(outcome), std::forward<Results>(results)...);
  }

  Handler handler;
  std::shared_ptr<timeout_race> race;
  std::chrono::steady_clock::duration limit;
};

/// The limit of the `timeout` that made `handler`, if one did.
template <class Handler>
std::optional<std::chrono::steady_clock::duration> time_limit_of(const Handler& /*handler*/) {
  return std::nullopt;
}
template <class Handler>
std::optional<std::chrono::steady_clock::duration> time_limit_of(
    const timed_handler<Handler>& timed) {
  return timed.limit;
}

template <class Initiation>
struct timed_initiation {
  template <class Handler, class... Args>
  void operator()(Handler&& handler, Args&&... args) {
    const boost::asio::any_io_executor io = timer_executor(handler);
    const auto completion = boost::asio::get_associated_executor(handler, io);
    const auto race = std::allocate_shared<timeout_race>(recycler<timeout_race>(), io);
    race->relay(boost::asio::get_associated_cancellation_slot(handler));

    // The handler may run, and destroy this initiation, before the next call returns.
    const auto duration = limit;
    std::move(initiation)(
        timed_handler<std::decay_t<Handler>>{std::forward<Handler>(handler), race, duration},
        std::forward<Args>(args)...);
    race->start_timer(duration, completion);
  }

  template <class Handler>
  boost::asio::any_io_executor timer_executor([[maybe_unused]] const Handler& handler) const {
    if constexpr (requires(const Initiation& inner) { inner.get_executor(); }) {
      return initiation.get_executor();
    } else {
      static_assert(names_executor<Handler>,
                    "rdmasio::timeout needs an executor for its timer: use bind_executor");
      return boost::asio::get_associated_executor(handler);
    }
  }

  Initiation initiation;
  std::chrono::steady_clock::duration limit;
};

}  // namespace rdmasio::detail

template <template <class, class> class Associator, class Handler, class Fallback>
struct boost::asio::associator<Associator, rdmasio::detail::timed_handler<Handler>, Fallback>
    : Associator<Handler, Fallback> {
  using type = typename Associator<Handler, Fallback>::type;

  static type get(const rdmasio::detail::timed_handler<Handler>& timed) noexcept {
    return Associator<Handler, Fallback>::get(timed.handler);
  }
  static type get(const rdmasio::detail::timed_handler<Handler>& timed,
                  const Fallback& fallback) noexcept {
    return Associator<Handler, Fallback>::get(timed.handler, fallback);
  }
};
