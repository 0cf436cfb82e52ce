// Each returns the exit status, or throws.
#pragma once

#include "settings.hpp"

namespace rdmasio::command {

int execute(const doctor_settings& wanted);
int execute(const selftest_settings& wanted);
int execute(const ping_settings& wanted);
int execute(const perf_settings& wanted);
int execute(const cat_settings& wanted);
int execute(const proxy_settings& wanted);

}  // namespace rdmasio::command
