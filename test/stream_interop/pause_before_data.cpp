// Preloaded into a program that uses rsockets, it stops that before its first read or write.
#include <dlfcn.h>
#include <sys/types.h>

#include <csignal>
#include <cstddef>
#include <utility>

namespace {

void pause_once() {
  static bool has_paused = false;
  if (!std::exchange(has_paused, true)) std::raise(SIGSTOP);
}

template <class Bytes>
ssize_t pause_and_call(const char* name, int socket, Bytes* bytes, std::size_t size, int flags) {
  static const auto stock =
      reinterpret_cast<ssize_t (*)(int, Bytes*, std::size_t, int)>(dlsym(RTLD_NEXT, name));
  pause_once();
  return stock(socket, bytes, size, flags);
}

}  // namespace

extern "C" ssize_t rsend(int socket, const void* bytes, std::size_t size, int flags) {
  return pause_and_call("rsend", socket, bytes, size, flags);
}

extern "C" ssize_t rrecv(int socket, void* bytes, std::size_t size, int flags) {
  return pause_and_call("rrecv", socket, bytes, size, flags);
}
