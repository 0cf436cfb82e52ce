#include "core/engine_group.hpp"

#include <utility>
#include <vector>

namespace rdmasio::detail {
namespace {

struct engine_group {
  std::vector<std::shared_ptr<io_engine>> members;
};

void add_totals(context_counters& sum, const context_counters& more) {
  sum.traffic += more.traffic;
  sum.connections += more.connections;
  sum.failed_handshakes += more.failed_handshakes;
  sum.requests_over_limit += more.requests_over_limit;
  sum.device_events += more.device_events;
  sum.wakeups += more.wakeups;
  sum.spins += more.spins;
}

}  // namespace

void add_to_group(io_engine& first, std::shared_ptr<io_engine> member) {
  const auto held = first.lock();
  first.service<engine_group>().members.push_back(std::move(member));
}

context_counters totals_of_group(io_engine& first) {
  auto held = first.lock();
  context_counters sum = first.current_totals();
  const engine_group group = first.service<engine_group>();
  held.unlock();
  for (const std::shared_ptr<io_engine>& each : group.members) {
    const auto member_held = each->lock();
    add_totals(sum, each->current_totals());
  }
  return sum;
}

}  // namespace rdmasio::detail
