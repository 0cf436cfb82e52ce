#pragma once

#include <string>

namespace rdmasio::command {

/// Serves `perf` clients, one at a time, until a signal stops it.
void serve_perf_clients(const std::string& address);

}  // namespace rdmasio::command
