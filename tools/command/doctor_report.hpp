#pragma once

#include "findings.hpp"

namespace rdmasio::command {

struct doctor_report {
  machine_facts machine;
  std::optional<address_facts> address;
  std::vector<finding> findings;

  [[nodiscard]] bool is_healthy() const {
    return std::ranges::none_of(findings, &finding::is_problem);
  }

  void print_as_text() const;
  void print_as_json() const;
};

}  // namespace rdmasio::command
