// Soft-iWARP drops a rejection's data if TCP merges it with the FIN that follows. Within one
// machine that happens when the rejection overtakes the client's own `rdma_connect`, which still
// holds the socket. So here a rejection waits until this process's connects have returned, unless
// they hang.
#include <rdma/rdma_cma.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace {

std::atomic<int>& running_connects() {
  static constinit std::atomic<int> count = 0;
  return count;
}

}  // namespace

// NOLINTBEGIN(*-reserved-identifier,*-identifier-naming): the linker's names
extern "C" {

int __real_rdma_connect(rdma_cm_id* id, rdma_conn_param* parameters);
int __real_rdma_reject(rdma_cm_id* id, const void* data, std::uint8_t size);
int __wrap_rdma_connect(rdma_cm_id* id, rdma_conn_param* parameters);
int __wrap_rdma_reject(rdma_cm_id* id, const void* data, std::uint8_t size);

int __wrap_rdma_connect(rdma_cm_id* id, rdma_conn_param* parameters) {
  ++running_connects();
  const int result = __real_rdma_connect(id, parameters);
  --running_connects();
  return result;
}

int __wrap_rdma_reject(rdma_cm_id* id, const void* data, std::uint8_t size) {
  using clock = std::chrono::steady_clock;
  const auto limit = clock::now() + std::chrono::milliseconds(250);
  while (running_connects() != 0 && clock::now() < limit) {
    std::this_thread::yield();
  }
  return __real_rdma_reject(id, data, size);
}

}  // extern "C"
// NOLINTEND(*-reserved-identifier,*-identifier-naming)
