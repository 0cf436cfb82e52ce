#include "transport/credit_window.hpp"

#include "core/failure.hpp"

namespace rdmasio::detail {

void fail_protocol(std::string_view what) {
  fail(error::protocol_error, "receive", {}, std::string(what));
}

}  // namespace rdmasio::detail
