#pragma once

#include <spdlog/fmt/fmt.h>

#include <boost/asio/error.hpp>
#include <rdmasio/detail/with_error_code.hpp>
#include <rdmasio/diagnostics.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace rdmasio::detail {

namespace asio = boost::asio;

[[noreturn]] void fail(error_code code, std::string_view step, std::string_view device = {},
                       std::string detail = {});

/// rdma-core reports errors as an errno, a negated errno, or -1 with `errno` set.
error_code system_error_from(int status) noexcept;

/// Throws the error of an rdma-core or system call, with the limit that explains it, if any.
[[noreturn]] void fail_call(error_code code, std::string_view step, std::string_view device = {});

/// Throws if an rdma-core or system call returned a nonzero status.
void check(int status, std::string_view step, std::string_view device = {});

/// Throws `errno` if a call that creates something returned null.
template <class T>
T* check(T* created, std::string_view step, std::string_view device = {}) {
  check(created == nullptr ? -1 : 0, step, device);
  return created;
}

/// Stores `outcome` in `ec`. If that is null, throws a failure, as `explain()` describes it.
template <class Explain>
void report(const error_code& outcome, error_code* ec, Explain explain) {
  if (ec != nullptr) {
    *ec = outcome;
  } else if (outcome) {
    throw diagnosed_error(explain());
  }
}

/// The same for an outcome that is described already.
void report(const diagnostics& outcome, error_code* ec);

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

}  // namespace rdmasio::detail
