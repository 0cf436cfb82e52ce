#include <rdmasio/counters.hpp>

#include "core/process_totals.hpp"
#include "verbs/growth_budget.hpp"
#include "verbs/locked_memory_limit.hpp"

namespace rdmasio {

process_counters counters_of_process() {
  detail::socket_totals sockets = detail::process_share::sum_of_all();
  return {.rdma = sockets.rdma,
          .tcp = sockets.tcp,
          .failures = std::move(sockets.failures),
          .locked_memory = detail::registered_bytes(),
          .locked_memory_limit = detail::locked_memory_limit()};
}

}  // namespace rdmasio
