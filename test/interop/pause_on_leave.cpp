// Preloaded into mckey, it stops the process until SIGCONT when it is about to leave its group.
// mckey's sender leaves and destroys its queue pair without waiting for its sends, and Soft-RoCE
// discards those that its worker has not reached.

#include <dlfcn.h>
#include <rdma/rdma_cma.h>

#include <csignal>

int rdma_leave_multicast(rdma_cm_id* id, sockaddr* addr) {
  if (std::raise(SIGSTOP) != 0) return -1;
  void* const real = dlsym(RTLD_NEXT, "rdma_leave_multicast");
  return reinterpret_cast<decltype(&rdma_leave_multicast)>(real)(id, addr);
}
