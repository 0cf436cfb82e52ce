// Preloaded into a program, it makes Soft-RoCE or Soft-iWARP describe itself, refuse and report as
// the profile that RDMASIO_SHIM_PROFILE names. It aborts on a request that would do harm there.

#include <dlfcn.h>
#include <rdma/rdma_cma.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>

#include "fabric/profiles.hpp"

namespace fabric = rdmasio::fabric;

namespace {

constexpr std::uint32_t ece_vendor = 0x15b3;

const fabric::profile& rules() {
  static const fabric::profile& chosen = []() -> const fabric::profile& {
    const char* const name = std::getenv("RDMASIO_SHIM_PROFILE");
    return fabric::profile_named(name != nullptr ? name : "");
  }();
  return chosen;
}

bool is_iwarp() { return rules().kind == fabric::transport::iwarp; }

bool is_covered(const ibv_context* context) {
  return context != nullptr &&
         (context->device->transport_type == IBV_TRANSPORT_IWARP) == is_iwarp();
}

template <class Function>
Function* next_definition(Function& /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

struct shim_state {
  std::mutex mutex;
  std::map<const ibv_qp*, ibv_qp_cap> sizes;  // As asked for: the soft devices grant more.
  ibv_context_ops provider{};
  decltype(verbs_context::query_device_ex) provider_query = nullptr;
  std::atomic<unsigned> requests = 0;
  std::atomic<unsigned> inline_requests = 0;
};

shim_state& state() {
  static auto* const instance = new shim_state;  // The program's threads may outlive main.
  return *instance;
}

[[gnu::destructor]] void print_totals() {
  if (state().requests != 0) {
    std::fprintf(stderr, "as %s, the shim passed %u requests, %u of them inline\n",
                 std::getenv("RDMASIO_SHIM_PROFILE"), state().requests.load(),
                 state().inline_requests.load());
  }
}

/// The status that the post returns.
int judge(const ibv_qp& qp, const fabric::verdict& found) {
  if (found.harm != nullptr) {
    std::fprintf(stderr, "shim: this provider %s\n", found.harm);
    std::abort();
  }
  const bool is_late = qp.state == IBV_QPS_ERR && rules().after_error == fabric::late_post::refused;
  const int error = is_late ? EINVAL : found.error;
  return rules().negates_errors ? -error : error;
}

ibv_qp_cap sizes_of(const ibv_qp* qp) {
  const std::scoped_lock lock(state().mutex);
  return state().sizes.at(qp);
}

int post_send(ibv_qp* qp, ibv_send_wr* chain, ibv_send_wr** refused) {
  const ibv_qp_cap sizes = sizes_of(qp);
  for (ibv_send_wr* each = chain; each != nullptr; each = each->next) {
    ibv_send_wr request = *each;
    request.next = nullptr;
    // The library spares only a known Soft-iWARP the empty reads that can end its connection.
    if (is_iwarp() && request.opcode == IBV_WR_RDMA_READ && fabric::size_of(request) == 0) {
      request.opcode = IBV_WR_RDMA_WRITE;
      request.num_sge = 0;
    }
    int status = judge(*qp, fabric::check_send(rules(), sizes, *chain, *each));
    status = status != 0 ? status : state().provider.post_send(qp, &request, refused);
    if (status != 0) {
      *refused = each;
      return status;
    }
    ++state().requests;
    state().inline_requests += (request.send_flags & IBV_SEND_INLINE) != 0 ? 1 : 0;
  }
  return 0;
}

int post_recv(ibv_qp* qp, ibv_recv_wr* chain, ibv_recv_wr** refused) {
  for (const ibv_recv_wr* each = chain; each != nullptr; each = each->next) {
    if (const int status = judge(*qp, fabric::check_receive(rules(), *chain, *each))) {
      *refused = chain;
      return status;
    }
  }
  return state().provider.post_recv(qp, chain, refused);
}

int query_device_ex(ibv_context* context, const ibv_query_device_ex_input* input,
                    ibv_device_attr_ex* attributes, std::size_t size) {
  const int status = state().provider_query(context, input, attributes, size);
  fabric::describe(rules(), attributes->orig_attr);
  return status;
}

/// The calls that verbs.h makes inline go through the context's tables.
void cover(ibv_context& context) {
  const std::scoped_lock lock(state().mutex);
  if (context.ops.post_send == post_send) return;
  state().provider = context.ops;
  state().provider_query = std::exchange(verbs_get_ctx(&context)->query_device_ex, query_device_ex);
  context.ops.post_send = post_send;
  context.ops.post_recv = post_recv;
  if (rules().windows == fabric::window_support::flag_only) context.ops.alloc_mw = nullptr;
}

/// Turns an event of Soft-iWARP's into the driver's.
void translate(rdma_cm_event& event) {
  rdma_conn_param& peer = event.param.conn;
  if (peer.private_data != nullptr) peer.private_data_len += rules().private_data_excess;
  if (event.event == RDMA_CM_EVENT_REJECTED && rules().names_rejects) {
    event.status = -ECONNREFUSED;
  } else if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
    if (rules().hides_incoming_depth) peer.responder_resources = 0;
  } else if (rules().depths == fabric::reply_depths::as_specified) {
    std::swap(peer.responder_resources, peer.initiator_depth);
  } else if (rules().depths == fabric::reply_depths::zero) {
    peer.responder_resources = peer.initiator_depth = 0;
  }
}

}  // namespace

ibv_context** rdma_get_devices(int* num_devices) {
  ibv_context** const list = next_definition(rdma_get_devices, __func__)(num_devices);
  for (ibv_context** each = list; each != nullptr && *each != nullptr; ++each) {
    if (is_covered(*each)) cover(**each);
  }
  return list;
}

int rdma_create_qp_ex(rdma_cm_id* id, ibv_qp_init_attr_ex* qp_init_attr) {
  const ibv_qp_cap wanted = qp_init_attr->cap;
  const int error =
      is_covered(id->verbs) ? fabric::check_creation(rules(), qp_init_attr->qp_type, wanted) : 0;
  if (error > 0) errno = error;
  if (error != 0 || next_definition(rdma_create_qp_ex, __func__)(id, qp_init_attr) != 0) return -1;
  const std::scoped_lock lock(state().mutex);
  state().sizes[id->qp] = qp_init_attr->cap = wanted;
  return 0;
}

int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  const int status = next_definition(rdma_get_cm_event, __func__)(channel, event);
  if (status == 0 && is_iwarp() && is_covered((*event)->id->verbs)) translate(**event);
  return status;
}

int ibv_query_ece(ibv_qp* qp, ibv_ece* ece) {
  if (!is_covered(qp->context) || rules().ece == fabric::ece_support::none) return EOPNOTSUPP;
  *ece = {.vendor_id = ece_vendor, .options = 0, .comp_mask = 0};
  return 0;
}

int ibv_set_ece(ibv_qp* qp, ibv_ece* /*ece*/) {
  const bool has_ece = is_covered(qp->context) && rules().ece == fabric::ece_support::full;
  return has_ece ? 0 : (errno = EOPNOTSUPP);
}
