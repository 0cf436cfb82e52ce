#include "verbs/pinning_errors.hpp"

#include <algorithm>
#include <bit>
#include <sstream>
#include <string>

#include "core/proc_files.hpp"
#include "core/shortage.hpp"
#include "verbs/growth_budget.hpp"
#include "verbs/locked_memory.hpp"
#include "verbs/locked_memory_limit.hpp"

namespace rdmasio::detail {
namespace {

/// One line of /proc/self/maps.
struct mapping {
  explicit mapping(const std::string& line) {
    std::istringstream fields(line);
    std::string skipped;
    char dash = 0;
    fields >> std::hex >> start >> dash >> end >> rights >> skipped >> skipped >> skipped;
    std::getline(fields >> std::ws, file);
  }

  [[nodiscard]] bool allows(char right) const { return rights.find(right) != std::string::npos; }

  std::uintptr_t start = 0;
  std::uintptr_t end = 0;
  std::string rights;
  std::string file;
};

/// The causes of `EFAULT` in the kernel's `pin_user_pages`.
std::string explain_fault(asio::const_buffer memory, bool is_writable) {
  const auto first = std::bit_cast<std::uintptr_t>(memory.data());
  std::uintptr_t next = first;
  std::string suspect;
  const std::vector<std::string> lines = lines_of("/proc/self/maps");
  for (const std::string& line : lines) {
    const mapping each(line);
    if (each.end <= next) {
      continue;
    }
    if (next - first >= memory.size() || each.start > next) {
      break;
    }
    if (!each.allows('r')) {
      return fmt::format(
          "the memory at {:#x} is mapped without access; if it is a GPU's, register "
          "a dma_buf, or load its peer-memory module",
          next);
    }
    if (is_writable && !each.allows('w')) {
      return fmt::format("the memory at {:#x} is read-only, and must be given as a const_buffer",
                         next);
    }
    if (each.file.starts_with('/') && (suspect.empty() || each.allows('s'))) {
      suspect = each.file;
    }
    next = each.end;
  }
  if (!lines.empty() && next - first < memory.size()) {
    return fmt::format("nothing is mapped at {:#x}", next);
  }
  if (suspect.empty()) {
    return "the kernel cannot pin this memory";
  }
  return fmt::format(
      "the kernel cannot pin this mapping of {}; it refuses a device's memory, pages "
      "beyond the end of a file, and shared writable pages of a file on disk",
      suspect);
}

/// The size of a queue is an estimate, and other threads may have released memory since the call.
/// So the limit is ruled out only if it is not near.
bool is_near(std::uint64_t limit, std::uint64_t locked, std::size_t size) {
  const std::uint64_t margin = std::min<std::uint64_t>(limit / 2, std::uint64_t{8} << 20U);
  return size >= limit || locked + size + margin > limit;
}

[[noreturn]] void fail_for_memory(std::size_t size, std::string_view step,
                                  std::string_view device) {
  const std::optional<std::uint64_t> limit = locked_memory_limit();
  const std::uint64_t locked =
      std::max<std::uint64_t>(figure_in("/proc/self/status", "VmPin:") * 1024, registered_bytes());
  // A provider maps each queue that it creates.
  const std::string unmappable = limit && locked + size > *limit ? "" : explain_mapping_limit(0);
  if (!unmappable.empty()) {
    fail(asio::error::no_memory, step, device, unmappable);
  }
  note_refused_lock(size);
  if (limit && is_near(*limit, locked, size)) {
    fail(error::locked_memory_limit, step, device,
         fmt::format("{} more bytes are needed; the limit is {} bytes, and {} are locked", size,
                     *limit, locked));
  }
  fail(asio::error::no_memory, step, device,
       fmt::format("{} bytes; the locked-memory limit is not the cause, so the kernel is out of "
                   "memory, or the device has no room for another",
                   size));
}

[[noreturn]] void fail_with(const error_code& cause, std::size_t size, std::string_view step,
                            std::string_view device) {
  // A limit of zero is `EPERM`.
  if (cause == asio::error::no_memory ||
      (cause == asio::error::no_permission && locked_memory_limit() == 0U)) {
    fail_for_memory(size, step, device);
  }
  if (cause == asio::error::operation_not_supported) {
    fail(error::not_supported, step, device, "the device's provider refuses it");
  }
  fail_call(cause, step, device);
}

}  // namespace

void fail_to_pin(std::size_t size, std::string_view step, std::string_view device) {
  fail_with(system_error_from(-1), size, step, device);
}

void fail_to_register(asio::const_buffer memory, bool is_writable, std::string_view step,
                      const device_state& device) {
  const error_code cause = system_error_from(-1);
  if (cause == asio::error::fault) {
    fail(cause, step, device.name(), explain_fault(memory, is_writable));
  }
  const std::uint64_t page = page_size(page_kind::normal);
  const std::uint64_t by_pages = device.traits().max_region_pages * page;
  const std::uint64_t lead = std::bit_cast<std::uintptr_t>(memory.data()) % page;
  const std::uint64_t stated = device.attributes().max_mr_size;
  const bool has_too_many_pages = by_pages != 0 && memory.size() > by_pages - lead;
  if (has_too_many_pages || (stated != 0 && memory.size() > stated)) {
    fail(error::exceeds_device_limit, step, device.name(),
         fmt::format("{} bytes; the largest region is {} bytes, in whole pages, so register it in "
                     "parts",
                     memory.size(), has_too_many_pages ? by_pages : stated));
  }
  fail_with(cause, memory.size(), step, device.name());
}

}  // namespace rdmasio::detail
