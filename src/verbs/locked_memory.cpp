#include "verbs/locked_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string>

#include "core/failure.hpp"
#include "core/proc_files.hpp"
#include "core/shortage.hpp"

namespace rdmasio::detail {
namespace {

constexpr std::string_view allocating = "allocate memory";

std::size_t memory_figure(std::string_view name) { return figure_in("/proc/meminfo", name); }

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
    std::string limit = explain_mapping_limit(length);
    if (limit.empty()) {
      limit = is_huge ? huge_page_shortage(length) : "the machine cannot provide that much";
    }
    fail(cause, allocating, device.name(), fmt::format("{} bytes; {}", size, limit));
  }
  const bool stays_with_parent = device.traits().fork_moves_pinned_pages;
  std::shared_ptr<void> mapping(pages, [=, forks = fork_detector()](void* start) {
    if (!stays_with_parent || !forks.is_in_child()) {  // A child may have used the gap since.
      munmap(start, length);
    }
  });
  if (stays_with_parent) {
    check(madvise(pages, length, MADV_DONTFORK), allocating, device.name());
  }
  return mapping;
}

bool is_shortage(const error_code& code) noexcept {
  return code == error::locked_memory_limit || code == asio::error::no_memory;
}

}  // namespace rdmasio::detail
