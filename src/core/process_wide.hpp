// Objects of which the process has one.
#pragma once

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <new>
#include <utility>

namespace rdmasio::detail {

/// The one `T`, made on first use. It is never destroyed, because the library's threads and the
/// closing of sockets at exit go on after `main`.
template <class T>
T& never_destroyed() {
  alignas(T) static std::array<std::byte, sizeof(T)> storage;
  static T* const instance = new (storage.data()) T;
  return *instance;
}

/// The same for a `T` that has threads or locks. A forked child has none of the parent's threads,
/// and one of them may have held a lock, so the child starts with a new `T`.
template <class T>
T& renewed_by_fork() {
  static T* const instance = [] {
    T* const first = &never_destroyed<T>();
    pthread_atfork(nullptr, nullptr, [] { new (&never_destroyed<T>()) T; });
    return first;
  }();
  return *instance;
}

/// Takes `object` and never destroys it, for what a forked child has inherited and must not touch.
template <class T>
void leave_undestroyed(T object) {
  alignas(T) std::array<std::byte, sizeof(T)> storage{};
  new (storage.data()) T(std::move(object));
}

/// Tells whether the process has been forked since this was made.
class fork_detector {
 public:
  fork_detector() noexcept {
    [[maybe_unused]] static const int registered =
        pthread_atfork([] { ++forks; }, nullptr, [] { ++generation; });
  }

  [[nodiscard]] bool is_in_child() const noexcept { return generation_at_start_ != generation; }

  /// Whether this is the parent or the child of a fork since then.
  [[nodiscard]] bool has_forked() const noexcept { return forks_at_start_ != forks; }

 private:
  static inline unsigned generation = 0;  // Changes only in a child, while that has one thread.
  static inline std::atomic<unsigned> forks = 0;

  unsigned generation_at_start_ = generation;
  unsigned forks_at_start_ = forks;
};

}  // namespace rdmasio::detail
