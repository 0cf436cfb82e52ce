#include <rdmasio/rpc/error.hpp>

#include "core/named_category.hpp"

namespace rdmasio::rpc {
namespace {

detail::error_words describe(int value) {
  switch (static_cast<error>(value)) {
    case error::not_sent:
      return {"not_sent", "the call was not sent, so it is safe to repeat"};
    case error::unknown_method:
      return {"unknown_method", "the server has no such method"};
    case error::overloaded:
      return {"overloaded", "the server is overloaded, and did not run the call"};
    case error::request_too_long:
      return {"request_too_long",
              "the request is above the server's max_request_size, and was not sent"};
    case error::reply_too_long:
      return {"reply_too_long", "the reply is too long for the client"};
    case error::handler_failed:
      return {"handler_failed", "the server's handler failed; the server's log says why"};
    case error::outcome_unknown:
      return {"outcome_unknown",
              "the connection ended before the reply came, so the call may have run"};
  }
  return {};
}

detail::error_words describe_code(int /*value*/) { return {}; }

}  // namespace

const boost::system::error_category& error_category() noexcept {
  static const detail::named_category instance(0x7264'6d61'7369'6f02, "rdmasio.rpc", describe,
                                               "unknown rdmasio.rpc error");
  return instance;
}

const boost::system::error_category& application_category() noexcept {
  static const detail::named_category instance(0x7264'6d61'7369'6f03, "rdmasio.rpc.application",
                                               describe_code, "application error");
  return instance;
}

}  // namespace rdmasio::rpc
