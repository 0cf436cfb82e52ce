#pragma once

#include "harness/workload.hpp"

#include <cstdint>
#include <span>
#include <string>

namespace rdmasio::bench {

enum class role : std::uint8_t { server, client };
enum class waiting : std::uint8_t { event, adaptive, busy };

struct command_line {
  role side;
  std::string address;
  std::uint16_t port;
  workload work;
  waiting mode;
};

// Reads `server|client ADDRESS PORT WORKLOAD [WAITING [SCALE]]`, without the program's name.
// Throws std::invalid_argument, with the usage in its text.
command_line parse_command_line(std::span<char* const> arguments);

// The body of `main`: passes on the arguments after the program's name, and prints what is thrown.
int guarded_main(int argc, char** argv, void (*program)(std::span<char* const> arguments));

}  // namespace rdmasio::bench
