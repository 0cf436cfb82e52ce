// `async_initiate`, such that a token which turns a failure into an exception throws the whole
// diagnosis. Asio itself throws only the code.
#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/awaitable.hpp>
#include <boost/asio/compose.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>
#include <exception>
#include <rdmasio/detail/adapted_handler.hpp>
#include <rdmasio/detail/current_cause.hpp>
#include <type_traits>
#include <utility>

namespace rdmasio::detail {

/// Tokens that give the same result whether a failure comes as a code or as an exception.
template <class Token>
inline constexpr bool takes_exception = false;
template <class Executor>
inline constexpr bool takes_exception<boost::asio::use_awaitable_t<Executor>> = true;
template <class Allocator>
inline constexpr bool takes_exception<boost::asio::use_future_t<Allocator>> = true;

struct to_exception {
  template <class Handler, class... Results>
  void operator()(Handler&& handler, const error_code& outcome, Results&&... results) const {
    std::forward<Handler>(handler)(outcome ? std::make_exception_ptr(error_for(outcome)) : nullptr,
                                   std::forward<Results>(results)...);
  }
};

template <class Initiation>
struct throwing_initiation {
  template <class Handler, class... Args>
  void operator()(Handler&& handler, Args&&... args) {
    std::move(initiation)(detail::adapt(std::forward<Handler>(handler), to_exception()),
                          std::forward<Args>(args)...);
  }

  Initiation initiation;
};

/// Calls `initiation(handler, args...)` when the token launches the operation. The handler takes
/// `(error_code, Results...)`.
template <class... Results, class Initiation, class Token, class... Args>
auto launch(Initiation initiation, Token&& token, Args&&... args) {
  if constexpr (takes_exception<std::decay_t<Token>>) {
    return boost::asio::async_initiate<Token, void(std::exception_ptr, Results...)>(
        throwing_initiation<Initiation>{std::move(initiation)}, token, std::forward<Args>(args)...);
  } else {
    return boost::asio::async_initiate<Token, void(error_code, Results...)>(
        std::move(initiation), token, std::forward<Args>(args)...);
  }
}

/// Makes a function into an initiation that has an executor, which `timeout` needs.
template <class Start>
struct initiation_on {
  using executor_type = boost::asio::any_io_executor;

  [[nodiscard]] executor_type get_executor() const noexcept { return executor; }

  template <class... Args>
  void operator()(Args&&... args) const {
    start(std::forward<Args>(args)...);
  }

  executor_type executor;
  Start start;
};

template <class... Results, class Token, class Start, class... Args>
auto launch_on(const boost::asio::any_io_executor& executor, Token&& token, Start start,
               Args&&... args) {
  return detail::launch<Results...>(initiation_on<Start>{executor, std::move(start)},
                                    std::forward<Token>(token), std::forward<Args>(args)...);
}

/// The same for the steps of an `async_compose`.
template <class... Results, class Token, class Steps>
auto compose(const boost::asio::any_io_executor& executor, Token&& token, Steps steps) {
  return detail::launch_on<Results...>(
      executor, std::forward<Token>(token),
      [executor]<class Handler>(Handler&& handler, Steps held) {
        boost::asio::async_compose<Handler, void(error_code, Results...)>(std::move(held), handler,
                                                                          executor);
      },
      std::move(steps));
}

/// Launches `deferred`, and completes through `adapter`; see `adapted_handler`.
template <class... Results, class Token, class Adapter, class Deferred>
auto launch_adapted(const boost::asio::any_io_executor& executor, Token&& token, Adapter adapter,
                    Deferred deferred) {
  return detail::launch_on<Results...>(
      executor, std::forward<Token>(token),
      [adapter]<class Handler>(Handler&& handler, Deferred held) {
        std::move(held)(detail::adapt(std::forward<Handler>(handler), adapter));
      },
      std::move(deferred));
}

/// Whether a class of this namespace is among the bases or template arguments of `T`, at any depth.
/// The function is declared below, so that only argument-dependent lookup finds it.
template <class T>
concept involves_rdmasio = requires(T* some) { found_by_argument(some); };

void found_by_argument(const void* some);

/// A base for a class that has no other of this namespace.
struct rdmasio_object {};

}  // namespace rdmasio::detail

// `co_await` on a deferred operation has no public way to choose its exception. So this wraps
// Asio's awaiter for our operations, and for those that Asio or Beast composes of them. The base
// is Asio's own template, which takes a reference to the operation just as well.
template <class... Results, class Operation, class Executor>
  requires(!std::is_reference_v<Operation> && rdmasio::detail::involves_rdmasio<Operation>)
class boost::asio::detail::awaitable_async_op<void(boost::system::error_code, Results...),
                                              Operation, Executor>
    : public awaitable_async_op<void(boost::system::error_code, Results...), Operation&&,
                                Executor> {
  using base =
      awaitable_async_op<void(boost::system::error_code, Results...), Operation&&, Executor>;

 public:
  using base::base;

  auto await_resume() {
    try {
      return base::await_resume();
    } catch (const boost::system::system_error& failure) {
      throw rdmasio::detail::error_for(failure.code());
    }
  }
};
