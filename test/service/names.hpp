#pragma once

#include <string>
#include <vector>

namespace rdmasio::test {

/// From now on, `name` has these numeric addresses. It must end in ".test": no such name is passed
/// to the C library, and those that have no addresses are not found.
void set_addresses(const std::string& name, std::vector<std::string> addresses);

}  // namespace rdmasio::test
