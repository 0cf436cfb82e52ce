#include <fcntl.h>
#include <sys/random.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <optional>
#include <rdmasio/memory_region.hpp>

#include "core/unique_descriptor.hpp"
#include "verbs/growth_budget.hpp"
#include "verbs/internals.hpp"
#include "verbs/locked_memory.hpp"
#include "verbs/region_state.hpp"

namespace rdmasio {
namespace detail {
namespace {

constexpr std::string_view registering_memory = "register memory";

/// What is to be registered, whichever way it was described.
struct source {
  std::byte* data = nullptr;
  std::size_t size = 0;
  bool is_writable = true;
  bool is_host_memory = true;
  std::optional<dma_buf> exported{};
  std::shared_ptr<void> pages{};  // Null for the caller's own memory.
  bool defers_release = false;
  std::shared_ptr<growth_share> growth{};
  std::optional<std::uint64_t> iova{};  // The address for peers, if it is not that of `data`.
};

source source_of(asio::mutable_buffer memory) {
  return {.data = static_cast<std::byte*>(memory.data()), .size = memory.size()};
}

source source_of(asio::const_buffer memory) {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): `is_writable` stands for the const
  void* const data = const_cast<void*>(memory.data());
  return {.data = static_cast<std::byte*>(data), .size = memory.size(), .is_writable = false};
}

source source_of(dma_buf memory) {
  return {.size = memory.size, .is_host_memory = false, .exported = memory};
}

void check_request(const device_state& device, const source& memory, memory_options options) {
  const auto refuse_if = [&](bool is_wrong, error code, const char* reason) {
    if (is_wrong) {
      fail(code, registering_memory, device.name(), reason);
    }
  };
  refuse_if(memory.size == 0, error::invalid_option, "a region needs at least one byte");
  refuse_if(
      !memory.is_writable && allows(options.access, remote_access::write | remote_access::atomic),
      error::invalid_option, "peers cannot write to constant memory");
  refuse_if(memory.exported && options.on_demand, error::invalid_option,
            "on_demand does not apply to a dma-buf");
  refuse_if(allows(options.access, remote_access::atomic) &&
                device.attributes().atomic_cap == IBV_ATOMIC_NONE,
            error::not_supported, "the device has no atomics");
  refuse_if(options.on_demand && !device.traits().on_demand_paging, error::not_supported,
            "the device has no on-demand paging");
}

unsigned native_flags(const device_state& device, const source& memory, memory_options options) {
  const auto flag_if = [](bool is_wanted, unsigned flag) { return is_wanted ? flag : 0; };
  // The kernel pins the pages for writing if the MR allows window binds.
  const bool takes_windows = device.traits().memory_windows && memory.is_writable &&
                             memory.is_host_memory && !options.on_demand;
  return flag_if(memory.is_writable, IBV_ACCESS_LOCAL_WRITE) | native_remote_flags(options.access) |
         flag_if(takes_windows, IBV_ACCESS_MW_BIND) |
         flag_if(options.on_demand, IBV_ACCESS_ON_DEMAND) |
         flag_if(options.relaxed_ordering, IBV_ACCESS_RELAXED_ORDERING);
}

ibv_mr* register_native(ibv_pd& domain, const source& memory, unsigned flags,
                        const device_state& owner) {
  const std::string_view device = owner.name();
  const std::uint64_t address = memory.iova.value_or(std::bit_cast<std::uintptr_t>(memory.data));
  if (const std::optional<dma_buf>& range = memory.exported) {
    if (ibv_mr* const native = ibv_reg_dmabuf_mr(&domain, range->offset, range->size, address,
                                                 range->fd, static_cast<int>(flags))) {
      return native;
    }
    const error_code cause = system_error_from(-1);
    if (cause.value() == EOPNOTSUPP || cause.value() == EPROTONOSUPPORT) {
      fail(error::not_supported, registering_memory, device,
           "the device or kernel cannot register a dma-buf");
    }
    fail(cause, registering_memory, device,
         fmt::format("descriptor {} must be a dma-buf with {} bytes at offset {}", range->fd,
                     range->size, range->offset));
  }
  ibv_mr* const native = pin(
      owner, [&] { return ibv_reg_mr_iova2(&domain, memory.data, memory.size, address, flags); });
  if (native == nullptr && (flags & IBV_ACCESS_ON_DEMAND) == 0) {
    fail_to_register({memory.data, memory.size}, memory.is_writable, registering_memory, owner);
  }
  return check(native, registering_memory, device);
}

/// What it takes to register a part of a dma-buf again, once the caller has closed its descriptor.
struct kept_dma_buf {
  kept_dma_buf(const dma_buf& range, const std::byte* first)
      : descriptor(fcntl(range.fd, F_DUPFD_CLOEXEC, 0), "keep the descriptor of a dma-buf"),
        offset(range.offset),
        data(first) {}

  [[nodiscard]] dma_buf part(const memory_slice& slice) const noexcept {
    return {descriptor.get(), offset + static_cast<std::uint64_t>(slice.data() - data),
            slice.size()};
  }

  unique_descriptor descriptor;
  std::uint64_t offset;
  const std::byte* data;
};

struct region_state final : registration {
  region_state(std::shared_ptr<domain_state> in, const source& memory,
               const std::shared_ptr<ibv_mr>& registered, unsigned native_access)
      : owner(std::move(in)),
        pages(memory.pages),
        native(owner->device(), registered),
        flags(native_access),
        counted(memory.exported || (flags & IBV_ACCESS_ON_DEMAND) != 0
                    ? 0
                    : in_whole_pages(memory.size, page_kind::normal),
                memory.growth != nullptr) {
    domain = owner.get();
    local_key = registered->lkey;
    remote_key = registered->rkey;
    is_host_memory = memory.is_host_memory;
    is_writable = memory.is_writable;
    is_borrowed = memory.pages == nullptr;
    if (memory.exported && !memory.iova) {
      exported.emplace(*memory.exported, memory.data);
    }
  }

  void retire() const noexcept override { delete this; }
  [[nodiscard]] const registration& whole() const noexcept override { return *this; }

  std::shared_ptr<domain_state> owner;
  std::shared_ptr<void> pages;
  revocable native;
  unsigned flags;
  locked_bytes counted;
  std::optional<kept_dma_buf> exported;
};

const region_state* state_of(const memory_slice& slice) {
  const registration* const part = internals::region_of(slice).get();
  return part != nullptr ? &static_cast<const region_state&>(part->whole()) : nullptr;
}

memory_region region_over(const std::shared_ptr<domain_state>& domain, const source& memory,
                          memory_options options) {
  const device_state& device = *domain->device();
  const std::shared_ptr<ibv_pd> parent = domain->native();
  const unsigned flags = native_flags(device, memory, options);
  std::shared_ptr<ibv_mr> registered = own<ibv_dereg_mr>(
      register_native(*parent, memory, flags, device), parent, memory.pages, memory.growth);
  if (memory.defers_release) {
    registered = with_deferred_release(std::move(registered));
  }
  const boost::intrusive_ptr<const registration> state =
      new region_state(domain, memory, registered, flags);
  return internals::make<memory_region>(
      internals::make<memory_slice>(state, memory.data, memory.size));
}

source new_memory(const device_state& device, std::size_t size, memory_options options) {
  source memory{.size = size};
  if (options.device_memory) {
    fail(error::invalid_option, registering_memory, device.name(),
         "device_memory applies only to your own memory");
  }
  check_request(device, memory, options);
  // Whole pages, so that the MR's keys never expose neighbouring heap objects.
  memory.pages = map_pages(size, options.huge_pages ? page_kind::huge : page_kind::normal, device);
  memory.data = static_cast<std::byte*>(memory.pages.get());
  return memory;
}

/// One of 2^41 addresses. It keeps the offset of `data` in a huge page, so that the device can go
/// on using large pages.
std::uint64_t unguessable_address_for(const std::byte* data) {
  constexpr std::uint64_t offset_bits = (std::uint64_t{1} << 21U) - 1;
  std::uint64_t random = 0;
  check(getentropy(&random, sizeof random), "choose an address");
  return ((random >> 2U) & ~offset_bits) | (std::bit_cast<std::uintptr_t>(data) & offset_bits);
}

}  // namespace

memory_region allocate_region(const std::shared_ptr<domain_state>& domain, std::size_t size,
                              memory_options options) {
  return region_over(domain, new_memory(*domain->device(), size, options), options);
}

memory_region allocate_connection_region(const std::shared_ptr<domain_state>& domain,
                                         std::size_t size, memory_options options,
                                         std::shared_ptr<growth_share> growth) {
  source memory = new_memory(*domain->device(), size, options);
  memory.growth = std::move(growth);
  memory.defers_release = domain->device()->traits().commands_sleep;
  return region_over(domain, memory, options);
}

memory_region register_region(const std::shared_ptr<domain_state>& domain, user_memory memory,
                              memory_options options) {
  const device_state& device = *domain->device();
  source own = std::visit([](auto each) { return source_of(each); }, internals::state_of(memory));
  if (own.data == nullptr && !own.exported) {
    fail(error::invalid_option, registering_memory, device.name(), "the pointer is null");
  }
  if (options.huge_pages) {
    fail(error::invalid_option, registering_memory, device.name(),
         "huge_pages applies only to new memory");
  }
  own.is_host_memory = own.is_host_memory && !options.device_memory;
  check_request(device, own, options);
  if (own.exported) {
    // The MR's address must have the same page offset as the dma-buf range. Reserving inaccessible
    // pages makes that address unique, and turns a stray CPU access into a fault.
    const std::size_t lead = own.exported->offset % page_size(page_kind::normal);
    own.pages = map_pages(std::max(lead + own.size, own.size), page_kind::inaccessible, device);
    own.data = static_cast<std::byte*>(own.pages.get()) + lead;
  }
  return region_over(domain, own, options);
}

granted_region register_grant(const memory_slice& range, remote_access access) {
  const region_state& whole = *state_of(range);
  const device_state& device = *whole.owner->device();
  source part{.data = range.data(),
              .size = range.size(),
              .is_writable = whole.is_writable,
              .is_host_memory = whole.is_host_memory};
  if (whole.exported) {
    part.exported = whole.exported->part(range);
  }
  part.iova = device.traits().ignores_iova ? std::bit_cast<std::uintptr_t>(part.data)
                                           : unguessable_address_for(part.data);
  const memory_options options{.access = access};
  check_request(device, part, options);
  memory_region region = region_over(whole.owner, part, options);
  const remote_buffer remote{*part.iova, part.size, internals::region_of(region)->remote_key};
  return {std::move(region), remote};
}

std::shared_ptr<void> pages_of(const memory_slice& slice) { return state_of(slice)->pages; }

std::shared_ptr<ibv_mr> bindable_region(const memory_slice& slice) {
  const region_state* const state = state_of(slice);
  if (state == nullptr || (state->flags & IBV_ACCESS_MW_BIND) == 0) {
    return nullptr;
  }
  auto native = std::static_pointer_cast<ibv_mr>(state->native.get());
  if (native && native->length != slice.size() &&
      state->owner->device()->traits().window_opens_region) {
    return bindable_region(register_region(state->owner, slice.buffer(), {}));
  }
  return native;
}

void registration::destroy(const registration* self) noexcept { self->retire(); }

}  // namespace detail

remote_buffer memory_slice::remote() const {
  const detail::region_state* const state = detail::state_of(*this);
  constexpr unsigned remote =
      IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
  if (state == nullptr || (state->flags & remote) == 0) {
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
