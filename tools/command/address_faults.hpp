// The rules of `doctor` for an address of a port that looks healthy, without I/O.
#pragma once

#include "findings.hpp"

namespace rdmasio::command {

/// Why the connect failed, or why it would from another machine although it worked within this one.
std::vector<finding> faults_of(const machine_facts& machine, const self_connect& attempt);

}  // namespace rdmasio::command
