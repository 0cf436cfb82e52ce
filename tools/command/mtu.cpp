#include "mtu.hpp"

#include <spdlog/fmt/fmt.h>

#include <boost/asio/error.hpp>

namespace rdmasio::command {

std::string mtu_advice(const boost::system::error_code& failure, std::optional<unsigned> path_mtu) {
  namespace errors = boost::asio::error;
  // If only the reply is lost, it is the listener that times out, and it then disconnects.
  const bool listener_left = failure == errors::eof || failure == errors::connection_reset;
  if (failure != errors::timed_out && !listener_left) return {};
  return fmt::format(
      "small packets pass, so {}a likely cause is an MTU mismatch: {}compare the MTUs that "
      "'rdmasio doctor' shows on both hosts, and those of the switches between them",
      listener_left ? "unless the listener was stopped, " : "",
      path_mtu ? fmt::format("the path MTU is {}; ", *path_mtu) : "");
}

}  // namespace rdmasio::command
