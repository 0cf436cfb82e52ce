// The devices, and the lifetime that librdmacm gives their contexts.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

#include "fabric/address.hpp"
#include "fabric/doorbell.hpp"
#include "fabric/fabric.hpp"
#include "fabric/profiles.hpp"

namespace rdmasio::fabric {

struct protection_domain;

inline constexpr std::uint32_t most_sges = 32;
inline constexpr std::uint32_t most_requests = 16384;
inline constexpr int most_completions = 32767;
inline constexpr std::uint16_t infiniband_lid = 1;

/// One device of the simulated machine.
struct device_model {
  const char* name;
  const char* profile;
  const char* interface;
  const char* ipv4;
  const char* ipv6 = nullptr;
  const char* native_gid = nullptr;
};

/// Room for the rest of the `verbs_context` that inline verbs look for just before a context.
struct context_extension {
  alignas(verbs_context) std::array<std::byte, offsetof(verbs_context, context)> extension{};
};

using time_point = std::chrono::steady_clock::time_point;

/// What `restore` ends.
struct device_faults {
  bool is_cut = false;
  bool is_slow = false;
  std::chrono::microseconds delay{};
  std::uint64_t bytes_per_second = 0;
  time_point busy_until;
  std::vector<std::uint16_t> dead_ports;
};

/// One plugging-in of a model. Never freed: inline verbs read `ops` before any check can run.
struct device : context_extension, ibv_context {
  device(const device_model& description, std::uint64_t serial);

  void restore_calls();

  /// Gives it the addresses and the MTU that it started with.
  void restore_settings();

  bool is(transport kind) const { return rules.kind == kind; }
  bool is_siw() const { return is(transport::iwarp) && rules.soft; }
  bool owns(const host& where) const;
  /// Its address of that family, or the wildcard if it has none.
  host address_for(int family) const;
  /// What names `where` on the wire: itself, except on native InfiniBand.
  host gid_for(const host& where) const;

  const device_model& model;
  const profile& rules;
  device_defects defects;
  device_faults faults;
  ibv_mtu mtu = IBV_MTU_1024;
  std::uint32_t link_address = 0;  ///< stands for its MAC address or LID
  ibv_device identity{};
  std::uint64_t guid;
  std::vector<host> addresses;
  std::vector<host> gids;

  bool present = true;
  bool port_active = true;
  bool opened = false;
  bool removal_noticed = false;  ///< by rdma_get_devices
  bool closed = false;
  std::size_t references = 0;  ///< ids and device lists
  std::size_t objects = 0;     ///< the program's PDs, CQs and completion channels
  protection_domain* default_pd = nullptr;

  doorbell async_bell;
  std::deque<ibv_async_event> async_events;
};

/// Plugs in every model that is absent.
void restore_devices(std::deque<device>& devices);
device* first_device();
/// The latest device of that name, present or not. Throws std::invalid_argument.
device& device_named(std::string_view name);
device* owner_of(const host& where);
device* route_to(const host& where);
/// Whether an interface has this address, or its subnet, though no RDMA device does.
bool is_plain_interface(const host& where);
bool is_plain_subnet(const host& where);

/// An id starts or stops using the device.
void hold_for_id(device& dev);
void release_for_id(device& dev);

void raise_async_event(device& dev, const ibv_async_event& event);
/// Discards the unfetched events of a QP or CQ that is being destroyed.
void discard_async_events(device& dev, const void* object);

}  // namespace rdmasio::fabric
