#include "verbs/device_registry.hpp"

#include <rdma/rdma_cma.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <span>

#include "core/helper_pool.hpp"
#include "core/process_wide.hpp"

namespace rdmasio::detail::device_registry {
namespace {

using device_states = std::vector<std::shared_ptr<device_state>>;

struct registry {
  std::mutex warming;
  std::mutex scanning;
  std::mutex reading;  // Never held across a call that can block.
  device_states present;
  // Devices that the last scan could not query.
  std::map<const ibv_context*, diagnostics> skipped;
};

registry& the_registry() { return never_destroyed<registry>(); }

device_states known() {
  const std::scoped_lock lock(the_registry().reading);
  return the_registry().present;
}

std::shared_ptr<device_state> find_in(const device_states& states, const ibv_context* context) {
  const auto found = std::ranges::find(states, context, &device_state::context_or_null);
  return found == states.end() ? nullptr : *found;
}

}  // namespace

device_states scan() {
  const std::scoped_lock one_at_a_time(the_registry().scanning);
  const device_states before = known();
  int count = 0;
  ibv_context** const contexts = rdma_get_devices(&count);
  const device_list list = contexts != nullptr ? own<rdma_free_devices>(contexts) : nullptr;
  if (!list && errno != ENODEV && errno != EPERM && errno != ENOSYS && errno != ENOENT) {
    check(-1, "list the RDMA devices");
  }

  device_states now;
  if (!list) {
    // librdmacm also says ENODEV when it merely ran out of descriptors.
    std::ranges::copy_if(before, std::back_inserter(now), [](const auto& state) {
      const ibv_context* const context = state->context_or_null();
      return context != nullptr && access(context->device->dev_path, F_OK) == 0;
    });
  }
  std::map<const ibv_context*, diagnostics> skipped;
  for (ibv_context* context : std::span(contexts, list ? static_cast<std::size_t>(count) : 0)) {
    auto state = find_in(before, context);
    try {
      now.push_back(state ? std::move(state) : std::make_shared<device_state>(context, list));
    } catch (const diagnosed_error& failure) {
      skipped.emplace(context, failure.diagnostics());
      continue;
    }
    now.back()->keep_open_through(list);
  }
  {
    const std::scoped_lock lock(the_registry().reading);
    the_registry().present = now;
    the_registry().skipped = std::move(skipped);
  }
  for (const auto& state : before) {
    if (std::ranges::find(now, state) == now.end()) {
      state->mark_removed();
    }
  }
  return now;
}

bool is_warm() {
  const std::scoped_lock lock(the_registry().reading);
  return !the_registry().present.empty();
}

void warm_up() {
  const std::scoped_lock one_at_a_time(the_registry().warming);
  if (!is_warm()) {
    scan();
  }
}

std::shared_ptr<device_state> find(ibv_context* context) {
  std::shared_ptr<device_state> state = find_in(known(), context);
  if (!state) {
    state = find_in(scan(), context);
  }
  if (!state) {
    const std::scoped_lock lock(the_registry().reading);
    const auto failure = the_registry().skipped.find(context);
    throw diagnosed_error(failure != the_registry().skipped.end()
                              ? failure->second
                              : diagnostics{error::device_removed, "look up the device"});
  }
  return state;
}

diagnostics explain_no_device(std::string step) {
  const std::scoped_lock lock(the_registry().reading);
  const auto& skipped = the_registry().skipped;
  return skipped.empty() ? diagnostics{error::no_device, std::move(step)} : skipped.begin()->second;
}

bool has_device_without_guid() {
  const std::scoped_lock lock(the_registry().reading);
  return std::ranges::any_of(the_registry().present,
                             [](const auto& state) { return state->attributes().node_guid == 0; });
}

void scan_later() {
  run_on_helper("device scan", [] { attempt(scan); });
}

}  // namespace rdmasio::detail::device_registry
