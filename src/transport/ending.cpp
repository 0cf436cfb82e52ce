#include "transport/ending.hpp"

#include "core/failure.hpp"

namespace rdmasio::detail {
namespace {

bool is_disconnect(const error_code& code) noexcept {
  return code == asio::error::eof || code == asio::error::connection_reset;
}

/// The cause as the QP, the connection manager and the device show it.
ending of_connection(const ending_evidence& evidence) noexcept {
  ending result{evidence.first->code, evidence.first};
  // A delivery read that Soft-iWARP garbles also raises an event, which may have come first.
  const bool is_garbled_answer =
      evidence.is_delivery_confirmed &&
      (result.code == asio::error::connection_reset || result.code == error::remote_access_denied);
  if (is_garbled_answer) {
    result = {asio::error::eof, nullptr, "this side disconnected"};
  }
  // A failed request can complete after the disconnect that it caused. One that timed out is
  // instead a result of the disconnect.
  const diagnostics* const request = evidence.failed_request;
  if (request != nullptr && request->code != asio::error::timed_out && is_disconnect(result.code)) {
    result = {request->code, request};
  }
  if (evidence.is_device_removed && may_be_caused_by_removal(result.code)) {
    result = {error::device_removed};
  }
  if (evidence.is_handshake && result.code == asio::error::eof) {
    result.code = asio::error::connection_reset;
  }
  if (result.code != asio::error::eof) {
    result.close_status = result.code;
  } else if (evidence.has_unproven_sends) {
    result.close_status = error::undelivered;
  }
  return result;
}

/// A connection alone cannot tell a crash from a close, but a protocol can.
ending with_protocol(ending below, const protocol_evidence& protocol) noexcept {
  if (protocol.violation != nullptr) {
    return {error::protocol_error, protocol.violation, {}, error::protocol_error};
  }
  if (protocol.peer_has_closed ||
      (protocol.disconnect_means_close && below.code == asio::error::eof)) {
    return protocol.peer_has_all
               ? ending{asio::error::eof, nullptr, "it was closed"}
               : ending{asio::error::eof, nullptr, "the peer closed before it had taken everything",
                        error::undelivered};
  }
  const bool is_refused_access =
      below.code == error::remote_access_denied || below.code == error::remote_operation_failed;
  if (protocol.server_is_incompatible) {
    below.code = error::protocol_error;
    below.detail = "the server speaks another protocol; rejection().data() has its words";
  } else if (below.code == asio::error::eof || below.code == asio::error::broken_pipe ||
             below.code == asio::error::not_connected) {
    below.code = asio::error::connection_reset;
    below.detail = "the peer went away without closing";
  } else if (is_refused_access && !protocol.did_one_sided_work) {
    // A process that is killed loses its memory a moment before its connections.
    below.code = asio::error::connection_reset;
    below.detail = "the peer's device refused memory that it had offered, as when a process dies";
  } else if (below.code == error::message_too_long) {
    below.code = error::protocol_error;  // Only a peer that breaks the protocol overruns a receive.
  }
  below.close_status = below.code;
  return below;
}

}  // namespace

ending decide_ending(const ending_evidence& evidence) noexcept {
  const ending below = of_connection(evidence);
  return evidence.protocol ? with_protocol(below, *evidence.protocol) : below;
}

bool may_be_caused_by_removal(const error_code& code) noexcept {
  return code != asio::error::operation_aborted && code != asio::error::connection_aborted &&
         code != error::undelivered && code != error::protocol_error &&
         code != error::device_removed;
}

}  // namespace rdmasio::detail
