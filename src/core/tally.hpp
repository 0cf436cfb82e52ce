#pragma once

#include <cstdint>

namespace rdmasio::detail {

/// The benchmark builds the library a second time without counting, to measure what that costs.
#ifdef RDMASIO_WITHOUT_COUNTING
inline constexpr bool is_counting = false;
#else
inline constexpr bool is_counting = true;
#endif

/// Adds to a total on the data path that only users read.
inline void tally(std::uint64_t& total, std::uint64_t more = 1) noexcept {
  if constexpr (is_counting) {
    total += more;
  }
}

}  // namespace rdmasio::detail
