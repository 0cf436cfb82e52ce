#include "core/process_totals.hpp"

#include "core/io_engine.hpp"

namespace rdmasio::detail {
namespace {

/// `hold_forks` guards it, so that a child finds it whole.
struct all_shares {
  tagged_list<process_share> live;
  socket_totals past;
};

}  // namespace

process_share::process_share(io_engine& engine) : engine_(engine) {
  const auto held = hold_forks();
  never_destroyed<all_shares>().live.push_back(*this);
}

process_share::~process_share() {
  const auto held = hold_forks();
  engine_.sockets().add_to(never_destroyed<all_shares>().past);
  unlink();
}

socket_totals process_share::sum_of_all() {
  const auto held = hold_forks();
  const auto& all = never_destroyed<all_shares>();
  socket_totals sum = all.past;
  for (const process_share& each : all.live) {
    // Locking an engine that a forked child has not used would take it over.
    if (!each.engine_.is_abandoned() && !each.engine_.mutex().has_heir()) {
      const auto engine_held = each.engine_.lock();
      each.engine_.sockets().add_to(sum);
    }
  }
  return sum;
}

}  // namespace rdmasio::detail
