#pragma once

#include <boost/asio/awaitable.hpp>
#include <rdmasio/connection.hpp>

#include "harness/harness.hpp"

namespace rdmasio::bench {

/// One end of an established connection, with its buffers posted.
struct contestant {
  connection link;
  memory_region bulk;
  remote_buffer server_bulk;
};

/// Runs one phase of the workload, as harness.hpp describes it.
boost::asio::awaitable<void> run_phase(contestant& self, const command_line& command,
                                       const phase& current);

}  // namespace rdmasio::bench
