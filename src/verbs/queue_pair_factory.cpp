#include "verbs/queue_pair_factory.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <rdmasio/buffers.hpp>
#include <utility>

#include "verbs/locked_memory.hpp"

namespace rdmasio::detail {
namespace {

constexpr std::string_view creating_pair = "create a queue pair";

/// About what one work request takes in a device's queue, without inline data.
constexpr std::size_t slot_size = 64;

std::string name_of_flag(std::uint32_t flag) {
  switch (flag) {
    case IBV_QP_CREATE_BLOCK_SELF_MCAST_LB:
      return "IBV_QP_CREATE_BLOCK_SELF_MCAST_LB";
    case IBV_QP_CREATE_SCATTER_FCS:
      return "IBV_QP_CREATE_SCATTER_FCS";
    case IBV_QP_CREATE_CVLAN_STRIPPING:
      return "IBV_QP_CREATE_CVLAN_STRIPPING";
    case IBV_QP_CREATE_SOURCE_QPN:
      return "IBV_QP_CREATE_SOURCE_QPN";
    case IBV_QP_CREATE_PCI_WRITE_END_PADDING:
      return "IBV_QP_CREATE_PCI_WRITE_END_PADDING";
    default:
      return fmt::format("{:#x}", flag);
  }
}

/// Returns null with `errno` set, or the queue pair with `attributes.cap` as granted.
ibv_qp* try_create(rdma_cm_id& id, ibv_qp_init_attr_ex& attributes, std::uint32_t flags) {
  // Some devices refuse the flags field even when it is zero.
  attributes.comp_mask = IBV_QP_INIT_ATTR_PD;
  attributes.comp_mask |= flags != 0 ? unsigned{IBV_QP_INIT_ATTR_CREATE_FLAGS} : 0;
  attributes.create_flags = flags;
  return rdma_create_qp_ex(&id, &attributes) == 0 ? std::exchange(id.qp, nullptr) : nullptr;
}

/// No attribute tells the inline limit, and a refusal does not say that it was the reason.
ibv_qp* create_with_most_inline(rdma_cm_id& id, ibv_qp_init_attr_ex& attributes,
                                std::uint32_t flags) {
  constexpr std::array<std::uint32_t, 6> fallbacks{192, 128, 80, 64, 32, 0};
  const ibv_qp_cap wanted = attributes.cap;
  ibv_qp* created = try_create(id, attributes, flags);
  for (const std::uint32_t size : fallbacks) {
    if (created == nullptr && errno == EINVAL && size < wanted.max_inline_data) {
      attributes.cap = wanted;
      attributes.cap.max_inline_data = size;
      created = try_create(id, attributes, flags);
    }
  }
  if (created == nullptr) {
    attributes.cap = wanted;
  }
  return created;
}

/// Throws if the flags are to blame, naming those that the device refuses on their own.
void blame_flags(rdma_cm_id& id, const ibv_qp_init_attr_ex& attributes, std::uint32_t flags,
                 const device_state& device) {
  const auto accepts = [&](std::uint32_t trial_flags) {
    ibv_qp_init_attr_ex trial = attributes;
    ibv_qp* const created = create_with_most_inline(id, trial, trial_flags);
    return created != nullptr && ibv_destroy_qp(created) == 0;
  };
  if (!accepts(0)) {
    return;
  }
  std::string refused;
  for (std::uint32_t flag = 1; flag != 0; flag <<= 1U) {
    if ((flags & flag) != 0 && !accepts(flag)) {
      refused += (refused.empty() ? "" : ", ") + name_of_flag(flag);
    }
  }
  fail(error::not_supported, creating_pair, device.name(),
       refused.empty() ? fmt::format("the device refuses creation flags {:#x} together", flags)
                       : "the device refuses creation flag " + refused);
}

}  // namespace

void check_queue_options(const queue_options& options) {
  if (options.send_depth == 0 || options.receive_depth == 0 || options.max_slices == 0) {
    fail(error::invalid_option, creating_pair, {},
         "send_depth, receive_depth and max_slices must be at least 1");
  }
}

void check_queue_options(const queue_options& options, const device_state& device,
                         const capabilities& limits) {
  if (std::max(options.send_depth, options.receive_depth) > limits.max_queue_depth) {
    fail(error::exceeds_device_limit, creating_pair, device.name(),
         fmt::format("send_depth is {} and receive_depth {}; the limit for each is {}",
                     options.send_depth, options.receive_depth, limits.max_queue_depth));
  }
}

created_queue_pair create_queue_pair(rdma_cm_id& id, const domain_state& domain,
                                     const completion_queue& completions,
                                     const queue_options& options, object_serial serial,
                                     const shared_receives* shared) {
  const device_state& device = *domain.device();
  const std::shared_ptr<ibv_pd> parent = domain.native();
  const std::uint32_t slices =
      std::min(options.max_slices, static_cast<std::uint32_t>(device.attributes().max_sge));
  const auto inline_size = std::min<std::uint32_t>(options.inline_size, max_unregistered_size);
  const completion_queue& arrivals = shared != nullptr ? shared->completions() : completions;
  const std::shared_ptr<ibv_srq> receives = shared != nullptr ? shared->native() : nullptr;

  ibv_qp_init_attr_ex attributes{};
  attributes.qp_context = to_context(serial);
  attributes.send_cq = completions.native().get();
  attributes.recv_cq = arrivals.native().get();
  attributes.srq = receives.get();
  attributes.qp_type = id.qp_type;
  attributes.pd = parent.get();
  attributes.cap = {.max_send_wr = options.send_depth + spare_send_slots,
                    .max_recv_wr = receives ? 0 : options.receive_depth,
                    .max_send_sge = slices,
                    .max_recv_sge = receives ? 0 : slices,
                    .max_inline_data = inline_size};

  ibv_pd* const default_domain = id.pd;
  ibv_qp* const created = create_with_most_inline(id, attributes, options.creation_flags);
  const int cause = errno;
  if (created == nullptr && options.creation_flags != 0 && cause != ENOMEM) {
    blame_flags(id, attributes, options.creation_flags, device);
  }
  id.pd = default_domain;
  if (created == nullptr) {
    errno = cause;
    fail_to_pin(
        ((slot_size + inline_size) * options.send_depth) + (slot_size * options.receive_depth),
        creating_pair, device.name());
  }
  return {.native = own<ibv_destroy_qp>(created, parent, completions.native(), arrivals.native(),
                                        receives),
          .max_slices = slices,
          .inline_size = std::min(attributes.cap.max_inline_data, inline_size)};
}

}  // namespace rdmasio::detail
