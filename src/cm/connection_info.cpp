#include "cm/connection_info.hpp"

#include <endian.h>

#include <algorithm>
#include <span>

#include "cm/handshake.hpp"
#include "cm/local_addresses.hpp"
#include "verbs/device_registry.hpp"

namespace rdmasio::detail {
namespace {

endpoint endpoint_in(const sockaddr_storage& storage) {
  return storage.ss_family == AF_UNSPEC
             ? endpoint()
             : endpoint::from_native(reinterpret_cast<const sockaddr&>(storage));
}

/// For a native InfiniBand address, the kernel parses the start of the private data as its own
/// header, but does not strip it.
void check_native_request(std::span<const std::uint8_t> bytes, std::string_view step,
                          std::string_view device) {
  const unsigned version = bytes.size() > 1 ? bytes[1] >> 4U : 0U;
  if ((!bytes.empty() && bytes[0] != 0) || version == 4 || version == 6) {
    fail(error::invalid_option, step, device,
         "to a native InfiniBand address, byte 0 of the private data must be zero, and byte 1 "
         "must not be 0x4_ or 0x6_; start with two zero bytes");
  }
}

}  // namespace

void connection_info::update_from(rdma_cm_id& id) {
  // The kernel gives a request's link-local addresses without their scope.
  addresses.local = with_own_scope(endpoint_in(id.route.addr.src_storage));
  addresses.remote = with_scope_of(addresses.local, endpoint_in(id.route.addr.dst_storage));
  if (id.verbs == nullptr) {
    return;
  }
  if (!device) {
    device = device_registry::find(id.verbs);
    id.verbs = device->context().get();  // In a forked child, librdmacm's own is the parent's.
  }
  over = device->port_at(id.port_num).transport;
  addresses.device_guid = be64toh(device->attributes().node_guid);
  addresses.port = id.port_num;
  // The kernel reads the partition key from an IPoIB address. RoCE has none, and always uses the
  // default key.
  addresses.partition_key =
      over == transport::roce ? 0xffff : be16toh(id.route.addr.addr.ibaddr.pkey);
  if (route && id.route.path_rec != nullptr) {
    const std::span paths(id.route.path_rec, static_cast<std::size_t>(id.route.num_paths));
    route->paths.assign(paths.begin(), paths.end());
  }
}

const std::shared_ptr<device_state>& connection_info::known_device() const {
  if (!device) {
    fail(error::wrong_state, "ask about the device", {},
         "there is none until an address is resolved or bound; call async_resolve first");
  }
  return device;
}

const address_info& connection_info::known_addresses() const {
  static_cast<void>(known_device());
  return addresses;
}

const route_info& connection_info::known_route() const {
  if (!route) {
    fail(error::wrong_state, "ask about the route", device_name(), "it is not resolved yet");
  }
  return *route;
}

std::optional<mtu_mismatch> connection_info::find_mtu_mismatch() const {
  if (space != port_space::reliable || !route || route->paths.empty()) {
    return std::nullopt;
  }
  const auto path =
      static_cast<ibv_mtu>(std::min<unsigned>(route->paths.front().mtu, IBV_MTU_4096));
  const ibv_mtu port = known_device()->recent_mtu(addresses.port, path);
  return path > port ? std::optional(mtu_mismatch{bytes_in(path), bytes_in(port)}) : std::nullopt;
}

private_data_limits connection_info::limits() const {
  return limits_for(over, space, known_addresses().local.family());
}

void connection_info::check_private_data(asio::const_buffer data,
                                         std::size_t private_data_limits::* limit,
                                         const step_name& step) const {
  if (const std::size_t most = limits().*limit; data.size() > most) {
    fail(error::private_data_too_long, step.text(), device_name(),
         fmt::format("{} bytes; the limit on {} is {}", data.size(), to_string(over), most));
  }
  if (limit == &private_data_limits::connect &&
      addresses.local.family() == address_family::infiniband) {
    check_native_request({static_cast<const std::uint8_t*>(data.data()), data.size()}, step.text(),
                         device_name());
  }
}

read_depths connection_info::depths_for(const connection_parameters& wanted) const {
  // To librdmacm, 255 means "the device's limit".
  const read_depths most = offered.value_or(read_depths{254, 254});
  const ibv_device_attr& own = known_device()->attributes();
  const auto least = [](int a, int b, int c) {
    return static_cast<std::uint8_t>(std::min({a, b, c, 254}));
  };
  return {least(wanted.outgoing_reads, most.outgoing, own.max_qp_init_rd_atom),
          least(wanted.incoming_reads, most.incoming, own.max_qp_rd_atom)};
}

private_bytes connection_info::without_excess(private_bytes data) const {
  data.resize(data.size() - std::min<std::size_t>(data.size(), traits().private_data_excess));
  return data;
}

void check_parameters(const connection_parameters& parameters) {
  const auto at_most = [](std::string_view name, unsigned value, unsigned most) {
    if (value > most) {
      fail(error::invalid_option, "check the connection parameters", {},
           fmt::format("{} is {}; it can be 0 to {}", name, value, most));
    }
  };
  at_most("retries", parameters.retries, 7);
  at_most("not_ready_retries", parameters.not_ready_retries, 7);
  at_most("not_ready_timer", parameters.not_ready_timer, 31);
  at_most("ack_timeout", parameters.ack_timeout.value_or(0), 31);
}

}  // namespace rdmasio::detail
