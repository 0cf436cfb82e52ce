// What differs between the simulated fabric and real devices. Each program links one definition.
#pragma once

#include <string>

namespace rdmasio::test::backend {

bool is_simulated();

void begin_test();

/// What the test has left behind, or nothing. Helper threads may still be releasing it.
std::string leftovers();

/// What went wrong that no call reported.
std::string end_test();

}  // namespace rdmasio::test::backend
