#include "selftest/result.hpp"

#include <algorithm>
#include <array>

namespace rdmasio::command::selftest {
namespace {

constexpr std::array<std::string_view, 4> status_names{"pass", "fail", "not_supported", "stopped"};

}  // namespace

std::string_view name_of(status value) { return status_names.at(static_cast<std::size_t>(value)); }

std::optional<status> status_named(std::string_view name) {
  const auto* const found = std::ranges::find(status_names, name);
  if (found == status_names.end()) return std::nullopt;
  return static_cast<status>(found - status_names.begin());
}

result combine(const result& client, const result& server) {
  if (client.status == server.status && client.status != status::stopped) {
    return {client.status, joined(client.detail, server.detail)};
  }
  for (const status decisive : {status::fail, status::not_supported}) {
    if (client.status == decisive) return client;
    if (server.status == decisive) return server;
  }
  return {status::fail, "a side stopped without a cause"};
}

std::string joined(const std::string& one, const std::string& other) {
  if (other.empty() || one == other) return one;
  return one.empty() ? other : one + "; " + other;
}

}  // namespace rdmasio::command::selftest
