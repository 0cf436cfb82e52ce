#include "fabric/world.hpp"

#include <algorithm>

namespace rdmasio::fabric {

world_state& world() {
  static auto* const state = new world_state;
  return *state;
}

void violation(std::string text) { world().violations.push_back(std::move(text)); }

bool is_silent(const host& where) {
  if (const device* owner = world().has_cut_links ? owner_of(where) : nullptr;
      owner && owner->faults.is_cut) {
    return true;
  }
  return std::ranges::any_of(world().silent_hosts, [&](const host& silent) {
    // An InfiniBand port's GID and its IPoIB address fall silent together.
    const device* owner = owner_of(silent);
    return silent == where || (owner && owner->is(transport::infiniband) && owner->owns(where));
  });
}

}  // namespace rdmasio::fabric
