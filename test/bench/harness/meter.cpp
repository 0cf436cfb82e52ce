#include "harness/meter.hpp"

#include "harness/allocations.hpp"

#include <iostream>

namespace rdmasio::bench {

meter::meter()
    : allocations_before_(allocation_count()), start_(std::chrono::steady_clock::now()) {}

measurement meter::stop() const {
  return {.elapsed = std::chrono::steady_clock::now() - start_,
          .allocations = allocation_count() - allocations_before_};
}

void report(const command_line& command, const measurement& result) {
  require_allocation_counting();
  std::cout << "result role=" << (command.side == role::server ? "server" : "client")
            << " workload=" << command.work.name << " operations=" << command.work.operations()
            << " nanoseconds=" << result.elapsed.count() << " allocations=" << result.allocations
            << '\n'
            << std::flush;
}

}  // namespace rdmasio::bench
