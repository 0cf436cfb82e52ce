// The controls that reach across the whole fabric. The others sit beside what they control.
#include <ostream>

#include "fabric/call.hpp"

namespace rdmasio::fabric {
namespace {

/// Restarts whatever a hold or a silence had stopped.
void resume() {
  for (const auto& [handle, id] : world().ids) {
    if (id->stall != nullptr && !is_silent(id->remote.where())) id->stall->ring();
  }
  for (const auto& [number, qp] : world().qp_numbers) {
    if (!is_cut(*qp) && std::exchange(qp->misses_close, false)) enter_error(*qp);
  }
  retry_requests();
  report_parked_events();
  progress_all();
}

}  // namespace

std::vector<std::string> violations() {
  const std::scoped_lock lock(world().mutex);
  return std::exchange(world().violations, {});
}

std::ostream& operator<<(std::ostream& out, const object_counts& counts) {
  return out << "{ids " << counts.ids << ", channels " << counts.channels << ", PDs " << counts.pds
             << ", MRs " << counts.mrs << ", MWs " << counts.mws << ", CQs " << counts.cqs
             << ", SRQs " << counts.srqs << ", QPs " << counts.qps << ", AHs " << counts.ahs
             << ", memberships " << counts.memberships << ", unacknowledged events "
             << counts.unacked_events << '}';
}

object_counts live_objects() {
  world_state& w = world();
  const std::scoped_lock lock(w.mutex);
  object_counts counts{.channels = w.event_channels.size() + w.completion_channels.size(),
                       .mrs = w.mrs.size(),
                       .mws = w.mws.size(),
                       .cqs = w.cqs.size(),
                       .srqs = w.srqs.size(),
                       .qps = w.qps.size(),
                       .ahs = w.ahs.size(),
                       .memberships = w.memberships.size(),
                       .unacked_events = w.fetched_events.size() + w.unacked_device_events};
  // A child belongs to the kernel until its request is fetched.
  for (const auto& [handle, id] : w.ids) counts.ids += id->listener ? 0U : 1U;
  for (const auto& [handle, pd] : w.pds) counts.pds += pd->is_default ? 0U : 1U;
  for (const auto& [handle, cq] : w.cqs) {
    counts.unacked_events += cq->unacked_completion_events + cq->unacked_async_events;
  }
  for (const auto& [handle, qp] : w.qps) {
    counts.memberships += qp->groups.size();
    counts.unacked_events += qp->unacked_async_events;
  }
  return counts;
}

void reset() {
  world_state& w = world();
  const std::scoped_lock lock(w.mutex);
  reset_calls();
  restore_devices(w.devices);
  w.data_held = false;
  w.loses_confirmations = false;
  w.drops_empty_requests = false;
  w.next_request_status = IBV_WC_SUCCESS;
  w.copies_pinned_pages = true;
  w.unanswered_path_queries = 0;
  w.held_events.clear();
  w.silent_hosts.clear();
  w.locked_memory_limit = std::numeric_limits<std::size_t>::max();
  resume();
  w.traffic = {};
}

traffic_counts traffic() {
  const std::scoped_lock lock(world().mutex);
  return world().traffic;
}

void hold_data_path() {
  const std::scoped_lock lock(world().mutex);
  world().data_held = true;
}

void release_data_path() {
  const std::scoped_lock lock(world().mutex);
  world().data_held = false;
  progress_all();
}

void lose_confirmations() {
  const std::scoped_lock lock(world().mutex);
  world().loses_confirmations = true;
}

void drop_empty_requests() {
  const std::scoped_lock lock(world().mutex);
  world().drops_empty_requests = true;
}

void fail_next_request(ibv_wc_status status) {
  const std::scoped_lock lock(world().mutex);
  world().next_request_status = status;
}

void ignore_path_queries(std::size_t count) {
  const std::scoped_lock lock(world().mutex);
  world().unanswered_path_queries = count;
}

void share_pinned_pages_at_fork() {
  const std::scoped_lock lock(world().mutex);
  world().copies_pinned_pages = false;
}

void silence(std::string_view address) {
  const std::scoped_lock lock(world().mutex);
  world().silent_hosts.push_back(host::parse(address));
}

void unsilence(std::string_view address) {
  const std::scoped_lock lock(world().mutex);
  std::erase(world().silent_hosts, host::parse(address));
  resume();
}

void restore(std::string_view name) {
  add_device(name);
  const std::scoped_lock lock(world().mutex);
  device_named(name).faults = {};
  resume();
}

std::size_t blocked_calls() {
  const std::scoped_lock lock(world().mutex);
  return world().blocked_calls;
}

}  // namespace rdmasio::fabric
