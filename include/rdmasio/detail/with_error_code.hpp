#pragma once

#include <boost/system/system_error.hpp>
#include <rdmasio/error.hpp>
#include <type_traits>
#include <utility>

namespace rdmasio::detail {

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

/// The same for a call without a result whose twin in Asio returns the code too.
template <class Action>
error_code returning_error_code(error_code& ec, Action&& action) {
  with_error_code(ec, std::forward<Action>(action));
  return ec;
}

}  // namespace rdmasio::detail
