// The text for each code: the enumerator's name.
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <array>
#include <cstddef>
#include <cstring>
#include <span>

namespace rdmasio::fabric {
namespace {

/// By reference, since loading an enumeration that is out of range is undefined.
template <class Code>
const char* name_of(const Code& code, std::span<const char* const> names, const char* unknown) {
  unsigned index = 0;
  static_assert(sizeof code == sizeof index);
  std::memcpy(&index, &code, sizeof index);
  return index < names.size() ? names[index] : unknown;
}

constexpr std::array cm_events{"RDMA_CM_EVENT_ADDR_RESOLVED",   "RDMA_CM_EVENT_ADDR_ERROR",
                               "RDMA_CM_EVENT_ROUTE_RESOLVED",  "RDMA_CM_EVENT_ROUTE_ERROR",
                               "RDMA_CM_EVENT_CONNECT_REQUEST", "RDMA_CM_EVENT_CONNECT_RESPONSE",
                               "RDMA_CM_EVENT_CONNECT_ERROR",   "RDMA_CM_EVENT_UNREACHABLE",
                               "RDMA_CM_EVENT_REJECTED",        "RDMA_CM_EVENT_ESTABLISHED",
                               "RDMA_CM_EVENT_DISCONNECTED",    "RDMA_CM_EVENT_DEVICE_REMOVAL",
                               "RDMA_CM_EVENT_MULTICAST_JOIN",  "RDMA_CM_EVENT_MULTICAST_ERROR",
                               "RDMA_CM_EVENT_ADDR_CHANGE",     "RDMA_CM_EVENT_TIMEWAIT_EXIT"};
static_assert(cm_events.size() == RDMA_CM_EVENT_TIMEWAIT_EXIT + 1);

constexpr std::array statuses{
    "SUCCESS",          "LOC_LEN_ERR",       "LOC_QP_OP_ERR",     "LOC_EEC_OP_ERR",
    "LOC_PROT_ERR",     "WR_FLUSH_ERR",      "MW_BIND_ERR",       "BAD_RESP_ERR",
    "LOC_ACCESS_ERR",   "REM_INV_REQ_ERR",   "REM_ACCESS_ERR",    "REM_OP_ERR",
    "RETRY_EXC_ERR",    "RNR_RETRY_EXC_ERR", "LOC_RDD_VIOL_ERR",  "REM_INV_RD_REQ_ERR",
    "REM_ABORT_ERR",    "INV_EECN_ERR",      "INV_EEC_STATE_ERR", "FATAL_ERR",
    "RESP_TIMEOUT_ERR", "GENERAL_ERR"};
static_assert(statuses.size() == IBV_WC_GENERAL_ERR + 1);

constexpr std::array async_events{"CQ_ERR",
                                  "QP_FATAL",
                                  "QP_REQ_ERR",
                                  "QP_ACCESS_ERR",
                                  "COMM_EST",
                                  "SQ_DRAINED",
                                  "PATH_MIG",
                                  "PATH_MIG_ERR",
                                  "DEVICE_FATAL",
                                  "PORT_ACTIVE",
                                  "PORT_ERR",
                                  "LID_CHANGE",
                                  "PKEY_CHANGE",
                                  "SM_CHANGE",
                                  "SRQ_ERR",
                                  "SRQ_LIMIT_REACHED",
                                  "QP_LAST_WQE_REACHED",
                                  "CLIENT_REREGISTER",
                                  "GID_CHANGE",
                                  "WQ_FATAL"};
static_assert(async_events.size() == IBV_EVENT_WQ_FATAL + 1);

}  // namespace

extern "C" {

const char* rdma_event_str(rdma_cm_event_type event) {
  return name_of(event, cm_events, "UNKNOWN EVENT");
}

const char* ibv_wc_status_str(ibv_wc_status status) { return name_of(status, statuses, "unknown"); }

const char* ibv_event_type_str(ibv_event_type event) {
  return name_of(event, async_events, "unknown");
}

}  // extern "C"

}  // namespace rdmasio::fabric
