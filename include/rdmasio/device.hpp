#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <rdmasio/error.hpp>
#include <rdmasio/transport.hpp>
#include <string>
#include <vector>

struct ibv_context;

namespace rdmasio {

namespace detail {
class device_state;
struct internals;
}  // namespace detail

class protection_domain;

/// What a device, or one connection on it, can do.
struct capabilities {
  bool atomics = false;
  bool immediate_data = false;  ///< On sends and on writes.
  bool reads = false;
  bool datagrams = false;
  bool memory_windows = false;  ///< Of type 2, which are tied to one connection.
  bool shared_receive_queues = false;
  bool on_demand_paging = false;
  std::uint32_t max_queue_depth = 0;
  std::uint32_t max_slices = 0;       ///< Slices in one send, write or receive.
  std::uint32_t max_read_slices = 0;  ///< Slices in one read.
  std::size_t max_message_size = 0;
  bool immediate_writes = false;  ///< Immediate data on writes, which some iWARP devices have.
  bool multicast = false;
  std::uint32_t max_inline = 0;  ///< The inline size that a connection got; 0 for a device.
};

/// Shared ownership of an open RDMA device. Safe to use from any thread.
class device {
 public:
  /// No device. Every query on it throws `wrong_state`.
  device() = default;

  explicit operator bool() const noexcept { return state_ != nullptr; }

  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] std::uint64_t guid() const;
  [[nodiscard]] std::uint8_t port_count() const;

  /// Ports count from 1.
  [[nodiscard]] rdmasio::transport transport(std::uint8_t port = 1) const;
  [[nodiscard]] rdmasio::capabilities capabilities(std::uint8_t port = 1) const;

  /// The domain that connections use unless given another. One serves the whole process.
  [[nodiscard]] protection_domain default_domain() const;

  /// Shared with librdmacm: never close it or read its events. Null once the device is removed.
  [[nodiscard]] ibv_context* native_handle() const;

  friend bool operator==(const device&, const device&) = default;

 private:
  friend detail::internals;
  explicit device(std::shared_ptr<detail::device_state> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::device_state> state_;
};

/// The devices of this machine; empty if it has none. One that cannot be queried is left out.
/// Synchronous: it opens new devices.
std::vector<device> devices();

}  // namespace rdmasio
