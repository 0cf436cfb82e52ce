// Decides why a connection or a handshake ended. It does no I/O.
#pragma once

#include <optional>
#include <rdmasio/diagnostics.hpp>
#include <string_view>

namespace rdmasio::detail {

/// What `stream` and `channel` know beyond their connection.
struct protocol_evidence {
  const diagnostics* violation = nullptr;  ///< A `protocol_error` in what the peer sent.
  bool server_is_incompatible = false;     ///< Its rejection says so.
  bool peer_has_closed = false;
  bool disconnect_means_close = false;  ///< We sent our close, and expect no answer to it.
  bool peer_has_all = false;
  bool did_one_sided_work = false;
};

/// All that is known once the QP has been released.
struct ending_evidence {
  const diagnostics* first = nullptr;  ///< The failure or disconnect that was reported first.

  /// The first work request that failed with a status other than a flush, if there was one.
  const diagnostics* failed_request = nullptr;

  bool is_handshake = false;  ///< The connection was never established.
  bool is_device_removed = false;
  bool is_delivery_confirmed = false;  ///< The delivery read was answered.
  bool has_unproven_sends = false;     ///< Some transfer is not known to have arrived.
  std::optional<protocol_evidence> protocol{};
};

struct ending {
  error_code code{};  ///< `eof` for an orderly end.

  /// The report whose step and detail describe it. Null if the library itself found the cause.
  const diagnostics* report = nullptr;
  std::string_view detail{};  ///< If not empty, it replaces the report's.

  /// The result of an orderly close: clear only if the peer is known to have everything.
  error_code close_status{};
};

ending decide_ending(const ending_evidence& evidence) noexcept;

/// A removal can first show as any failure of a request or a post, here or at a peer on the same
/// device. So this rules out only the causes that the library itself decides.
bool may_be_caused_by_removal(const error_code& code) noexcept;

}  // namespace rdmasio::detail
