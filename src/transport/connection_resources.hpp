#pragma once

#include <boost/container/static_vector.hpp>
#include <memory>
#include <rdmasio/memory_region.hpp>

#include "cm/event_channel.hpp"
#include "verbs/queue_pair_factory.hpp"

namespace rdmasio::detail {

struct region_plan {
  std::size_t size = 0;
  memory_options options{};
};

using region_plans = boost::container::static_vector<region_plan, 2>;
using connection_regions = boost::container::static_vector<memory_region, 2>;

/// A protocol that has registered memory of its own for each connection.
class region_user {
 public:
  virtual ~region_user() = default;

  /// The queue pair is reserved, but does not exist yet.
  [[nodiscard]] virtual region_plans plan_regions() const = 0;

  /// The queue pair exists: keeps the regions, and posts receives.
  virtual void take_regions(connection_regions regions) = 0;
};

/// The verbs objects of one connection. On hardware each takes a command to the firmware, so
/// `create` touches nothing on a loop and can run on a helper thread.
struct connection_resources {
  void create();

  shared_id id;
  std::shared_ptr<device_state> device;
  std::shared_ptr<domain_state> domain;  ///< `create` makes one if there is none.
  queue_pair_plan pair_plan;
  region_plans wanted_regions{};

  created_queue_pair pair{};
  connection_regions regions{};
};

}  // namespace rdmasio::detail
