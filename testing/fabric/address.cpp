#include "fabric/address.hpp"

#include <arpa/inet.h>
#include <infiniband/ib.h>
#include <rdma/rdma_cma.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <string>

namespace rdmasio::fabric {
namespace {

constexpr std::array<std::uint8_t, 12> v4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

host mapped(const in_addr& v4) {
  host result;
  std::ranges::copy(v4_prefix, result.bytes.begin());
  std::memcpy(&result.bytes[12], &v4, sizeof v4);
  return result;
}

// Copies, rather than casts, keep the aliasing rules.
template <class Family>
Family load(const sockaddr_storage& storage) {
  Family result;
  std::memcpy(&result, &storage, sizeof result);
  return result;
}

template <class Family, class Change>
void edit(sockaddr_storage& storage, Change change) {
  auto value = load<Family>(storage);
  change(value);
  std::memcpy(&storage, &value, sizeof value);
}

}  // namespace

host host::parse(std::string_view text) {
  const std::string terminated(text);
  if (in_addr v4{}; inet_pton(AF_INET, terminated.c_str(), &v4) == 1) return mapped(v4);
  if (host v6; inet_pton(AF_INET6, terminated.c_str(), v6.bytes.data()) == 1) return v6;
  throw std::invalid_argument("not an address: " + terminated);
}

host host::of(const ibv_gid& gid) {
  host result;
  std::ranges::copy(gid.raw, result.bytes.begin());
  return result;
}

ibv_gid host::gid() const {
  ibv_gid result{};
  std::ranges::copy(bytes, result.raw);
  return result;
}

bool host::is_v4() const { return std::equal(v4_prefix.begin(), v4_prefix.end(), bytes.begin()); }

bool host::is_loopback() const {
  return is_v4() ? bytes[12] == 127
                 : *this == host{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}};
}

bool host::is_wildcard() const { return is_loopback() || *this == host{} || *this == mapped({}); }

bool host::is_multicast() const { return is_v4() ? (bytes[12] >> 4) == 0xe : bytes[0] == 0xff; }

bool host::shares_subnet(const host& other) const {
  return std::equal(bytes.begin(), bytes.begin() + (is_v4() ? 15 : 8), other.bytes.begin());
}

address::address(int family) { storage_.ss_family = static_cast<sa_family_t>(family); }

std::optional<address> address::copy_of(const sockaddr* source) {
  if (!source) return std::nullopt;
  address result;
  switch (source->sa_family) {
    case AF_INET:
      std::memcpy(&result.storage_, source, sizeof(sockaddr_in));
      return result;
    case AF_INET6:
      std::memcpy(&result.storage_, source, sizeof(sockaddr_in6));
      return result;
    case AF_IB:
      std::memcpy(&result.storage_, source, sizeof(sockaddr_ib));
      return result;
    default:
      return std::nullopt;
  }
}

host address::where() const {
  if (family() == AF_INET) return mapped(load<sockaddr_in>(storage_).sin_addr);
  host result;
  if (family() == AF_IB) {
    std::ranges::copy(load<sockaddr_ib>(storage_).sib_addr.sib_raw, result.bytes.begin());
  } else {
    std::ranges::copy(load<sockaddr_in6>(storage_).sin6_addr.s6_addr, result.bytes.begin());
  }
  return result;
}

std::uint16_t address::port() const {
  if (family() != AF_IB) return ntohs(load<sockaddr_in>(storage_).sin_port);
  const auto ib = load<sockaddr_ib>(storage_);
  return static_cast<std::uint16_t>(be64toh(ib.sib_sid & ib.sib_sid_mask));
}

void address::set_host(const host& value) {
  if (family() == AF_INET) {
    edit<sockaddr_in>(storage_, [&](auto& a) { std::memcpy(&a.sin_addr, &value.bytes[12], 4); });
  } else if (family() == AF_INET6) {
    edit<sockaddr_in6>(storage_, [&](auto& a) { std::memcpy(&a.sin6_addr, &value, 16); });
  } else {
    edit<sockaddr_ib>(storage_, [&](auto& a) {
      std::memcpy(&a.sib_addr, &value, 16);
      a.sib_pkey = 0xffff;
    });
  }
}

void address::set_port(std::uint16_t value, int port_space) {
  if (family() != AF_IB) {
    edit<sockaddr_in>(storage_, [&](auto& a) { a.sin_port = htons(value); });
    return;
  }
  edit<sockaddr_ib>(storage_, [&](auto& a) {
    a.sib_sid = htobe64((static_cast<std::uint64_t>(port_space) << 16) | value);
    a.sib_sid_mask = ~0ULL;
  });
}

bool address::fits(int port_space) const {
  if (family() != AF_IB) return true;
  const auto ib = load<sockaddr_ib>(storage_);
  const std::uint64_t mask = be64toh(ib.sib_sid_mask) & RDMA_IB_IP_PS_MASK;
  const auto is = [&](int space) {
    return (be64toh(ib.sib_sid) & mask) == ((static_cast<std::uint64_t>(space) << 16) & mask);
  };
  return is(port_space) || (port_space == RDMA_PS_IB && (is(RDMA_PS_TCP) || is(RDMA_PS_UDP)));
}

}  // namespace rdmasio::fabric
