// What the tests of counters and logs share.
#pragma once

#include "rpc/scenes.hpp"

namespace rdmasio::test {

/// The totals of the transport under test.
template <class Counters>
connection_totals in_use(const Counters& all) {
  return is_over_tcp() ? all.tcp : all.rdma;
}

template <class Counters>
connection_totals unused(const Counters& all) {
  return is_over_tcp() ? all.rdma : all.tcp;
}

inline std::uint64_t count_of(const failure_counts& failures, const error_code& code) {
  return failures.contains(code) ? failures.at(code) : 0;
}

inline any_stream connected_to(asio::io_context& io, const server_base& host) {
  any_stream client(io);
  BOOST_TEST_REQUIRE(is(wait_for(io, client.async_connect(host.local_addresses())), {}));
  return client;
}

/// What a connect to `nobody` gets. It is not the same on every adapter.
inline error_code refusal_at(const address_list& nobody) {
  asio::io_context io;
  any_stream probe(io);
  return wait_for(io, probe.async_connect(nobody));
}

}  // namespace rdmasio::test
