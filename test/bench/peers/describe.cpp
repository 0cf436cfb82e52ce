// Tells a contestant that is a script what the harness would play.
//
//   bench_describe server|client ADDRESS PORT WORKLOAD [WAITING [SCALE]]
//
// It prints the size of a message, and the counts of the warm-up and of the measured phase.
#include <iostream>

#include "harness/command_line.hpp"

namespace rdmasio::bench {
namespace {

void describe(std::span<char* const> arguments) {
  const workload work = parse_command_line(arguments).work;
  require_call_workload(work);
  std::cout << work.size << ' ' << work.warm_up.count << ' ' << work.measured.count << '\n';
}

}  // namespace
}  // namespace rdmasio::bench

int main(int argc, char** argv) {
  return rdmasio::bench::guarded_main(argc, argv, rdmasio::bench::describe);
}
