#include <rdmasio/rpc/error.hpp>
#include <string>

#include "core/named_category.hpp"

namespace rdmasio::rpc {
namespace {

std::string describe(int value) {
  switch (static_cast<error>(value)) {
    case error::not_sent:
      return "the call was not sent, so it is safe to repeat";
    case error::unknown_method:
      return "the server has no such method";
    case error::overloaded:
      return "the server is overloaded, and did not run the call";
    case error::request_too_long:
      return "the request is above the server's max_request_size, and was not sent";
    case error::reply_too_long:
      return "the reply is too long for the client";
    case error::handler_failed:
      return "the server's handler failed; the server's log says why";
    case error::outcome_unknown:
      return "the connection ended before the reply came, so the call may have run";
  }
  return "unknown rdmasio.rpc error";
}

std::string describe_code(int value) { return "application error " + std::to_string(value); }

}  // namespace

const boost::system::error_category& error_category() noexcept {
  static const detail::named_category instance(0x7264'6d61'7369'6f02, "rdmasio.rpc", describe);
  return instance;
}

const boost::system::error_category& application_category() noexcept {
  static const detail::named_category instance(0x7264'6d61'7369'6f03, "rdmasio.rpc.application",
                                               describe_code);
  return instance;
}

}  // namespace rdmasio::rpc
