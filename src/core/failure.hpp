#pragma once

#include <spdlog/fmt/fmt.h>

#include <boost/asio/error.hpp>
#include <rdmasio/diagnostics.hpp>
#include <string>
#include <string_view>
#include <type_traits>

namespace rdmasio::detail {

namespace asio = boost::asio;

[[noreturn]] void fail(error_code code, std::string_view step, std::string_view device = {},
                       std::string detail = {});

/// rdma-core reports errors as an errno, a negated errno, or -1 with `errno` set.
error_code system_error_from(int status) noexcept;

/// Throws if an rdma-core or system call returned a nonzero status.
void check(int status, std::string_view step, std::string_view device = {});

/// Throws `errno` if a call that creates something returned null.
template <class T>
T* check(T* created, std::string_view step, std::string_view device = {}) {
  check(created == nullptr ? -1 : 0, step, device);
  return created;
}

/// Describes the exception being handled.
diagnostics current_failure();

/// Runs `action`, and returns what it threw.
template <class Action>
diagnostics attempt(Action&& action) {
  try {
    std::forward<Action>(action)();
    return {};
  } catch (const std::exception&) {
    return current_failure();
  }
}

/// Turns a throwing call into its `error_code&` twin.
template <class Action>
std::invoke_result_t<Action> with_error_code(error_code& ec, Action&& action) {
  try {
    ec.clear();
    return std::forward<Action>(action)();
  } catch (const boost::system::system_error& failure) {
    ec = failure.code();
    return std::invoke_result_t<Action>();
  }
}

}  // namespace rdmasio::detail
