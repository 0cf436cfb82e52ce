// `std::atomic::wait` has no time limit. It also spins and yields first, which starves the thread
// that it waits for if both are on one processor.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <ctime>

namespace rdmasio::detail {

/// Sleeps if `word` holds `value`, for at most `limit` unless that is null. It may return early.
inline void futex_wait(std::atomic<int>& word, int value, const timespec* limit) noexcept {
  const int saved = errno;
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, limit, nullptr, 0);
  errno = saved;
}

inline void futex_wake_one(std::atomic<int>& word) noexcept {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0);
}

}  // namespace rdmasio::detail
