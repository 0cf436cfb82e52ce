#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/deferred.hpp>
#include <boost/asio/execution_context.hpp>
#include <concepts>
#include <rdmasio/detail/handler_operation.hpp>
#include <type_traits>
#include <utility>

namespace rdmasio {

/// A completion token for a handler of `(error_code, Results...)`.
template <class Token, class... Results>
concept token_for = boost::asio::completion_token_for<Token, void(error_code, Results...)>;

/// The token that every operation defaults to: the call returns something to `co_await`.
using default_token = boost::asio::deferred_t;

/// What I/O objects are built from: an executor, a strand or an execution context.
class executor_argument {
 public:
  template <std::convertible_to<boost::asio::any_io_executor> Executor>
  executor_argument(Executor executor) : executor_(std::move(executor)) {}

  template <std::derived_from<boost::asio::execution_context> Context>
  executor_argument(Context& context) : executor_(context.get_executor()) {}

  [[nodiscard]] const boost::asio::any_io_executor& get() const noexcept { return executor_; }

 private:
  boost::asio::any_io_executor executor_;
};

namespace detail {

bound_executor bind_to_loop(const boost::asio::any_io_executor& executor);

template <class Start, class... Results>
struct initiation {
  using executor_type = boost::asio::any_io_executor;

  [[nodiscard]] executor_type get_executor() const noexcept { return io->executor; }

  template <class Handler, class... Args>
  void operator()(Handler&& handler, Args&&... args) const {
    start(handler_operation<std::decay_t<Handler>, Results...>::create(
              std::forward<Handler>(handler), *io),
          std::forward<Args>(args)...);
  }

  const bound_executor* io;
  Start start;
};

/// Calls `start(operation, args...)` when the token launches the operation.
template <class... Results, class Token, class Start, class... Args>
auto initiate(const bound_executor& io, Token&& token, Start start, Args&&... args) {
  return boost::asio::async_initiate<Token, void(error_code, Results...)>(
      initiation<Start, Results...>{&io, start}, token, std::forward<Args>(args)...);
}

}  // namespace detail
}  // namespace rdmasio
