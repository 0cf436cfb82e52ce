#include "selftest/checks.hpp"

#include <algorithm>

#include "exit.hpp"

namespace rdmasio::command::selftest {
namespace {

std::string_view group_of(const check_definition& each) {
  return each.name.substr(0, each.name.find('.'));
}

bool is_named(const check_definition& each, std::span<const std::string> names) {
  return std::ranges::any_of(names, [&](const std::string& name) {
    return each.name == name || group_of(each) == name || each.name.ends_with("." + name);
  });
}

/// Each group is kept together, at the place of its first check.
check_list gather_checks() {
  check_list all;
  for (const auto part : {connection_checks, one_sided_checks, socket_checks, lifecycle_checks,
                          datagram_checks, service_checks, assumption_checks}) {
    for (const check_definition& each : part()) {
      const auto last = std::ranges::find(all.rbegin(), all.rend(), group_of(each), group_of);
      all.insert(last == all.rend() ? all.end() : last.base(), each);
    }
  }
  return all;
}

}  // namespace

const check_list& all_checks() {
  static const check_list all = gather_checks();
  return all;
}

check_list select_checks(std::span<const std::string> only, std::span<const std::string> skipped) {
  for (const auto names : {only, skipped}) {
    for (const std::string& name : names) {
      const auto fits = [&](const check_definition& each) { return is_named(each, {&name, 1}); };
      if (std::ranges::none_of(all_checks(), fits)) {
        throw usage_error(
            fmt::format("no check is named \"{}\"; see 'rdmasio selftest --list'", name));
      }
    }
  }
  check_list chosen = all_checks();
  std::erase_if(chosen, [&](const check_definition& each) {
    return (!only.empty() && !is_named(each, only)) || is_named(each, skipped);
  });
  if (chosen.empty()) throw usage_error("--skip leaves no check to run");
  return chosen;
}

}  // namespace rdmasio::command::selftest
