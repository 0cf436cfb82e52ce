#include <rdmasio/protection_domain.hpp>

#include "core/credentials.hpp"
#include "core/deferred_release.hpp"
#include "verbs/internals.hpp"
#include "verbs/region_state.hpp"

namespace rdmasio {
namespace {

template <class State>
std::shared_ptr<State> required(const std::shared_ptr<State>& state) {
  if (!state) {
    detail::fail(error::wrong_state, "use a protection domain", {}, "the handle is empty");
  }
  return state;
}

std::shared_ptr<ibv_pd> allocate_domain(const detail::device_state& device) {
  const std::shared_ptr<ibv_context> context = device.context();
  std::shared_ptr<ibv_pd> domain = detail::own<ibv_dealloc_pd>(
      detail::check(ibv_alloc_pd(context.get()), "create a protection domain", device.name()),
      context);
  return device.traits().commands_sleep ? detail::with_deferred_release(std::move(domain)) : domain;
}

}  // namespace

detail::domain_state::domain_state(const std::shared_ptr<device_state>& owner)
    : native_(owner, allocate_domain(*owner)) {}

std::shared_ptr<ibv_pd> detail::domain_state::native() const {
  device()->refuse_if_inherited("use a protection domain");
  auto native = std::static_pointer_cast<ibv_pd>(native_.get());
  if (!native) {
    fail(error::device_removed, "use a protection domain", device()->name());
  }
  return native;
}

std::shared_ptr<ibv_mw> detail::domain_state::unbound_window() const {
  const std::shared_ptr<ibv_pd> parent = native();
  const std::scoped_lock held(window_mutex_);
  std::shared_ptr<ibv_mw> window = unbound_window_.lock();
  if (ibv_mw* const made = window ? nullptr : ibv_alloc_mw(parent.get(), IBV_MW_TYPE_1)) {
    unbound_window_ = window = own<ibv_dealloc_mw>(made, parent);
  }
  return window;
}

std::shared_ptr<detail::domain_state> detail::domain_for(
    const std::shared_ptr<device_state>& device, const std::shared_ptr<domain_state>& chosen) {
  if (chosen && chosen->device() != device && chosen->device()->name() == device->name()) {
    chosen->device()->refuse_if_inherited("create a queue pair");
    if (chosen->device()->refuses_this_thread()) {
      throw diagnosed_error(
          explain_credentials("create a queue pair", "the domain is from before that"));
    }
  }
  if (chosen && chosen->device() != device) {
    fail(error::foreign_domain, "create a queue pair", device->name(),
         "the domain is of " + chosen->device()->name());
  }
  return chosen ? chosen : device->default_domain();
}

protection_domain::protection_domain(const rdmasio::device& owner)
    : state_(std::make_shared<detail::domain_state>(required(detail::internals::state_of(owner)))) {
}

memory_region protection_domain::allocate(std::size_t size, remote_access access) const {
  return allocate(size, memory_options{.access = access});
}

memory_region protection_domain::allocate(std::size_t size, remote_access access,
                                          error_code& ec) const {
  return allocate(size, memory_options{.access = access}, ec);
}

memory_region protection_domain::allocate(std::size_t size, memory_options options) const {
  return detail::allocate_region(required(state_), size, options);
}

memory_region protection_domain::allocate(std::size_t size, memory_options options,
                                          error_code& ec) const {
  return detail::with_error_code(ec, [&] { return allocate(size, options); });
}

memory_region protection_domain::register_memory(user_memory memory, remote_access access) const {
  return register_memory(memory, memory_options{.access = access});
}

memory_region protection_domain::register_memory(user_memory memory, remote_access access,
                                                 error_code& ec) const {
  return register_memory(memory, memory_options{.access = access}, ec);
}

memory_region protection_domain::register_memory(user_memory memory, memory_options options) const {
  return detail::register_region(required(state_), memory, options);
}

memory_region protection_domain::register_memory(user_memory memory, memory_options options,
                                                 error_code& ec) const {
  return detail::with_error_code(ec, [&] { return register_memory(memory, options); });
}

device protection_domain::device() const {
  return detail::internals::make<rdmasio::device>(required(state_)->device());
}

ibv_pd* protection_domain::native_handle() const {
  return state_ ? state_->native_or_null() : nullptr;
}

}  // namespace rdmasio
