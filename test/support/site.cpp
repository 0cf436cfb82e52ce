#include "support/site.hpp"

#include <cstdlib>
#include <stdexcept>
#include <thread>

#include "support/backend.hpp"

namespace rdmasio::test {
namespace {

std::string variable(const char* name, const char* otherwise = "") {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

site read_site() {
  const std::string address = variable("RDMASIO_TEST_ADDRESS");
  if (address.empty()) {
    throw std::runtime_error("set RDMASIO_TEST_ADDRESS to an address that has an RDMA device");
  }
  site found;
  found.local = at(address);
  if (const std::string peer = variable("RDMASIO_TEST_PEER"); !peer.empty()) {
    found.peer = at(peer);
    found.plays_server = variable("NODE") == "1";
  }
  found.without_rdma = at(variable("PLAIN_ADDR", "203.0.113.1"));
  found.unassigned = at(address.substr(0, address.find_last_of(".:") + 1) + "99", 7471);
  const bool is_iwarp = address == variable("IWARP_ADDR") || address == variable("IWARP_ADDR6");
  found.interface = is_iwarp ? "eth1" : "eth0";
  return found;
}

}  // namespace

const site& site::here() {
  static const site instance = read_site();
  return instance;
}

device device_here(asio::io_context& io) {
  cm_id probe(io);
  probe.bind(site::here().local);
  return probe.device();
}

endpoint at(std::string_view address, std::uint16_t port) {
  return {asio::ip::make_address(address), port};
}

endpoint with_port(endpoint where, std::uint16_t port) {
  where.port(port);
  return where;
}

clean_slate::clean_slate() { backend::begin_test(); }

clean_slate::~clean_slate() {
  // Soft-iWARP holds an abandoned handshake for up to ten seconds.
  const auto limit = std::chrono::steady_clock::now() + (backend::is_simulated() ? 3s : 15s);
  std::string left;
  while (!(left = backend::leftovers()).empty() && std::chrono::steady_clock::now() < limit) {
    std::this_thread::sleep_for(1ms);
  }
  BOOST_TEST(left == "");
  BOOST_TEST(backend::end_test() == "");
}

}  // namespace rdmasio::test
