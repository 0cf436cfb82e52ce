#pragma once

namespace rdmasio::test {

/// Gives the running test case its whole time limit again.
void restart_watchdog();

}  // namespace rdmasio::test
