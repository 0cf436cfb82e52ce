#pragma once

#include <infiniband/verbs.h>

#include <boost/system/error_code.hpp>
#include <optional>
#include <string>

namespace rdmasio::command {

/// The bytes that an `ibv_mtu` stands for. Nothing if `code` is not one.
constexpr std::optional<unsigned> bytes_of_mtu(unsigned code) {
  if (code < IBV_MTU_256 || code > IBV_MTU_4096) return std::nullopt;
  return 128U << code;
}

/// What to say when small packets have passed and a message of full ones ends in `failure`. Empty
/// if lost packets do not explain it.
std::string mtu_advice(const boost::system::error_code& failure, std::optional<unsigned> path_mtu);

}  // namespace rdmasio::command
