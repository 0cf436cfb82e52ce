#include "harness/command_line.hpp"

#include <charconv>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string_view>
#include <system_error>

namespace rdmasio::bench {
namespace {

[[noreturn]] void refuse(const std::string& reason) {
  std::string text = reason +
                     "\narguments: server|client ADDRESS PORT WORKLOAD "
                     "[event|adaptive|busy [SCALE]]\nworkloads:";
  for (const workload& work : all_workloads()) {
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

std::uint16_t parse_number(const std::string& text) {
  std::uint16_t number = 0;
  const char* const end = std::to_address(text.end());
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc{} || stop != end || number == 0) {
    refuse("'" + text + "' is not a number from 1 to 65535");
  }
  return number;
}

workload parse_workload(const std::string& text) {
  for (workload& work : all_workloads()) {
    if (work.name == text) {
      return work;
    }
    if (work.kind == exchange::flow && work.name + "-cold" == text) {
      work.warm_up.count = 1;
      work.growth = 0;
      return work;
    }
  }
  refuse("there is no workload '" + text + "'");
}

waiting parse_waiting(const std::string& text) {
  if (text == "event") {
    return waiting::event;
  }
  if (text != "adaptive" && text != "busy") {
    refuse("there is no way of waiting called '" + text + "'");
  }
  return text == "busy" ? waiting::busy : waiting::adaptive;
}

}  // namespace

command_line parse_command_line(std::span<char* const> arguments) {
  if (arguments.size() < 4 || arguments.size() > 6) {
    refuse("four to six arguments are needed");
  }
  workload work = parse_workload(arguments[3]);
  work.measured.count *= arguments.size() > 5 ? parse_number(arguments[5]) : 1U;
  return {.side = parse_role(arguments[0]),
          .address = arguments[1],
          .port = parse_number(arguments[2]),
          .work = work,
          .mode = arguments.size() > 4 ? parse_waiting(arguments[4]) : waiting::event};
}

int guarded_main(int argc, char** argv, void (*program)(std::span<char* const> arguments)) {
  try {
    program(std::span(argv, static_cast<std::size_t>(argc)).subspan(1));
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::cerr << argv[0] << ": " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}

}  // namespace rdmasio::bench
