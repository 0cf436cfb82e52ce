#pragma once

#include <optional>

#include "support/test.hpp"

namespace rdmasio::test {

/// Where the tests run, from the environment. Without RDMASIO_TEST_ADDRESS they fail.
struct site {
  static const site& here();

  endpoint local;                ///< RDMASIO_TEST_ADDRESS, with port 0.
  std::optional<endpoint> peer;  ///< RDMASIO_TEST_PEER: the other guest, which plays the other end.
  bool plays_server = true;      ///< NODE is 1, or there is no peer.
  endpoint without_rdma;         ///< An address of this machine with no device behind it.
  endpoint unassigned;           ///< On the link of `local`, and nobody's.
  std::string interface;         ///< In a guest, the one that has `local`.
};

/// The device of `site::local`.
device device_here(asio::io_context& io);

endpoint at(std::string_view address, std::uint16_t port = 0);
endpoint with_port(endpoint where, std::uint16_t port);

/// The fixture of every test that uses a device: it fails one that leaks or misuses anything.
struct clean_slate {
  clean_slate();
  clean_slate(const clean_slate&) = delete;
  clean_slate& operator=(const clean_slate&) = delete;
  ~clean_slate();
};

/// `clean_slate`, with a context that is destroyed before the check.
struct with_context : clean_slate {
  asio::io_context io;
};

}  // namespace rdmasio::test
