// Stops the coarse clock for the programs that callgrind counts. Callgrind makes handlers about a
// hundred times slower, so the dispatcher's time slices would otherwise end at random. It also
// hides the vDSO, and would count each reading as a system call.
#include <ctime>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming,misc-use-internal-linkage):
// the linker's names
extern "C" int __real_clock_gettime(clockid_t clock, timespec* now);

extern "C" int __wrap_clock_gettime(clockid_t clock, timespec* now) {
  if (clock != CLOCK_MONOTONIC_COARSE) {
    return __real_clock_gettime(clock, now);
  }
  *now = {};
  return 0;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming,misc-use-internal-linkage)
