// Addresses as people type them.
#pragma once

#include <cstdint>
#include <rdmasio/address_list.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "output.hpp"
#include "tasks.hpp"

namespace rdmasio::command {

enum class purpose : std::uint8_t { connect, listen };

/// An IPv4-mapped address as IPv4, and any other as it is.
endpoint unmapped(endpoint where);

/// A list for `any_stream`; a number alone is a port. Throws `usage_error`.
address_list parse_addresses(std::string_view text, purpose use);

/// One RDMA address, whose port may be left out, as `resolver` takes it. Throws `usage_error`.
std::string parse_rdma_address(std::string_view text, purpose use, std::uint16_t default_port);

/// At least one endpoint.
asio::awaitable<std::vector<endpoint>> look_up(std::string address, clock::duration limit);

/// Listens on the first endpoint of `address` that works, and makes a note of which.
template <class Acceptor>
task listen(Acceptor& acceptor, std::string address) {
  error_code failure;
  for (const endpoint& each : co_await look_up(address, std::chrono::seconds(30))) {
    acceptor.listen(each, {}, failure);
    if (!failure) break;
  }
  check(failure, acceptor, "listen on " + address);
  note("listening on {}", acceptor.local_endpoint().to_string());
}

}  // namespace rdmasio::command
