#pragma once

#include <infiniband/verbs.h>
#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace rdmasio::fabric {

/// An IPv6 address, a GID, or an IPv4 address in its mapped form.
struct host {
  std::array<std::uint8_t, 16> bytes{};

  /// Throws std::invalid_argument for anything but IPv4 or IPv6 text.
  static host parse(std::string_view text);
  static host of(const ibv_gid& gid);

  ibv_gid gid() const;
  bool is_v4() const;
  bool is_loopback() const;
  /// The connection manager takes a loopback address for a wildcard too.
  bool is_wildcard() const;
  bool is_multicast() const;
  /// Subnets are /24 for IPv4 and /64 otherwise.
  bool shares_subnet(const host& other) const;

  friend bool operator==(const host&, const host&) = default;
};

/// A socket address of family AF_INET, AF_INET6 or AF_IB.
class address {
 public:
  address() = default;
  /// The family's wildcard, with port 0.
  explicit address(int family);
  /// Empty for any other family.
  static std::optional<address> copy_of(const sockaddr* source);

  int family() const { return storage_.ss_family; }
  host where() const;
  std::uint16_t port() const;
  void set_host(const host& value);
  /// On AF_IB the port space becomes the service id's prefix.
  void set_port(std::uint16_t value, int port_space);
  /// False for an AF_IB service id whose prefix belongs to another port space.
  bool fits(int port_space) const;

  const sockaddr_storage& storage() const { return storage_; }

 private:
  sockaddr_storage storage_{};
};

}  // namespace rdmasio::fabric
