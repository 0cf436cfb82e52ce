#pragma once

#include "harness/workload.hpp"

#include <cstdint>
#include <span>
#include <string>

namespace rdmasio::bench {

enum class role : std::uint8_t { server, client };

struct command_line {
  role side;
  std::string address;
  std::uint16_t port;
  workload work;
};

// Reads `server|client ADDRESS PORT WORKLOAD`, without the program's name.
// Throws std::invalid_argument, with the usage in its text.
command_line parse_command_line(std::span<char* const> arguments);

}  // namespace rdmasio::bench
