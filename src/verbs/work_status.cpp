#include "verbs/work_status.hpp"

#include <boost/asio/error.hpp>

namespace rdmasio::detail {

error_code code_for(ibv_wc_status status, bool is_receive) noexcept {
  switch (status) {
    case IBV_WC_WR_FLUSH_ERR:
    case IBV_WC_REM_ABORT_ERR:
      return boost::asio::error::connection_reset;
    case IBV_WC_RETRY_EXC_ERR:
    case IBV_WC_RESP_TIMEOUT_ERR:
      return boost::asio::error::timed_out;
    case IBV_WC_RNR_RETRY_EXC_ERR:
      return error::receiver_not_ready;
    case IBV_WC_REM_ACCESS_ERR:
    case IBV_WC_LOC_ACCESS_ERR:
      return error::remote_access_denied;
    // For a receive buffer that is too short, hardware reports `IBV_WC_LOC_LEN_ERR`, and Soft-RoCE
    // `IBV_WC_LOC_QP_OP_ERR`.
    case IBV_WC_LOC_LEN_ERR:
    case IBV_WC_LOC_QP_OP_ERR:
      return is_receive ? error::message_too_long : error::device_failure;
    case IBV_WC_REM_INV_REQ_ERR:
    case IBV_WC_REM_OP_ERR:
      return error::remote_operation_failed;
    default:
      return error::device_failure;
  }
}

diagnostics fault_in(const device_notice& notice, object_serial subject,
                     const completion_queue& completions, std::string_view device) {
  const auto fault = [&](error_code code, const char* step) {
    return diagnostics{code, step, std::string(device), ibv_event_type_str(notice.type)};
  };
  if (notice.what == device_notice::kind::removed) {
    return {error::device_removed, "use the device", std::string(device)};
  }
  if (notice.what != device_notice::kind::verbs_event || notice.type == IBV_EVENT_COMM_EST) {
    return {};
  }
  if (notice.type == IBV_EVENT_DEVICE_FATAL || notice.subject == completions.serial()) {
    return fault(error::device_failure, "use the device");
  }
  if (notice.subject != subject) {
    return {};
  }
  return fault(notice.type == IBV_EVENT_QP_ACCESS_ERR ? error_code(error::remote_access_denied)
                                                      : boost::asio::error::connection_reset,
               "serve the peer");
}

}  // namespace rdmasio::detail
