// The two sides of one test, on each layer.
#pragma once

#include "perf_meter.hpp"
#include "perf_plan.hpp"

namespace rdmasio::command {

/// Connects, sends for as long as `meter` says, and closes.
task drive_test(const perf_plan& plan, endpoint server, perf_meter& meter);

/// Listens on a free port, tells the client which, and serves one connection to its end.
task serve_test(const perf_plan& plan, control_line& client);

}  // namespace rdmasio::command
