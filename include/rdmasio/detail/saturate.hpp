#pragma once

#include <chrono>

namespace rdmasio::detail {

/// Converts a time limit so that neither the conversion nor adding it to the time can overflow:
/// callers write `max()` for "never".
template <class Rep, class Period>
constexpr std::chrono::steady_clock::duration saturate(std::chrono::duration<Rep, Period> limit) {
  using result = std::chrono::steady_clock::duration;
  constexpr std::chrono::years longest{100};
  const std::chrono::duration<double> roughly = limit;
  if (roughly <= result::zero()) {
    return result::zero();
  }
  return roughly < longest ? std::chrono::ceil<result>(limit) : longest;
}

}  // namespace rdmasio::detail
