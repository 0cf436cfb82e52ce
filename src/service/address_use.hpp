// What listening and connecting share about the addresses of a list.
#pragma once

#include <cstdint>
#include <rdmasio/address_list.hpp>
#include <rdmasio/diagnostics.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace rdmasio::detail {

enum class purpose : std::uint8_t { listen, connect };

/// Such as "connect to rdma://192.0.2.1:7471".
std::string step_for(purpose what, std::string_view addresses);

/// Throws `malformed_address` for a list that can never serve the purpose.
void check_addresses(const address_list& addresses, purpose what, bool takes_tcp);

/// One failure for several, with the code of the last that is not for want of a device.
diagnostics summary_of(const std::vector<diagnostics>& failures, std::string step);

}  // namespace rdmasio::detail
