// The command's parts that do no I/O: percentiles, and doctor's rules for hardware that no guest
// has.
#include <boost/test/unit_test.hpp>

#include "findings.hpp"
#include "histogram.hpp"

namespace rdmasio::command {
namespace {

using std::chrono::nanoseconds;

struct with_infiniband {
  with_infiniband() {
    machine.connection_manager.state = node_state::usable;
    machine.interfaces = {{.name = "ib0",
                           .is_up = true,
                           .has_carrier = true,
                           .addresses = {{boost::asio::ip::make_address("192.0.2.1"), 24}}}};
    machine.devices = {{.name = "mlx5_0", .is_open = true}};
    device().ports = {
        {.transport = transport::infiniband, .state = "active", .interfaces = {"ib0"}}};
  }

  device_facts& device() { return machine.devices.front(); }
  port_facts& port() { return device().ports.front(); }

  [[nodiscard]] std::string verdict() const {
    std::string text;
    for (const finding& each : diagnose(machine, address)) {
      text += (each.is_problem ? "" : "warning ") + each.code + ": " + each.fix.at(0) + ";";
    }
    return text;
  }

  machine_facts machine;
  std::optional<address_facts> address;
};

}  // namespace

BOOST_AUTO_TEST_CASE(a_percentile_is_the_sample_of_its_rank) {
  histogram times;
  for (int i = 0; i < 1000; ++i) times.add(nanoseconds(i == 0 ? 5000 : 1 + (i / 4)));
  BOOST_TEST(times.min().count() == 1);
  BOOST_TEST(times.percentile(50).count() == 126);
  BOOST_TEST(times.percentile(99.9).count() == 250);
  BOOST_TEST(times.percentile(100).count() == 5000);
  BOOST_TEST(times.mean().count() == 130);
}

BOOST_AUTO_TEST_CASE(a_percentile_is_within_a_hundredth_at_every_scale) {
  constexpr std::int64_t longest = 1'000'000'000'000;
  for (std::int64_t time = 0; time < longest; time += 1 + (time / 300)) {
    histogram times;
    times.add(nanoseconds(time));
    times.add(nanoseconds(longest));
    const std::int64_t median = times.percentile(50).count();
    BOOST_TEST_REQUIRE((median >= time && median <= time + (time / 100)), time << ": " << median);
  }
}

BOOST_FIXTURE_TEST_SUITE(doctor, with_infiniband)

BOOST_AUTO_TEST_CASE(each_state_of_a_port_has_its_remedy) {
  BOOST_TEST(verdict() == "");
  machine.interfaces.front().addresses.clear();
  BOOST_TEST(verdict() == "no_address: sudo ip address add ADDRESS/PREFIX dev ib0;");
  port().interfaces.clear();
  BOOST_TEST(verdict() == "module_not_loaded: sudo modprobe ib_ipoib;");
  port().state = "init";
  BOOST_TEST(verdict() == "no_subnet_manager: sudo systemctl start opensm;");
  port().state = "down";
  BOOST_TEST(verdict() == "port_down: ibstat mlx5_0 1;");
  port().physical_state = "disabled";
  BOOST_TEST(verdict() == "port_down: sudo ibportstate -C mlx5_0 -P 1 -D 0 1 enable;");
}

BOOST_AUTO_TEST_CASE(a_spare_port_without_a_cable_is_only_a_warning) {
  device().ports.push_back({.number = 2, .transport = transport::infiniband, .state = "down"});
  BOOST_TEST(verdict() == "warning port_down: ibstat mlx5_0 2;");
}

BOOST_AUTO_TEST_CASE(an_ethernet_port_needs_a_carrier_and_an_interface) {
  port().transport = transport::roce;
  machine.interfaces.front().has_carrier = false;
  BOOST_TEST(verdict() == "port_down: sudo ethtool ib0;");
  machine.interfaces.clear();
  BOOST_TEST(verdict() == "no_interface: rdma link show;");
}

BOOST_AUTO_TEST_CASE(a_device_that_does_not_open_has_its_cause) {
  device().is_open = false;
  BOOST_TEST(verdict() == "module_not_loaded: sudo modprobe ib_uverbs;");
  device().node = {"/dev/infiniband/uverbs0", node_state::forbidden};
  BOOST_TEST(verdict() == "no_permission: sudo chmod a+rw /dev/infiniband/uverbs0;");
  device().node.state = node_state::usable;
  BOOST_TEST(verdict() == "no_provider: sudo apt-get install ibverbs-providers;");
}

BOOST_AUTO_TEST_CASE(an_adapters_own_module_comes_before_a_soft_device) {
  machine.devices.clear();
  machine.is_root = true;
  BOOST_TEST(verdict() == "no_device: rdma link add rxe0 type rxe netdev ib0;");
  machine.missing_modules = {"mlx5_ib"};
  BOOST_TEST(verdict() == "no_device: modprobe mlx5_ib;");
}

BOOST_AUTO_TEST_CASE(the_usual_locked_memory_limit_is_only_a_warning) {
  machine.locked_memory_limit = 8 * 1024 * 1024;
  BOOST_TEST(verdict() == "warning locked_memory_low: sudo prlimit --pid $$ --memlock=unlimited;");
}

BOOST_AUTO_TEST_CASE(a_host_that_is_unknown_or_silent) {
  address = {.host = "it's;here"};
  BOOST_TEST(verdict() == R"(host_not_found: getent hosts 'it'\''s;here';)");
  address = {.host = "192.0.2.9",
             .interface = "ib0",
             .is_found = true,
             .failure = {make_error_code(boost::system::errc::host_unreachable)}};
  BOOST_TEST(verdict() == "unreachable: ping -c 3 192.0.2.9;");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::command
