#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/execution_context.hpp>
#include <concepts>
#include <utility>

namespace rdmasio {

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

}  // namespace rdmasio
