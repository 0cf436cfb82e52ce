#pragma once

#include <memory>

#include "rpc/server_state.hpp"
#include "service/session.hpp"

namespace rdmasio::detail::calls {

/// What an `rpc::server` gives its session for one client. `workers` is the executor on which the
/// workers get their strands, if they need them.
std::unique_ptr<served_socket> open_client(const server_core& owner,
                                           std::shared_ptr<server_state> server,
                                           const asio::any_io_executor& workers,
                                           const asio::any_io_executor& executor, arrival client,
                                           const connection_label& label);

}  // namespace rdmasio::detail::calls
