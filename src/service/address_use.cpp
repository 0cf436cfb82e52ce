#include "service/address_use.hpp"

#include "cm/local_addresses.hpp"
#include "core/address_text.hpp"
#include "core/failure.hpp"

namespace rdmasio::detail {

std::string step_for(purpose what, std::string_view addresses) {
  return fmt::format("{} {}", what == purpose::listen ? "listen on" : "connect to", addresses);
}

void check_addresses(const address_list& addresses, purpose what, bool takes_tcp) {
  if (addresses.empty()) {
    malformed("", "the list of addresses is empty");
  }
  for (const address_list::entry& each : addresses) {
    if (each.scheme == scheme::tcp && !takes_tcp) {
      fail(error::malformed_address, step_for(what, each.to_string()), {},
           "only an any_stream and rpc can use tcp://");
    }
    if (what == purpose::connect && !is_infiniband_text(each.where) &&
        split_address(each.where).host.empty()) {
      fail(error::malformed_address, step_for(what, each.to_string()), {},
           "the host is empty, which can only be listened on");
    }
  }
}

diagnostics with_scope_explained(diagnostics cause, const endpoint& where) {
  if (cause.code == asio::error::invalid_argument) {
    if (diagnostics missing = attempt([&] { require_scope(where, "use it"); }); missing.code) {
      cause.code = missing.code;
      cause.detail = std::move(missing.detail);
    }
  }
  return cause;
}

diagnostics summary_of(const std::vector<diagnostics>& failures, std::string step) {
  if (failures.size() == 1) {
    return failures.front();
  }
  diagnostics all{.step = std::move(step)};
  for (const diagnostics& each : failures) {
    if (!all.code || (each.code != error::no_device && each.code != error::no_device_for_address)) {
      all.code = each.code;
    }
    all.detail += (all.detail.empty() ? "" : "; ") + each.message();
  }
  return all;
}

}  // namespace rdmasio::detail
