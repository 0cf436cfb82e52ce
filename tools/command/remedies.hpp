// Writing the shell commands that `doctor` advises.
#pragma once

#include <string>
#include <vector>

#include "machine.hpp"

namespace rdmasio::command {

/// `word` as a shell reads it back.
std::string shell_word(const std::string& word);

std::string as_root(const machine_facts& machine, const std::string& command);

/// Adds a soft device of a kind that works here, under a free name. `on` may be null.
std::string command_for_soft_device(const machine_facts& machine, const interface_facts* on);

/// Deletes a Soft-RoCE device, and adds it again.
std::vector<std::string> commands_to_renew(const machine_facts& machine,
                                           const device_facts& device);

}  // namespace rdmasio::command
