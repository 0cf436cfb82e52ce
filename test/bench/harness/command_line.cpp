#include "harness/command_line.hpp"

#include <charconv>
#include <memory>
#include <stdexcept>
#include <string_view>
#include <system_error>

namespace rdmasio::bench {
namespace {

[[noreturn]] void refuse(const std::string& reason) {
  std::string text = reason + "\narguments: server|client ADDRESS PORT WORKLOAD\nworkloads:";
  for (const workload& work : workloads) {
    text.append(" ").append(work.name);
  }
  throw std::invalid_argument(text);
}

role parse_role(const std::string& text) {
  if (text != "server" && text != "client") {
    refuse("'" + text + "' is neither server nor client");
  }
  return text == "server" ? role::server : role::client;
}

std::uint16_t parse_port(const std::string& text) {
  std::uint16_t port = 0;
  const char* const end = std::to_address(text.end());
  const auto [stop, error] = std::from_chars(text.data(), end, port);
  if (error != std::errc{} || stop != end || port == 0) {
    refuse("'" + text + "' is not a port from 1 to 65535");
  }
  return port;
}

workload parse_workload(const std::string& text) {
  for (const workload& work : workloads) {
    if (work.name == text) {
      return work;
    }
  }
  refuse("there is no workload '" + text + "'");
}

}  // namespace

command_line parse_command_line(std::span<char* const> arguments) {
  if (arguments.size() != 4) {
    refuse("four arguments are needed");
  }
  return {.side = parse_role(arguments[0]),
          .address = arguments[1],
          .port = parse_port(arguments[2]),
          .work = parse_workload(arguments[3])};
}

}  // namespace rdmasio::bench
