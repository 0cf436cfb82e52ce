#include <sys/mman.h>

#include <bit>
#include <rdmasio/memory_region.hpp>

#include "verbs/internals.hpp"
#include "verbs/locked_memory.hpp"
#include "verbs/region_state.hpp"

namespace rdmasio {
namespace detail {
namespace {

constexpr std::string_view step = "register memory";

bool allows(remote_access access, remote_access wanted) {
  return (access & wanted) != remote_access::none;
}

unsigned native_flags(remote_access access) {
  unsigned flags = IBV_ACCESS_LOCAL_WRITE;
  flags |= allows(access, remote_access::read) ? unsigned{IBV_ACCESS_REMOTE_READ} : 0;
  flags |= allows(access, remote_access::write) ? unsigned{IBV_ACCESS_REMOTE_WRITE} : 0;
  flags |= allows(access, remote_access::atomic) ? unsigned{IBV_ACCESS_REMOTE_ATOMIC} : 0;
  return flags;
}

/// Whole pages, so that a key never opens a neighbour on the heap.
std::shared_ptr<void> map_pages(std::size_t size, std::string_view device) {
  void* const pages =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) {
    const error_code cause = system_error_from(-1);
    fail(cause, "allocate memory", device, fmt::format("{} bytes", size));
  }
  return {pages, [size](void* doomed) { munmap(doomed, size); }};
}

struct region_state final : registration {
  region_state(std::shared_ptr<domain_state> in, std::shared_ptr<void> memory,
               const std::shared_ptr<ibv_mr>& registered, remote_access allowed)
      : owner(std::move(in)),
        pages(std::move(memory)),
        native(owner->device(), registered),
        access(allowed) {
    domain = owner.get();
    local_key = registered->lkey;
    remote_key = registered->rkey;
  }

  std::shared_ptr<domain_state> owner;
  std::shared_ptr<void> pages;  // Null for the caller's own memory.
  revocable native;
  remote_access access;
};

const region_state* state_of(const memory_slice& slice) {
  return static_cast<const region_state*>(internals::region_of(slice).get());
}

}  // namespace

memory_region make_region(const std::shared_ptr<domain_state>& domain, asio::mutable_buffer memory,
                          remote_access access) {
  const device_state& device = *domain->device();
  if (memory.size() == 0) {
    fail(error::invalid_option, step, device.name(), "a region needs at least one byte");
  }
  if (allows(access, remote_access::atomic) && device.attributes().atomic_cap == IBV_ATOMIC_NONE) {
    fail(error::not_supported, step, device.name(), "the device has no atomics");
  }
  const std::shared_ptr<ibv_pd> parent = domain->native();
  std::shared_ptr<void> pages;
  if (memory.data() == nullptr) {
    pages = map_pages(memory.size(), device.name());
    memory = {pages.get(), memory.size()};
  }
  const unsigned flags =
      native_flags(access) | (device.has_windows() ? unsigned{IBV_ACCESS_MW_BIND} : 0);
  ibv_mr* const native = ibv_reg_mr_iova2(parent.get(), memory.data(), memory.size(),
                                          std::bit_cast<std::uintptr_t>(memory.data()), flags);
  if (native == nullptr) {
    fail_to_pin(memory.size(), step, device.name());
  }
  const auto registered = own<ibv_dereg_mr>(native, parent, pages);
  const boost::intrusive_ptr<const registration> state =
      new region_state(domain, pages, registered, access);
  return internals::make<memory_region>(
      internals::make<memory_slice>(state, static_cast<std::byte*>(memory.data()), memory.size()));
}

std::shared_ptr<ibv_mr> bindable_region(const memory_slice& slice) {
  const region_state* const state = state_of(slice);
  return state != nullptr && state->owner->device()->has_windows()
             ? std::static_pointer_cast<ibv_mr>(state->native.get())
             : nullptr;
}

void registration::destroy(const registration* self) noexcept { delete self; }

}  // namespace detail

remote_buffer memory_slice::remote() const {
  const detail::region_state* const state = detail::state_of(*this);
  if (state == nullptr || state->access == remote_access::none) {
    detail::fail(error::remote_access_denied, "describe memory to a peer", {},
                 "register it with remote_access::read, write or atomic");
  }
  return {.address = std::bit_cast<std::uintptr_t>(data_), .size = size_, .key = state->remote_key};
}

protection_domain memory_region::domain() const {
  const detail::region_state* const state = detail::state_of(whole_);
  return detail::internals::make<protection_domain>(state != nullptr ? state->owner : nullptr);
}

ibv_mr* memory_region::native_handle() const {
  const detail::region_state* const state = detail::state_of(whole_);
  return state != nullptr ? static_cast<ibv_mr*>(state->native.get().get()) : nullptr;
}

}  // namespace rdmasio
