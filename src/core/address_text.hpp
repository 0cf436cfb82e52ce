#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace rdmasio::detail {

struct host_and_service {
  std::string_view host;  ///< Without brackets; empty for ":7471".
  std::string_view service;
};

[[noreturn]] void malformed(std::string_view text, std::string reason);

bool is_infiniband_text(std::string_view text);

/// Splits `host:service` or `[host]:service`. Throws `malformed_address`.
host_and_service split_address(std::string_view text);

/// Throws `malformed_address` unless `digits` is a decimal port.
std::uint16_t parse_port(std::string_view digits, std::string_view whole_text);

}  // namespace rdmasio::detail
