// The part of `doctor` that connects to this machine's own addresses.
#pragma once

#include "machine.hpp"
#include "tasks.hpp"

namespace rdmasio::command {

/// Fills in `machine.self_connects`: for the source of the route to `asked`, or without that for
/// each address of each active port. An interface is left after its first failure.
task connect_to_self(machine_facts& machine, const std::optional<address_facts>& asked,
                     clock::duration limit);

}  // namespace rdmasio::command
