// Address list helpers that listening and connecting share.
#pragma once

#include <cstdint>
#include <rdmasio/address_list.hpp>
#include <rdmasio/diagnostics.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace rdmasio::detail {

enum class purpose : std::uint8_t { listen, connect };

/// The step text for diagnostics, such as "connect to rdma://192.0.2.1:7471".
std::string step_for(purpose what, std::string_view addresses);

/// Throws `malformed_address` for a list that can never serve the purpose.
void check_addresses(const address_list& addresses, purpose what, bool takes_tcp);

/// Names the missing scope, if that is why the kernel has refused `where` with `cause`.
diagnostics with_scope_explained(diagnostics cause, const endpoint& where);

/// Merges several failures into one. The code is that of the last failure that is not a missing
/// device, or of the first if all are.
diagnostics summary_of(const std::vector<diagnostics>& failures, std::string step);

}  // namespace rdmasio::detail
