// Runs a check inside a worker.
#pragma once

#include "selftest/checks.hpp"
#include "selftest/worker.hpp"

namespace rdmasio::command::selftest {

/// Plays `part`, whose messages go through the supervisor; without one, plays both sides.
job check_job(const check_definition& chosen, const site& where, std::optional<role> part);

}  // namespace rdmasio::command::selftest
