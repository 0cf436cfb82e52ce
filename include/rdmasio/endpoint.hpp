#pragma once

#include <sys/socket.h>

#include <array>
#include <boost/asio/ip/address.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <rdmasio/error.hpp>
#include <string>
#include <string_view>

namespace rdmasio {

enum class address_family : std::uint8_t { ipv4, ipv6, infiniband };

/// The fields of a native InfiniBand (`AF_IB`) address. Numbers are in host order.
struct infiniband_address {
  /// The service id that stands for `port` among reliable connections.
  static constexpr std::uint64_t service_id_for(std::uint16_t port) noexcept {
    return 0x0106'0000U | port;
  }

  std::array<std::uint8_t, 16> gid{};
  std::uint64_t service_id = service_id_for(0);
  std::uint64_t service_mask = ~std::uint64_t{0};
  std::uint16_t partition_key = 0xffff;
  std::uint32_t flow_info = 0;
  std::uint64_t scope = 0;

  friend bool operator==(const infiniband_address&, const infiniband_address&) = default;
};

/// An IPv4, IPv6 or native InfiniBand address with a port. It converts to and from Asio's
/// endpoints, and compares with them. An IPv4-mapped address becomes the IPv4 address that
/// it holds. Trivially copyable.
class endpoint {
 public:
  using protocol_type = boost::asio::ip::tcp;

  /// `0.0.0.0:0`: every device, any port.
  endpoint() noexcept;
  endpoint(const boost::asio::ip::address& address, std::uint16_t port) noexcept;

  /// Every address of `tcp::v4()` or `tcp::v6()`.
  endpoint(const protocol_type& protocol, std::uint16_t port) noexcept
      : endpoint(protocol_type::endpoint(protocol, port)) {}
  explicit endpoint(const infiniband_address& address) noexcept;

  template <class Protocol>
  endpoint(const boost::asio::ip::basic_endpoint<Protocol>& other) noexcept
      : endpoint(other.address(), other.port()) {}

  template <class Protocol>
  endpoint(const boost::asio::ip::basic_resolver_entry<Protocol>& found) noexcept
      : endpoint(found.endpoint()) {}

  /// Copies a socket address. Throws `malformed_address` for a family that is none of the three.
  static endpoint from_native(const sockaddr& address);

  [[nodiscard]] address_family family() const noexcept;

  /// These three throw `address_family_not_supported` for a native InfiniBand endpoint.
  [[nodiscard]] boost::asio::ip::address address() const;
  [[nodiscard]] protocol_type protocol() const {
    return address().is_v4() ? protocol_type::v4() : protocol_type::v6();
  }
  template <class Protocol>
  operator boost::asio::ip::basic_endpoint<Protocol>() const {
    return {address(), port()};
  }

  void address(const boost::asio::ip::address& value) noexcept { *this = {value, port()}; }

  /// Throws `address_family_not_supported` for an IP endpoint.
  [[nodiscard]] infiniband_address infiniband() const;

  [[nodiscard]] std::uint16_t port() const noexcept;
  void port(std::uint16_t value) noexcept;

  [[nodiscard]] const sockaddr* data() const noexcept;
  [[nodiscard]] std::size_t size() const noexcept;

  /// Text that `make_endpoint` turns back into this endpoint.
  [[nodiscard]] std::string to_string() const;

  friend bool operator==(const endpoint&, const endpoint&) = default;
  friend std::strong_ordering operator<=>(const endpoint&, const endpoint&) = default;

  template <class Protocol>
  friend bool operator==(const endpoint& a, const boost::asio::ip::basic_endpoint<Protocol>& b) {
    return a == endpoint(b);
  }
  template <class Protocol>
  friend std::strong_ordering operator<=>(const endpoint& a,
                                          const boost::asio::ip::basic_endpoint<Protocol>& b) {
    return a <=> endpoint(b);
  }

 private:
  alignas(std::uint64_t) std::array<unsigned char, 48> bytes_{};
};

/// Parses `192.0.2.1:7471`, `[2001:db8::1]:7471`, `[fe80::1%eth0]:7471`, `:7471` (every IPv4
/// address) or `ib:[fe80::1]:7471`. Host names need a `resolver`. Fails with `malformed_address`.
endpoint make_endpoint(std::string_view text);
endpoint make_endpoint(std::string_view text, error_code& ec);

std::ostream& operator<<(std::ostream& out, const endpoint& value);

}  // namespace rdmasio

template <>
struct std::hash<rdmasio::endpoint> {
  std::size_t operator()(const rdmasio::endpoint& value) const noexcept;
};
