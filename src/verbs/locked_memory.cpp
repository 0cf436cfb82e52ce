#include "verbs/locked_memory.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <string>

#include "core/failure.hpp"
#include "verbs/growth_budget.hpp"

namespace rdmasio::detail {
namespace {

constexpr std::string_view allocating = "allocate memory";

/// A figure from /proc/meminfo, or zero.
std::size_t memory_figure(std::string_view name) {
  std::ifstream figures("/proc/meminfo");
  for (std::string word; figures >> word;) {
    if (std::size_t value = 0; word == name && figures >> value) {
      return value;
    }
  }
  return 0;
}

std::string huge_page_shortage(std::size_t size) {
  const std::size_t page = page_size(page_kind::huge);
  const std::size_t free = memory_figure("HugePages_Free:");
  return fmt::format(
      "{} huge pages of {} KiB are needed, and {} are free; raise the sysctl vm.nr_hugepages",
      size / page, page / 1024, free - std::min(free, memory_figure("HugePages_Rsvd:")));
}

}  // namespace

std::size_t page_size(page_kind kind) {
  if (kind != page_kind::huge) {
    return static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  }
  const std::size_t kibibytes = memory_figure("Hugepagesize:");
  if (kibibytes == 0) {
    fail(error::not_supported, allocating, {},
         "the kernel has no huge pages: it lacks the sysctl vm.nr_hugepages");
  }
  return kibibytes * 1024;
}

std::size_t in_whole_pages(std::size_t size, page_kind kind) {
  const std::size_t page = page_size(kind);
  return std::max(size, (size + page - 1) / page * page);
}

std::shared_ptr<void> map_pages(std::size_t size, page_kind kind, const device_state& device) {
  const bool is_huge = kind == page_kind::huge;
  const std::size_t length = in_whole_pages(size, kind);
  void* const pages =
      mmap(nullptr, length, kind == page_kind::inaccessible ? PROT_NONE : PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS | (is_huge ? MAP_HUGETLB : 0), -1, 0);
  if (pages == MAP_FAILED) {
    const error_code cause = system_error_from(-1);
    fail(cause, allocating, device.name(),
         is_huge ? huge_page_shortage(length) : fmt::format("{} bytes", size));
  }
  std::shared_ptr<void> mapping(pages, [length](void* start) { munmap(start, length); });
  if (device.traits().fork_moves_pinned_pages) {
    check(madvise(pages, length, MADV_DONTFORK), allocating, device.name());
  }
  return mapping;
}

bool is_shortage(const error_code& code) noexcept {
  return code == error::locked_memory_limit || code == asio::error::no_memory;
}

void fail_to_pin(std::size_t size, std::string_view step, std::string_view device) {
  const error_code cause = system_error_from(-1);
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  // A limit of zero is EPERM.
  const bool refused = cause == asio::error::no_memory ||
                       (cause == asio::error::no_permission && limit.rlim_cur == 0);
  if (refused) {
    note_refused_lock(size);
  }
  if (refused && limit.rlim_cur != RLIM_INFINITY) {
    fail(error::locked_memory_limit, step, device,
         fmt::format("{} more bytes are needed; the limit is {} bytes, and every registration "
                     "counts against it",
                     size, limit.rlim_cur));
  }
  if (cause == asio::error::operation_not_supported) {
    fail(error::not_supported, step, device, "the device's provider refuses it");
  }
  if (cause == asio::error::fault) {
    fail(cause, step, device,
         "the memory is not all mapped, or is read-only and must be given as a const_buffer");
  }
  fail(cause, step, device, refused ? fmt::format("{} bytes", size) : "");
}

}  // namespace rdmasio::detail
