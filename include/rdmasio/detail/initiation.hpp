#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <rdmasio/detail/asio_configuration.hpp>
#include <rdmasio/detail/handler_operation.hpp>
#include <rdmasio/detail/launch.hpp>
#include <rdmasio/executor_argument.hpp>
#include <rdmasio/token.hpp>
#include <type_traits>
#include <utility>

namespace rdmasio::detail {

bound_executor bind_to_engine(const boost::asio::any_io_executor& executor);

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
  return detail::launch<Results...>(initiation<Start, Results...>{&io, start},
                                    std::forward<Token>(token), std::forward<Args>(args)...);
}

}  // namespace rdmasio::detail
