#pragma once

#include <boost/asio/awaitable.hpp>
#include <rdmasio/channel.hpp>
#include <rdmasio/stream.hpp>

#include "harness/harness.hpp"

namespace rdmasio::bench {

/// These connect or accept, play a ping-pong or a flow, and report.
boost::asio::awaitable<void> compete(stream& link, const command_line& command);
boost::asio::awaitable<void> compete(channel& link, const command_line& command);
boost::asio::awaitable<void> compete_between_buffers(channel& link, const command_line& command);
boost::asio::awaitable<void> compete_between_slices(channel& link, const command_line& command);

}  // namespace rdmasio::bench
