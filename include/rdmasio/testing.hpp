// Faults for tests that are linked to `rdmasio::testing`. Any thread may call these. Each throws
// `invalid_option` for an address that no simulated device has.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <rdmasio/endpoint.hpp>
#include <string>

namespace rdmasio::testing {

/// The devices of the simulated machine. Each has the limits and the quirks of its provider.
enum class profile : std::uint8_t {
  soft_roce,
  soft_iwarp,
  nvidia_infiniband,
  nvidia_roce,
  broadcom,
  intel_roce,
  intel_iwarp,
  chelsio,
  hisilicon,
  alibaba,
  microsoft,
};

/// The address of that device. Listen on it and connect to it to run both ends there.
[[nodiscard]] endpoint address_of(profile device, std::uint16_t port = 0);

/// Nothing reaches or leaves the device that has this address, and nobody is told.
void cut_link(const endpoint& device);

struct link_speed {
  std::chrono::microseconds delay{};   ///< One way.
  std::uint64_t bytes_per_second = 0;  ///< For all connections together; zero is no limit.
};

/// Transfers on the device that has this address take that long from now on, by the real clock.
void slow_link(const endpoint& device, const link_speed& speed);

/// As if the process that listens at `server` had been killed: its connections break, and new ones
/// are refused. The server's objects stay, and see their connections break too. With port 0 this
/// applies to every port of the address.
void kill_peer(const endpoint& server);

/// Unplugs the device that has this address.
void remove_device(const endpoint& device);

/// Ends all of the faults above on the device that has this address. What a cut link has held back
/// then arrives.
void restore(const endpoint& device);

/// Stands for `ulimit -l`. Memory that is locked already stays so, and counts.
void limit_locked_memory(std::size_t bytes);

/// Call it when a test has destroyed its contexts. It ends every fault and the limit, and returns a
/// line for each misuse of the verbs and each kind of leaked object since the last call. So a test
/// is clean if the result is empty.
[[nodiscard]] std::string finish();

}  // namespace rdmasio::testing
