#pragma once

#include <boost/container/static_vector.hpp>
#include <memory>
#include <rdmasio/memory_region.hpp>

#include "cm/connection_info.hpp"
#include "cm/event_channel.hpp"
#include "verbs/queue_pair_factory.hpp"

namespace rdmasio::detail {

struct region_plan {
  std::size_t size = 0;
  memory_options options{};
};

using region_plans = boost::container::static_vector<region_plan, 2>;
using connection_regions = boost::container::static_vector<memory_region, 2>;

/// The owner of a connection, which may need registered memory of its own for it.
class region_user {
 public:
  virtual ~region_user() = default;

  /// Called when the QP is reserved, but does not exist yet.
  [[nodiscard]] virtual region_plans plan_regions() const { return {}; }

  /// Called when the QP exists: keeps the regions, and posts receives. `info` is that of the id.
  virtual void take_regions(connection_regions&& /*regions*/, const connection_info& /*info*/) {}
};

/// The verbs objects of one connection. On hardware each takes a command to the firmware, so
/// `create` touches nothing of an engine and can run on a helper thread.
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
