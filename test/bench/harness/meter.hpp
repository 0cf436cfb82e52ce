#pragma once

#include "harness/command_line.hpp"

#include <chrono>
#include <cstdint>

namespace rdmasio::bench {

struct measurement {
  std::chrono::nanoseconds elapsed{};  // instructions, in a guest that counts them
  std::uint64_t allocations = 0;
};

// Measures from its construction.
class meter {
 public:
  meter();

  [[nodiscard]] measurement stop() const;

 private:
  std::uint64_t allocations_before_;
  std::chrono::steady_clock::time_point start_;
};

// Prints the line that the driver reads:
//   result role=client workload=send operations=8192 nanoseconds=51234567 allocations=0
void report(const command_line& command, const measurement& result);

}  // namespace rdmasio::bench
