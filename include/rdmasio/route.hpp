#pragma once

#include <infiniband/sa.h>

#include <cstdint>
#include <rdmasio/endpoint.hpp>
#include <vector>

namespace rdmasio {

/// Where both ends are, once the address is resolved.
struct address_info {
  endpoint local{};
  endpoint remote{};
  std::uint64_t device_guid = 0;
  std::uint8_t port = 0;
  std::uint16_t partition_key = 0;
};

/// How to get there, once the route is resolved: the primary path, then any alternate. iWARP has
/// no path records.
struct route_info {
  std::vector<ibv_sa_path_rec> paths{};
};

}  // namespace rdmasio
