// The public controls, in terms of the fabric's own.
#include <algorithm>
#include <array>
#include <cstdio>
#include <mutex>
#include <rdmasio/device.hpp>
#include <rdmasio/diagnostics.hpp>
#include <rdmasio/testing.hpp>
#include <thread>
#include <utility>

#include "fabric/fabric.hpp"

namespace rdmasio::testing {
namespace {

using namespace std::chrono_literals;

constexpr std::array profile_devices{"roce0",  "iwarp0",  "ib0",   "mlx5_0",  "bnxt_re0", "irdma0",
                                     "irdma1", "cxgb4_0", "hns_0", "erdma_0", "mana_0"};
static_assert(profile_devices.size() == static_cast<std::size_t>(profile::microsoft) + 1);

/// How long `finish` gives the library's helper threads to release what they hold.
constexpr auto release_patience = 5s;

[[noreturn]] void refuse(const char* step, std::string why) {
  throw diagnosed_error({error::invalid_option, step, {}, std::move(why)});
}

std::string device_at(const endpoint& where, const char* step) {
  const bool has_ip = where.family() != address_family::infiniband;
  const auto name = has_ip ? fabric::device_with(where.address().to_string()) : std::nullopt;
  if (!name) {
    refuse(step, "no simulated device has the address of " + where.to_string() +
                     "; take one from testing::address_of");
  }
  return *name;
}

std::string describe_misuse() {
  std::string text;
  for (const std::string& each : fabric::violations()) {
    text += "misuse: " + each + '\n';
  }
  return text;
}

std::string describe_leaks(const fabric::object_counts& now, const fabric::object_counts& before) {
  using counts = fabric::object_counts;
  constexpr std::array kinds{std::pair{&counts::ids, "connection manager ids"},
                             std::pair{&counts::channels, "event and completion channels"},
                             std::pair{&counts::pds, "protection domains"},
                             std::pair{&counts::mrs, "memory regions"},
                             std::pair{&counts::mws, "memory windows"},
                             std::pair{&counts::cqs, "completion queues"},
                             std::pair{&counts::srqs, "shared receive queues"},
                             std::pair{&counts::qps, "queue pairs"},
                             std::pair{&counts::ahs, "address handles"},
                             std::pair{&counts::memberships, "multicast memberships"},
                             std::pair{&counts::unacked_events, "unacknowledged events"}};
  std::string text;
  for (const auto& [count, noun] : kinds) {
    if (now.*count > before.*count) {
      text +=
          std::string("leaked ") + noun + ": " + std::to_string(now.*count - before.*count) + '\n';
    }
  }
  return text;
}

/// For a program that never calls `finish`. What is open at its exit is no leak.
[[gnu::destructor]] void print_misuse() {
  if (const std::string text = describe_misuse(); !text.empty()) {
    std::fputs(("rdmasio::testing found this:\n" + text).c_str(), stderr);
  }
}

}  // namespace

endpoint address_of(profile device, std::uint16_t port) {
  const auto index = static_cast<std::size_t>(device);
  if (index >= profile_devices.size()) {
    refuse("find a simulated device", "there is no such profile");
  }
  return {boost::asio::ip::make_address(fabric::address_of(profile_devices.at(index))), port};
}

void cut_link(const endpoint& device) { fabric::cut_link(device_at(device, "cut a link")); }

void slow_link(const endpoint& device, const link_speed& speed) {
  constexpr const char* step = "slow a link down";
  if (speed.delay < 0us || speed.delay > 24h) {
    refuse(step, "the delay must be from zero to a day");
  }
  fabric::slow_link(device_at(device, step), speed.delay, speed.bytes_per_second);
}

void kill_peer(const endpoint& server) {
  fabric::kill_peer(device_at(server, "kill a peer"), server.port());
}

void remove_device(const endpoint& device) {
  fabric::remove_device(device_at(device, "remove a device"));
  devices();  // The library cannot watch /dev/infiniband for the change.
}

void restore(const endpoint& device) {
  fabric::restore(device_at(device, "restore a device"));
  devices();
}

void limit_locked_memory(std::size_t bytes) { fabric::limit_locked_memory(bytes); }

std::string finish() {
  static std::mutex mutex;
  static fabric::object_counts reported;
  const std::scoped_lock lock(mutex);
  fabric::reset();
  devices();
  const auto limit = std::chrono::steady_clock::now() + release_patience;
  fabric::object_counts live = fabric::live_objects();
  while (!describe_leaks(live, reported).empty() && std::chrono::steady_clock::now() < limit) {
    std::this_thread::sleep_for(1ms);
    live = fabric::live_objects();
  }
  return describe_misuse() + describe_leaks(live, std::exchange(reported, live));
}

}  // namespace rdmasio::testing
