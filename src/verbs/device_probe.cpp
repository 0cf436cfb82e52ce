#include <charconv>
#include <cstdlib>
#include <fstream>
#include <string>

#include "verbs/device_state.hpp"
#include "verbs/device_traits.hpp"

namespace rdmasio::detail {
namespace {

/// Both the capability flag and a trial allocation are needed. Broadcom's driver sets the flag
/// although its provider cannot allocate a window, and allocation also succeeds on devices whose
/// windows do not work.
bool allocates_windows(ibv_context& context, const ibv_device_attr& claims) {
  constexpr unsigned type_2 = IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B;
  if ((claims.device_cap_flags & type_2) == 0 || claims.max_mw <= 0) {
    return false;
  }
  ibv_pd* const domain = ibv_alloc_pd(&context);
  ibv_mw* const window = domain != nullptr ? ibv_alloc_mw(domain, IBV_MW_TYPE_2) : nullptr;
  // Running out of resources may be temporary, so it does not count as lack of support.
  const bool is_refused = window == nullptr && (errno == EOPNOTSUPP || errno == EPROTONOSUPPORT);
  if (window != nullptr) {
    ibv_dealloc_mw(window);
  }
  if (domain != nullptr) {
    ibv_dealloc_pd(domain);
  }
  return !is_refused;
}

}  // namespace

/// No API reports the version, but the library's file is named like libibverbs.so.1.14.44.0.
std::optional<unsigned> rdma_core_version() {
  constexpr std::string_view stem = "/libibverbs.so.1.";
  std::ifstream mappings("/proc/self/maps");
  unsigned version = 0;
  for (std::string line; version == 0 && std::getline(mappings, line);) {
    if (const std::size_t name = line.rfind(stem); name != std::string::npos) {
      const std::size_t dot = std::min(line.find('.', name + stem.size()), line.size() - 1);
      std::from_chars(line.data() + dot + 1, line.data() + line.size(), version);
    }
  }
  return version != 0 ? std::optional(version) : std::nullopt;
}

device_description describe_device(ibv_context& context) {
  static const unsigned version = rdma_core_version().value_or(0);
  const char* const scatter_to_cqe = std::getenv("MLX5_SCATTER_TO_CQE");
  device_description found{
      .is_iwarp = context.device->transport_type == IBV_TRANSPORT_IWARP,
      .has_safe_fork = ibv_is_fork_initialized() != IBV_FORK_DISABLED,
      .scatter_to_cqe_is_off = scatter_to_cqe != nullptr && std::string_view(scatter_to_cqe) == "0",
      .rdma_core_version = version};
  check(ibv_query_device_ex(&context, nullptr, &found.attributes), "query the device",
        ibv_get_device_name(context.device));
  found.allocates_windows = allocates_windows(context, found.attributes.orig_attr);
  return found;
}

}  // namespace rdmasio::detail
