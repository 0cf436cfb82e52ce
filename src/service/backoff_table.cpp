#include "service/backoff_table.hpp"

#include <algorithm>
#include <rdmasio/detail/saturate.hpp>

namespace rdmasio::detail {

using duration = std::chrono::steady_clock::duration;

backoff_table::backoff_table(const address_list& servers, const connection_pool_limits& limits,
                             unsigned seed)
    : limits_(limits), random_(seed) {
  for (const entry& each : servers) {
    if (std::ranges::find(endpoints_, each, &endpoint_state::server) == endpoints_.end()) {
      endpoints_.push_back({each});
    }
  }
}

address_list backoff_table::claim(time_point now, unsigned connect) {
  std::vector<entry> open;
  for (endpoint_state& each : endpoints_) {
    if (is_open_to(each, now, connect)) {
      each.claimed_by = each.works ? 0 : connect;
      open.push_back(each.server);
    }
  }
  return address_list(std::move(open));
}

void backoff_table::release(unsigned connect) noexcept {
  for (endpoint_state& each : endpoints_) {
    each.claimed_by = each.claimed_by == connect ? 0 : each.claimed_by;
  }
}

bool backoff_table::has_other(const entry& server, time_point now, unsigned connect) const {
  return std::ranges::any_of(endpoints_, [&](const endpoint_state& each) {
    return each.server != server && is_open_to(each, now, connect);
  });
}

void backoff_table::reserve(const entry& server, unsigned connect) {
  endpoint_state& found = find(server);
  found.works = false;
  found.claimed_by = connect;
}

void backoff_table::connected(const entry& server) {
  endpoint_state& found = find(server);
  found.not_before = {};
  found.works = true;
  found.has_refused = false;
  found.suspended_by = {};
}

void backoff_table::failed(const entry& server, time_point now) {
  endpoint_state& found = find(server);
  found.works = false;
  if (found.not_before > now) {
    return;  // Concurrent connects that fail count as one failure.
  }
  found.has_refused = false;
  found.suspended_by = {};
  found.backoff = std::clamp(2 * found.backoff, saturate(limits_.first_backoff),
                             saturate(limits_.longest_backoff));
  found.not_before = now + found.backoff - up_to(found.backoff / 2);
}

void backoff_table::was_full(const entry& server, time_point now) {
  failed(server, now);
  find(server).has_refused = true;
}

void backoff_table::was_dropped(const entry& server, time_point now) {
  failed(server, now);
  find(server).drops_connections = true;
}

bool backoff_table::drops_connections(const entry& server) const {
  return std::ranges::find(endpoints_, server, &endpoint_state::server)->drops_connections;
}

void backoff_table::suspend(const entry& server, time_point now, const error_code& cause) {
  endpoint_state& found = find(server);
  found.works = false;
  found.has_refused = cause == error::rejected;
  found.suspended_by = cause;
  const duration pause = saturate(limits_.refusal_pause);
  found.not_before = now + pause + up_to(pause);
}

void backoff_table::was_useful(const entry& server) {
  endpoint_state& found = find(server);
  found.backoff = {};
  found.drops_connections = false;
}

error_code backoff_table::all_suspended_by(time_point now) const {
  error_code first;
  for (const endpoint_state& each : endpoints_) {
    if (each.suspended_by && each.not_before > now) {
      first = first ? first : each.suspended_by;
    } else if (!would_evade_refusal(each)) {
      return {};
    }
  }
  return first;
}

backoff_table::time_point backoff_table::next_change(time_point now) const {
  time_point soonest = time_point::max();
  for (const endpoint_state& each : endpoints_) {
    soonest = each.not_before > now ? std::min(soonest, each.not_before) : soonest;
  }
  return soonest;
}

backoff_table::endpoint_state& backoff_table::find(const entry& server) {
  return *std::ranges::find(endpoints_, server, &endpoint_state::server);
}

bool backoff_table::is_open_to(const endpoint_state& each, time_point now, unsigned connect) const {
  return each.not_before <= now &&
         (each.works || each.claimed_by == 0 || each.claimed_by == connect) &&
         !would_evade_refusal(each);
}

/// Whether `each` is a TCP entry while a server's application has rejected us over RDMA. Such a
/// rejection must not cause a fallback to TCP.
bool backoff_table::would_evade_refusal(const endpoint_state& each) const {
  return each.server.scheme == scheme::tcp &&
         std::ranges::any_of(endpoints_, [](const endpoint_state& other) {
           return other.has_refused && other.server.scheme == scheme::rdma;
         });
}

duration backoff_table::up_to(duration most) {
  return duration(std::uniform_int_distribution<duration::rep>(0, most.count())(random_));
}

}  // namespace rdmasio::detail
