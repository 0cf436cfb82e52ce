// Preloaded into a program that uses rsockets, it stops that before its first shutdown or close.
#include <dlfcn.h>

#include <csignal>
#include <utility>

extern "C" int rshutdown(int socket, int how) {
  static const auto stock = reinterpret_cast<int (*)(int, int)>(dlsym(RTLD_NEXT, "rshutdown"));
  static bool has_paused = false;
  if (!std::exchange(has_paused, true)) std::raise(SIGSTOP);
  return stock(socket, how);
}
