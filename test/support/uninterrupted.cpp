#include "support/uninterrupted.hpp"

#include <atomic>
#include <ctime>
#include <rdmasio/context.hpp>

namespace rdmasio::test {
namespace {

/// The coarse clock, which only time slices read, stands still unless this is zero.
constinit std::atomic<unsigned> instances = 0;

}  // namespace

uninterrupted::uninterrupted(boost::asio::io_context& io) {
  configure(io, {.background_progress = false});
  ++instances;
}

uninterrupted::~uninterrupted() { --instances; }

}  // namespace rdmasio::test

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming,misc-use-internal-linkage):
// the linker's names
extern "C" int __real_clock_gettime(clockid_t clock, timespec* now);

extern "C" int __wrap_clock_gettime(clockid_t clock, timespec* now) {
  // Relaxed, so that ThreadSanitizer sees no ordering between threads that read a clock.
  if (clock == CLOCK_MONOTONIC_COARSE &&
      rdmasio::test::instances.load(std::memory_order_relaxed) != 0) {
    *now = {};
    return 0;
  }
  return __real_clock_gettime(clock, now);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming,misc-use-internal-linkage)
