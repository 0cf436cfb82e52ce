#include <endian.h>
#include <infiniband/ib.h>
#include <netinet/in.h>

#include <boost/container_hash/hash.hpp>
#include <cstring>
#include <rdmasio/endpoint.hpp>
#include <span>

#include "core/failure.hpp"

namespace rdmasio {
namespace {

namespace ip = boost::asio::ip;

template <class Native>
Native load(const void* bytes) noexcept {
  Native native{};
  std::memcpy(&native, bytes, sizeof native);
  return native;
}

ip::address address_of(const sockaddr_in& native) noexcept {
  return ip::address_v4(be32toh(native.sin_addr.s_addr));
}

ip::address address_of(const sockaddr_in6& native) noexcept {
  return ip::address_v6(load<ip::address_v6::bytes_type>(&native.sin6_addr), native.sin6_scope_id);
}

infiniband_address address_of(const sockaddr_ib& native) noexcept {
  return {.gid = load<decltype(infiniband_address::gid)>(&native.sib_addr),
          .service_id = be64toh(native.sib_sid),
          .service_mask = be64toh(native.sib_sid_mask),
          .partition_key = be16toh(native.sib_pkey),
          .flow_info = be32toh(native.sib_flowinfo),
          .scope = native.sib_scope_id};
}

/// A dual-stack TCP socket reports an IPv4 peer in the mapped form, which the RDMA stack lacks.
ip::address unmapped(const ip::address& address) noexcept {
  if (address.is_v6() && address.to_v6().is_v4_mapped()) {
    return ip::make_address_v4(ip::v4_mapped, address.to_v6());
  }
  return address;
}

}  // namespace

endpoint::endpoint() noexcept : endpoint(ip::address_v4::any(), 0) {}

endpoint::endpoint(const ip::address& address, std::uint16_t port) noexcept {
  if (const ip::address plain = unmapped(address); plain.is_v4()) {
    sockaddr_in native{};
    native.sin_family = AF_INET;
    native.sin_port = htobe16(port);
    native.sin_addr.s_addr = htobe32(plain.to_v4().to_uint());
    std::memcpy(bytes_.data(), &native, sizeof native);
  } else {
    sockaddr_in6 native{};
    native.sin6_family = AF_INET6;
    native.sin6_port = htobe16(port);
    native.sin6_addr = load<in6_addr>(address.to_v6().to_bytes().data());
    native.sin6_scope_id = static_cast<std::uint32_t>(address.to_v6().scope_id());
    std::memcpy(bytes_.data(), &native, sizeof native);
  }
}

endpoint::endpoint(const infiniband_address& address) noexcept {
  sockaddr_ib native{};
  static_assert(sizeof native == sizeof bytes_);
  native.sib_family = AF_IB;
  native.sib_pkey = htobe16(address.partition_key);
  native.sib_flowinfo = htobe32(address.flow_info);
  native.sib_addr = load<ib_addr>(address.gid.data());
  native.sib_sid = htobe64(address.service_id);
  native.sib_sid_mask = htobe64(address.service_mask);
  native.sib_scope_id = address.scope;
  std::memcpy(bytes_.data(), &native, sizeof native);
}

endpoint endpoint::from_native(const sockaddr& address) {
  switch (address.sa_family) {
    case AF_INET: {
      const auto native = load<sockaddr_in>(&address);
      return {address_of(native), be16toh(native.sin_port)};
    }
    case AF_INET6: {
      const auto native = load<sockaddr_in6>(&address);
      return {address_of(native), be16toh(native.sin6_port)};
    }
    case AF_IB:
      return endpoint(address_of(load<sockaddr_ib>(&address)));
    default:
      detail::fail(error::malformed_address, "read a socket address", {},
                   fmt::format("family {} is not IPv4, IPv6 or InfiniBand", address.sa_family));
  }
}

address_family endpoint::family() const noexcept {
  switch (load<sa_family_t>(bytes_.data())) {
    case AF_INET6:
      return address_family::ipv6;
    case AF_IB:
      return address_family::infiniband;
    default:
      return address_family::ipv4;
  }
}

ip::address endpoint::address() const {
  if (family() == address_family::infiniband) {
    detail::fail(boost::asio::error::address_family_not_supported, "read an IP address", {},
                 "this is a native InfiniBand endpoint; use infiniband()");
  }
  return family() == address_family::ipv4 ? address_of(load<sockaddr_in>(bytes_.data()))
                                          : address_of(load<sockaddr_in6>(bytes_.data()));
}

infiniband_address endpoint::infiniband() const {
  if (family() != address_family::infiniband) {
    detail::fail(boost::asio::error::address_family_not_supported, "read an InfiniBand address", {},
                 "this is an IP endpoint; use address()");
  }
  return address_of(load<sockaddr_ib>(bytes_.data()));
}

std::uint16_t endpoint::port() const noexcept {
  if (family() == address_family::infiniband) {
    const auto native = load<sockaddr_ib>(bytes_.data());
    return static_cast<std::uint16_t>(be64toh(native.sib_sid & native.sib_sid_mask));
  }
  static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
  return be16toh(load<sockaddr_in>(bytes_.data()).sin_port);
}

void endpoint::port(std::uint16_t value) noexcept {
  if (family() == address_family::infiniband) {
    constexpr std::uint64_t port_bits = 0xffff;
    infiniband_address address = address_of(load<sockaddr_ib>(bytes_.data()));
    address.service_id = (address.service_id & ~port_bits) | value;
    address.service_mask |= port_bits;
    *this = endpoint(address);
  } else {
    const std::uint16_t big_endian = htobe16(value);
    std::memcpy(&bytes_[offsetof(sockaddr_in, sin_port)], &big_endian, sizeof big_endian);
  }
}

const sockaddr* endpoint::data() const noexcept {
  return reinterpret_cast<const sockaddr*>(bytes_.data());
}

std::size_t endpoint::size() const noexcept {
  if (family() == address_family::infiniband) {
    return sizeof(sockaddr_ib);
  }
  return family() == address_family::ipv4 ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
}

}  // namespace rdmasio

std::size_t std::hash<rdmasio::endpoint>::operator()(
    const rdmasio::endpoint& value) const noexcept {
  const std::span bytes(reinterpret_cast<const unsigned char*>(value.data()), value.size());
  return boost::hash_range(bytes.begin(), bytes.end());
}
