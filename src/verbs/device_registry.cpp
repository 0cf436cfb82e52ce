#include "verbs/device_registry.hpp"

#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <mutex>
#include <span>
#include <thread>

#include "core/helper_pool.hpp"
#include "core/process_wide.hpp"
#include "core/shortage.hpp"
#include "verbs/device_files.hpp"

namespace rdmasio::detail::device_registry {
namespace {

using device_states = std::vector<std::shared_ptr<device_state>>;

struct registry {
  std::mutex warming;
  std::mutex scanning;
  std::mutex reading;  // Never held across a call that can block.
  device_states present;
  device_states reopened;   // Present ones, for threads with other credentials. Under `scanning`.
  device_states inherited;  // From the processes that this one was forked from.
  // Devices that the last scan could not query.
  std::map<const ibv_context*, diagnostics> skipped;
};

registry& the_registry() { return never_destroyed<registry>(); }

void start_anew_in_child() noexcept {
  registry& devices = the_registry();
  std::construct_at(&devices.warming);
  std::construct_at(&devices.reading);
  for (device_states* const states : {&devices.present, &devices.reopened}) {
    for (const auto& each : *states) {
      each->disable_in_child();
    }
    attempt([&] { std::ranges::copy(*states, std::back_inserter(devices.inherited)); });
    states->clear();
  }
  devices.scanning.unlock();
}

/// A fork waits for a scan, which holds librdmacm's lock. This is registered before any engine's
/// handler, so that it runs after them: a thread may wait for a scan under an engine's lock.
[[gnu::constructor(101)]] void prepare_for_forks() {
  const fork_detector registers_its_handler_now;  // Under a scan, that could wait for the fork.
  pthread_atfork([] { the_registry().scanning.lock(); }, [] { the_registry().scanning.unlock(); },
                 start_anew_in_child);
}

device_states known() {
  const std::scoped_lock lock(the_registry().reading);
  return the_registry().present;
}

std::shared_ptr<device_state> find_in(const device_states& states, const ibv_context* context) {
  const auto found = std::ranges::find_if(
      states, [context](const auto& state) { return state->is_known_as(context); });
  return found == states.end() ? nullptr : *found;
}

/// If rdma-core runs out of descriptors while it loads a provider or opens a device, it gives up on
/// that device for good. So it is called only if there are enough.
void require_descriptors_for_scan(std::size_t open_devices) {
  constexpr std::string_view step = "open the RDMA devices";
  constexpr std::size_t for_listing = 4;
  constexpr std::size_t for_each_device = 2;
  require_descriptors(for_listing, step);
  if (const std::size_t devices = device_files().size(); devices > open_devices) {
    require_descriptors(for_listing + (for_each_device * (devices - open_devices)), step);
  }
}

/// A process that has changed its root sees no sysfs, and its devices are still there.
bool has_left_sysfs(const ibv_context& context) {
  return access(context.device->dev_path, F_OK) != 0 && access("/sys/class", F_OK) == 0;
}

/// Lets go of the removed devices for the threads with other credentials too.
void update_reopened(const device_states& present, const device_list& list) {
  std::erase_if(the_registry().reopened, [&](const auto& each) {
    const bool is_gone =
        std::ranges::find(present, each->name(), &device_state::name) == present.end();
    if (is_gone) {
      each->mark_removed();
    } else if (list) {
      each->keep_open_through(list);
    }
    return is_gone;
  });
}

device_states scan_or_throw() {
  const std::scoped_lock one_at_a_time(the_registry().scanning);
  const device_states before = known();
  require_descriptors_for_scan(before.size());
  int count = 0;
  ibv_context** const contexts = rdma_get_devices(&count);
  const device_list list = contexts != nullptr ? own<rdma_free_devices>(contexts) : nullptr;
  if (!list && errno != ENODEV && errno != EPERM && errno != ENOSYS && errno != ENOENT) {
    check(-1, "list the RDMA devices");
  }

  device_states now;
  if (!list) {
    // librdmacm also says ENODEV when it merely cannot see the devices.
    std::ranges::copy_if(before, std::back_inserter(now), [](const auto& state) {
      const ibv_context* const context = state->context_or_null();
      return context != nullptr && !has_left_sysfs(*context);
    });
  }
  std::map<const ibv_context*, diagnostics> skipped;
  for (ibv_context* context : std::span(contexts, list ? static_cast<std::size_t>(count) : 0)) {
    auto state = find_in(before, context);
    const bool is_inherited = find_in(the_registry().inherited, context) != nullptr;
    try {
      now.push_back(state ? std::move(state)
                          : std::make_shared<device_state>(context, list, is_inherited));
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
  update_reopened(now, list);
  return now;
}

std::shared_ptr<device_state> for_this_thread(const std::shared_ptr<device_state>& state) {
  if (!state->refuses_this_thread()) {
    return state;
  }
  const std::scoped_lock one_at_a_time(the_registry().scanning);
  device_states& reopened = the_registry().reopened;
  for (const auto& each : reopened) {
    if (each->name() == state->name() && each->context_or_null() != nullptr &&
        !each->refuses_this_thread()) {
      return each;
    }
  }
  std::erase_if(reopened, [](const auto& each) {
    return each.use_count() == 1 && each->refuses_this_thread();
  });
  return reopened.emplace_back(state->opened_anew());
}

}  // namespace

device_states scan() {
  device_states found;
  try {
    found = scan_or_throw();
  } catch (const diagnosed_error& failure) {
    if (!is_descriptor_shortage(failure.code()) || !is_warm()) {
      throw;
    }
    found = known();
  }
  std::ranges::transform(found, found.begin(), for_this_thread);
  return found;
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
    state = find_in(scan_or_throw(), context);
  }
  if (!state) {
    const std::scoped_lock lock(the_registry().reading);
    const auto failure = the_registry().skipped.find(context);
    throw diagnosed_error(failure != the_registry().skipped.end()
                              ? failure->second
                              : diagnostics{error::device_removed, "look up the device"});
  }
  return for_this_thread(state);
}

diagnostics explain_no_device(std::string step) {
  {
    const std::scoped_lock lock(the_registry().reading);
    if (const auto& skipped = the_registry().skipped; !skipped.empty()) {
      return skipped.begin()->second;
    }
  }
  const std::string unusable = explain_unusable_devices();
  return {error::no_device,
          std::move(step),
          {},
          !unusable.empty() ? unusable
                            : "load its driver, or add a soft one with 'rdma link add rxe0 type "
                              "rxe netdev <interface>'"};
}

std::string explain_unusable_devices() {
  const device_states usable = known();
  std::string reasons;
  for (const auto& [device, path] : device_files()) {
    if (std::ranges::find(usable, device, &device_state::name) == usable.end()) {
      const std::string reason = explain_unusable_file(path);
      reasons += fmt::format(
          "{}{} cannot be used: {}", reasons.empty() ? "" : "; ", device,
          !reason.empty()
              ? reason
              : "libibverbs has no provider for it, or it did not open at the first try");
    }
  }
  return reasons;
}

bool has_device_without_guid() {
  const std::scoped_lock lock(the_registry().reading);
  return std::ranges::any_of(the_registry().present,
                             [](const auto& state) { return state->attributes().node_guid == 0; });
}

bool has_iwarp_device() {
  return std::ranges::any_of(
      known(), [](const auto& state) { return state->port_at(1).transport == transport::iwarp; });
}

void scan_later() {
  run_on_helper("device removal", [] {
    while (is_descriptor_shortage(attempt(scan_or_throw).code)) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
  });
}

}  // namespace rdmasio::detail::device_registry
