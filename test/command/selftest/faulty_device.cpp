// Preloaded, it makes a provider misbehave: a send with immediate data has a wrong byte, a write
// with immediate data hangs, and a fetch-and-add crashes.
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace {

// Only Soft-RoCE, of which a guest has one device, is made faulty.
decltype(ibv_context_ops::post_send) true_post = nullptr;

int faulty_post(ibv_qp* qp, ibv_send_wr* chain, ibv_send_wr** refused) {
  for (const ibv_send_wr* each = chain; each != nullptr; each = each->next) {
    if (each->opcode == IBV_WR_SEND_WITH_IMM) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): verbs carry addresses as integers
      reinterpret_cast<unsigned char*>(each->sg_list->addr)[7] ^= 1U;
    } else if (each->opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
      for (;;) pause();
    } else if (each->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
      std::fputs("the provider's last words\n", stderr);
      std::abort();
    }
  }
  return true_post(qp, chain, refused);
}

}  // namespace

ibv_context* ibv_open_device(ibv_device* device) {
  void* const real = dlsym(RTLD_NEXT, "ibv_open_device");
  ibv_context* const context = reinterpret_cast<decltype(&ibv_open_device)>(real)(device);
  if (context != nullptr && device->transport_type == IBV_TRANSPORT_IB) {
    true_post = context->ops.post_send;
    context->ops.post_send = faulty_post;
  }
  return context;
}
