// The rules of `doctor`, without I/O.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "machine.hpp"

namespace rdmasio::command {

struct finding {
  std::string code;
  std::string message;
  std::vector<std::string> fix;  ///< Shell commands, to run in order.
  bool is_problem = true;        ///< Otherwise a warning: RDMA works in spite of it.
};

std::vector<finding> diagnose(const machine_facts& machine,
                              const std::optional<address_facts>& address);

}  // namespace rdmasio::command
