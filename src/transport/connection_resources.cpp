#include "transport/connection_resources.hpp"

#include "core/credentials.hpp"
#include "verbs/region_state.hpp"

namespace rdmasio::detail {

void connection_resources::create() {
  require_credentials_for(id->channel->fd);
  if (!domain) {
    domain = std::make_shared<domain_state>(device);
  }
  pair = create_queue_pair(*id, *domain, pair_plan);
  for (const region_plan& wanted : wanted_regions) {
    regions.push_back(allocate_connection_region(domain, wanted.size, wanted.options));
  }
}

}  // namespace rdmasio::detail
