// Where checks run.
#pragma once

#include <cstdint>
#include <rdmasio/device.hpp>
#include <rdmasio/endpoint.hpp>
#include <rdmasio/executor_argument.hpp>
#include <string_view>

namespace rdmasio::command::selftest {

/// The client connects, and the server listens.
enum class role : std::uint8_t { client, server };

inline std::string_view name_of(role value) { return value == role::client ? "client" : "server"; }

/// The addresses of the two sides, with port 0. On one machine they are the same.
struct site {
  endpoint local{};
  endpoint remote{};
  bool binds_client = false;  ///< Otherwise the routing table chooses the client's address.
};

/// The port of a device that has an address.
struct device_port {
  /// Opens the device. Throws `no_device` or `no_device_for_address`.
  device_port(const executor_argument& executor, const endpoint& local);

  rdmasio::device device;
  std::uint8_t number = 0;
  endpoint address;  ///< A loopback address is replaced by the one that it stands for.
};

}  // namespace rdmasio::command::selftest
