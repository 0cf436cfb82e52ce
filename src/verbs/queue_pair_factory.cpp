#include "verbs/queue_pair_factory.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <rdmasio/buffers.hpp>
#include <utility>

#include "core/deferred_release.hpp"
#include "core/helper_pool.hpp"
#include "verbs/locked_memory.hpp"

namespace rdmasio::detail {
namespace {

constexpr std::string_view creating_pair = "create a queue pair";

/// The locked memory of the two queues on mlx5, whose requests are among the largest.
std::size_t approximate_size(const ibv_qp_cap& queues) {
  constexpr std::size_t send_header = 192;
  constexpr std::size_t block = 64;
  const std::size_t payload =
      std::max(queues.max_inline_data + std::size_t{4}, queues.max_send_sge * sizeof(ibv_sge));
  const std::size_t send_slot = (send_header + payload + block - 1) / block * block;
  return std::bit_ceil(send_slot * queues.max_send_wr) +
         std::bit_ceil(sizeof(ibv_sge) * queues.max_recv_sge * queues.max_recv_wr);
}

std::uint32_t usable_inline_size(const device_traits& traits,
                                 const device_state::queue_shape& wanted) {
  const std::uint32_t size = std::min(wanted.inline_size, traits.max_inline);
  constexpr std::uint32_t sge_size = sizeof(ibv_sge);
  return traits.inline_uses_sge_room ? std::min(size, sge_size * (std::max(wanted.slices, 4U) - 2))
                                     : size;
}

[[noreturn]] void fail_to_create(int cause, std::size_t size, const queue_options& options,
                                 const device_state& device) {
  if (cause == 0) {
    fail(
        error::exceeds_device_limit, creating_pair, device.name(),
        fmt::format("the provider refuses send_depth {} with receive_depth {}, and gives no reason",
                    options.send_depth, options.receive_depth));
  }
  errno = cause;
  fail_to_pin(size, creating_pair, device.name());
}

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

/// Returns null with `errno` set, or the queue pair with `attributes.cap` as granted. Broadcom's
/// provider refuses without setting `errno`, which is then zero.
ibv_qp* try_create(rdma_cm_id& id, ibv_qp_init_attr_ex& attributes, std::uint32_t flags) {
  // Some devices refuse the flags field even when it is zero.
  attributes.comp_mask = IBV_QP_INIT_ATTR_PD;
  attributes.comp_mask |= flags != 0 ? unsigned{IBV_QP_INIT_ATTR_CREATE_FLAGS} : 0;
  attributes.create_flags = flags;
  errno = 0;
  return rdma_create_qp_ex(&id, &attributes) == 0 ? std::exchange(id.qp, nullptr) : nullptr;
}

struct creation {
  ibv_qp* pair = nullptr;
  int first_error = 0;
};

/// Retries with smaller inline sizes, because no device attribute gives the limit, and a failed
/// creation does not say whether the inline size was the reason.
creation create_with_most_inline(rdma_cm_id& id, ibv_qp_init_attr_ex& attributes,
                                 std::uint32_t flags) {
  // These include the limits of bnxt_re (208, 96), irdma (101, 48), erdma (96) and siw (80).
  constexpr std::array<std::uint32_t, 10> fallbacks{208, 192, 128, 101, 96, 80, 64, 48, 32, 0};
  const ibv_qp_cap wanted = attributes.cap;
  creation made{.pair = try_create(id, attributes, flags), .first_error = errno};
  for (const std::uint32_t size : fallbacks) {
    if (made.pair == nullptr && errno != ENOMEM && size < wanted.max_inline_data) {
      attributes.cap = wanted;
      attributes.cap.max_inline_data = size;
      made.pair = try_create(id, attributes, flags);
    }
  }
  if (made.pair == nullptr) {
    attributes.cap = wanted;
  }
  return made;
}

/// Throws if the creation flags caused the failure, naming each flag that the device refuses alone.
void diagnose_flags(rdma_cm_id& id, const ibv_qp_init_attr_ex& attributes, std::uint32_t flags,
                    const device_state& device) {
  const auto accepts = [&](std::uint32_t trial_flags) {
    ibv_qp_init_attr_ex trial = attributes;
    ibv_qp* const created = create_with_most_inline(id, trial, trial_flags).pair;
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
                                     const queue_pair_plan& plan) {
  device_state& device = *domain.device();
  const queue_options& options = plan.options;
  const std::shared_ptr<ibv_pd> parent = domain.native();
  const std::uint32_t slices = std::min(options.max_slices, device.traits().max_slices);
  const device_state::queue_shape shape{
      options.send_depth, slices,
      std::min<std::uint32_t>(options.inline_size, max_unregistered_size)};
  const std::optional<std::uint32_t> known_inline_size = device.known_inline_size(shape);
  const std::uint32_t inline_size =
      known_inline_size.value_or(usable_inline_size(device.traits(), shape));

  ibv_qp_init_attr_ex attributes{};
  attributes.qp_context = to_context(plan.serial);
  attributes.send_cq = plan.send_cq.get();
  attributes.recv_cq = plan.receive_cq.get();
  attributes.srq = plan.srq.get();
  attributes.qp_type = id.qp_type;
  attributes.pd = parent.get();
  attributes.cap = {.max_send_wr = options.send_depth + spare_send_slots,
                    .max_recv_wr = plan.srq ? 0 : options.receive_depth,
                    .max_send_sge = slices,
                    .max_recv_sge = plan.srq ? 0 : slices,
                    .max_inline_data = inline_size};
  const std::size_t size = approximate_size(attributes.cap);

  const std::shared_ptr<ibv_mw> window =
      plan.wants_unbound_window ? domain.unbound_window() : nullptr;
  ibv_pd* const default_domain = id.pd;
  creation made;
  pin(device, [&] {
    made = create_with_most_inline(id, attributes, options.creation_flags);
    return made.pair;
  });
  const int cause = errno;
  if (made.pair == nullptr && options.creation_flags != 0 && cause != ENOMEM) {
    diagnose_flags(id, attributes, options.creation_flags, device);
  }
  id.pd = default_domain;
  if (made.pair == nullptr) {
    fail_to_create(cause, size, options, device);
  }
  created_queue_pair created{
      .native = own<ibv_destroy_qp>(made.pair, parent, plan.send_cq, plan.receive_cq, plan.srq,
                                    plan.cq_room, window),
      .unbound_window = window.get(),
      .max_slices = slices,
      .inline_size = std::min(attributes.cap.max_inline_data, inline_size)};
  // A smaller size that was tried only because of a transient failure is not the device's limit.
  const bool is_limit =
      created.inline_size == inline_size || made.first_error == 0 || made.first_error == EINVAL;
  if (!known_inline_size && created.inline_size < shape.inline_size && is_limit) {
    device.remember_inline_size(shape, created.inline_size);
    created.is_first_with_less_inline = true;
  }
  return created;
}

void dispose_of(std::shared_ptr<ibv_qp> stopped, const device_traits& traits,
                std::uint32_t host) noexcept {
  if (traits.destroy_may_block) {
    // If no helper thread can start, the QP is destroyed here, which is slow but safe.
    attempt(
        [&] { run_on_helper("destroy " + std::to_string(host), [last = std::move(stopped)] {}); });
  } else if (traits.commands_sleep && traits.destroys_beside_polling) {
    release_later(std::move(stopped));
  }
}

}  // namespace rdmasio::detail
