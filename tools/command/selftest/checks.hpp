// The list of checks.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "selftest/side.hpp"

namespace rdmasio::command::selftest {

struct check_definition {
  std::string_view name;
  task (*run)(side& me);

  /// The server's process ends in mid-check, so even on one machine each side needs its own.
  bool server_exits = false;
};

using check_list = std::vector<check_definition>;

/// In the order that they run.
const check_list& all_checks();

/// The checks that `only` names, or all, less those that `skipped` names. A name may also be the
/// part before or after the dot. Throws `usage_error` for one that fits none.
check_list select_checks(std::span<const std::string> only, std::span<const std::string> skipped);

// The parts of `all_checks`, one for each file.
check_list connection_checks();
check_list one_sided_checks();
check_list socket_checks();
check_list lifecycle_checks();
check_list datagram_checks();
check_list service_checks();
check_list assumption_checks();

}  // namespace rdmasio::command::selftest
