// Linked into the command. A check's process fails if the fabric has recorded a violation, and with
// RDMASIO_TEST_VENDOR every device claims to be that vendor's, so that the assumptions are wrong.
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "fabric/fabric.hpp"

namespace {

void fail_on_violations() {
  const std::vector<std::string> found = rdmasio::fabric::violations();
  for (const std::string& each : found) std::fprintf(stderr, "violation: %s\n", each.c_str());
  if (!found.empty()) std::_Exit(3);
}

[[maybe_unused]] const int registered = std::at_quick_exit(fail_on_violations);

const char* const vendor = std::getenv("RDMASIO_TEST_VENDOR");
decltype(verbs_context::query_device_ex) true_query = nullptr;

int query_with_vendor(ibv_context* context, const ibv_query_device_ex_input* input,
                      ibv_device_attr_ex* attributes, std::size_t size) {
  const int result = true_query(context, input, attributes, size);
  attributes->orig_attr.vendor_id = static_cast<std::uint32_t>(std::stoul(vendor, nullptr, 16));
  return result;
}

}  // namespace

// The linker's names for a wrapped function.
ibv_context** true_devices(int* count) __asm__("__real_rdma_get_devices");
// NOLINTNEXTLINE(misc-use-internal-linkage)
ibv_context** devices_with_vendor(int* count) __asm__("__wrap_rdma_get_devices");

ibv_context** devices_with_vendor(int* count) {
  ibv_context** const list = true_devices(count);
  for (ibv_context** each = list; vendor && each && *each; ++each) {
    auto& query = verbs_get_ctx(*each)->query_device_ex;
    if (query != query_with_vendor) true_query = query;
    query = query_with_vendor;
  }
  return list;
}

// The command makes these calls, but the library does not, so the fabric lacks them. Without a list
// there is no device to pass to the others.
extern "C" {
ibv_device** ibv_get_device_list(int* /*num_devices*/) {
  errno = ENOSYS;
  return nullptr;
}
void ibv_free_device_list(ibv_device** /*list*/) { std::abort(); }
}
