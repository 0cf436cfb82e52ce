#pragma once

#include <boost/system/error_code.hpp>
#include <string>
#include <type_traits>

namespace rdmasio {

using error_code = boost::system::error_code;

/// Situations that only RDMA has. Where TCP has the same situation, the code is Asio's own:
/// `connection_refused`, `eof`, `broken_pipe`, `timed_out`, `operation_aborted` and so on.
enum class error {
  rejected = 1,             ///< The peer refused the connection; see `rejection`.
  malformed_address,        ///< The text is not an endpoint, or the address lacks its scope.
  no_device,                ///< This machine has no RDMA device.
  no_device_for_address,    ///< No RDMA device serves the address.
  private_data_too_long,    ///< The handshake cannot carry that many bytes.
  unregistered_buffer,      ///< The transfer needs registered memory.
  foreign_buffer,           ///< The memory belongs to another protection domain.
  foreign_domain,           ///< The protection domain belongs to another device.
  out_of_range,             ///< A range does not fit the buffer that it refers to.
  misaligned,               ///< An atomic's target is not on an 8-byte boundary.
  too_many_slices,          ///< More slices than one transfer can take.
  malformed_remote_buffer,  ///< The bytes are not an encoded `remote_buffer`.
  locked_memory_limit,      ///< Registering would exceed `RLIMIT_MEMLOCK`.
  invalid_option,           ///< An option or argument has a value that can never work.
  exceeds_device_limit,     ///< A size is above what the device allows.
  not_supported,            ///< The device, or this connection, lacks the feature.
  wrong_state,              ///< The object cannot do that now.
  remote_access_denied,     ///< The peer has not opened that memory for that access.
  message_too_long,         ///< A message is above the limit, or did not fit its buffer.
  remote_operation_failed,  ///< The peer's device could not carry out the transfer.
  receiver_not_ready,       ///< The peer posted no receive, and the RNR retries ran out.
  undelivered,              ///< The connection ended before the peer was known to have it all.
  device_removed,           ///< The device is gone.
  device_failure,           ///< The device reported a fault.
  protocol_error,           ///< The peer speaks another protocol, or broke this one's rules.
};

const boost::system::error_category& error_category() noexcept;

inline error_code make_error_code(error value) noexcept {
  return {static_cast<int>(value), error_category()};
}

/// A name for logs and metrics: that of the library's or Asio's enumerator, such as "timed_out".
/// Any other code gets its category and its value, such as "rdmasio.rpc.application:404".
[[nodiscard]] std::string error_name(const error_code& code);

}  // namespace rdmasio

template <>
struct boost::system::is_error_code_enum<rdmasio::error> : std::true_type {};
