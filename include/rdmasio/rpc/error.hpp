#pragma once

#include <cstdint>
#include <rdmasio/error.hpp>
#include <type_traits>

namespace rdmasio::rpc {

/// Why a call failed. A `timeout` gives `timed_out` and a cancellation `operation_aborted`; after
/// either, the handler may have run.
enum class error {
  not_sent = 1,      ///< No server was reached in time. The handler did not run.
  unknown_method,    ///< The service has no such method.
  overloaded,        ///< The server is at a limit. The handler did not run.
  request_too_long,  ///< It is above the server's limit, and was not sent.
  reply_too_long,    ///< The handler ran, but its reply is above the limit or the destination.
  handler_failed,    ///< The handler threw, or gave up its reply.
  outcome_unknown,   ///< The connection ended. The handler may have run.
};

const boost::system::error_category& error_category() noexcept;

inline error_code make_error_code(error value) noexcept {
  return {static_cast<int>(value), error_category()};
}

/// The category of the codes that handlers give to `call::fail`.
const boost::system::error_category& application_category() noexcept;

/// What the client gets for `call.fail(code)`.
inline error_code application_error(std::int32_t code) noexcept {
  return {code, application_category()};
}

}  // namespace rdmasio::rpc

template <>
struct boost::system::is_error_code_enum<rdmasio::rpc::error> : std::true_type {};
