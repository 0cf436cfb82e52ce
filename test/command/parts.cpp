// The command's parts that do no I/O: percentiles, ping's advice, and doctor's rules for hardware
// that no guest has.
#include <boost/asio/error.hpp>
#include <boost/test/unit_test.hpp>
#include <rdmasio/error.hpp>

#include "findings.hpp"
#include "histogram.hpp"
#include "mtu.hpp"
#include "stream_memory.hpp"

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
      text += (each.is_problem ? "" : "warning ") + each.code + ": " +
              (each.fix.empty() ? "" : each.fix.front()) + ";";
    }
    return text;
  }

  [[nodiscard]] finding only_finding() const {
    const std::vector<finding> all = diagnose(machine, address);
    BOOST_TEST_REQUIRE(all.size() == 1U);
    return all.front();
  }

  /// Moves the address of ib0 to a new interface above it.
  void add_upper(const std::string& name) {
    interface_facts upper = machine.interfaces.front();
    upper.name = name;
    machine.interfaces.front().addresses.clear();
    machine.interfaces.push_back(upper);
    port().interfaces.push_back(name);
  }

  void add_soft_roce(const std::string& interface) {
    machine.interfaces.push_back(machine.interfaces.front());
    machine.interfaces.back().name = interface;
    machine.devices.push_back(
        {.name = "rxe0",
         .vendor_id = 0xffffff,
         .is_open = true,
         .ports = {{.transport = transport::roce, .state = "active", .interfaces = {interface}}}});
  }

  void ask_about(const std::string& interface) {
    address = {.host = "192.0.2.9", .interface = interface, .is_found = true};
  }

  machine_facts machine;
  std::optional<address_facts> address;
};

bool mentions(const finding& found, std::string_view words) {
  return found.message.find(words) != std::string::npos;
}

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

BOOST_AUTO_TEST_CASE(the_mtu_is_blamed_only_for_what_lost_packets_explain) {
  BOOST_TEST(mtu_advice(boost::asio::error::timed_out, bytes_of_mtu(IBV_MTU_2048))
                 .starts_with("small packets pass, so a likely cause is an MTU mismatch: the path "
                              "MTU is 2048; compare"));
  BOOST_TEST(mtu_advice(boost::asio::error::eof, bytes_of_mtu(0))
                 .starts_with("small packets pass, so unless the listener was stopped, a likely "
                              "cause is an MTU mismatch: compare"));
  BOOST_TEST(mtu_advice(error::device_removed, 4096) == "");
  BOOST_TEST(mtu_advice(error::message_too_long, 4096) == "");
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

BOOST_AUTO_TEST_CASE(a_streams_locked_memory_follows_the_device_and_the_page_size) {
  const auto kibibytes = [](const device_facts& on, std::uint64_t page_size) {
    return locked_by_a_stream(on, page_size) / 1024;
  };
  BOOST_TEST(kibibytes({.vendor_id = 0xffffff}, 4096) == 200U);
  BOOST_TEST(kibibytes({.vendor_id = 0x626d74}, 65536) == 320U);
  BOOST_TEST(kibibytes({.driver = "cxgb4"}, 4096) == 200U);
  BOOST_TEST(kibibytes({.driver = "mlx5_core"}, 4096) == 292U);

  machine.locked_memory_limit = 8 * 1024 * 1024;
  machine.page_size = 65536;
  add_soft_roce("eth0");
  BOOST_TEST(mentions(only_finding(), "about 17 streams of 472 KiB"));
  ask_about("eth0");
  BOOST_TEST(mentions(only_finding(), "about 25 streams of 320 KiB"));
}

BOOST_AUTO_TEST_CASE(a_node_guid_of_zero_has_its_cure) {
  device().guid = "0000:0000:0000:0000";
  device().driver = "mlx5_core";
  device().bus_address = "0000:03:00.2";
  BOOST_TEST(verdict() ==
             "no_node_guid: sudo ip link set PF_INTERFACE vf VF_NUMBER node_guid GUID;");
  BOOST_TEST(only_finding().fix.back() ==
             "echo 0000:03:00.2 | sudo tee /sys/bus/pci/drivers/mlx5_core/bind");
  port().transport = transport::roce;
  BOOST_TEST(verdict() == "no_node_guid: sudo ip link set PF_INTERFACE vf VF_NUMBER mac MAC;");

  add_soft_roce("eth0");
  BOOST_TEST(!only_finding().is_problem);
  ask_about("ib0");
  BOOST_TEST(only_finding().is_problem);
}

BOOST_AUTO_TEST_CASE(mana_needs_a_recent_provider) {
  machine.rdma_core_version = 52;
  BOOST_TEST(verdict() == "");
  device().driver = "mana";
  BOOST_TEST(verdict() == "old_provider: ;");
  BOOST_TEST(only_finding().message ==
             "in rdma-core 52, the provider for mlx5_0 cannot make reliable connections; install "
             "rdma-core 57 or later");
  for (const unsigned version : {53U, 56U}) {
    machine.rdma_core_version = version;
    BOOST_TEST(verdict() == "warning old_provider: ;");
    BOOST_TEST(mentions(only_finding(), "does not report failed transfers"));
  }
  machine.rdma_core_version = 57;
  BOOST_TEST(verdict() == "");
  machine.rdma_core_version.reset();
  BOOST_TEST(verdict() == "");
}

BOOST_AUTO_TEST_CASE(an_unsafe_fork_is_only_a_warning) {
  machine.is_fork_safe = false;
  BOOST_TEST(verdict() == "warning fork_unsafe: export RDMAV_FORK_SAFE=1;");
  machine.devices.clear();
  BOOST_TEST(only_finding().code == "no_device");
}

BOOST_AUTO_TEST_CASE(a_failing_device_is_not_taken_for_a_missing_provider_or_cable) {
  machine.devices.push_back({.name = "mlx5_1",
                             .node = {.state = node_state::usable},
                             .has_provider = true,
                             .failure = "cannot query port 1: Input/output error",
                             .ports = {{.transport = transport::infiniband}}});
  BOOST_TEST(verdict() == "warning device_failure: sudo dmesg --level=err,warn;");
  BOOST_TEST(mentions(only_finding(), "mlx5_1 is failing: cannot query port 1: Input/output"));
  machine.devices.erase(machine.devices.begin());
  BOOST_TEST(verdict() == "device_failure: sudo dmesg --level=err,warn;");
}

BOOST_AUTO_TEST_CASE(a_device_without_a_connection_manager_gets_no_other_advice) {
  machine.devices.push_back({.name = "efa_0",
                             .guid = "0000:0000:0000:0000",
                             .driver = "efa",
                             .is_open = true,
                             .ports = {{.state = "active"}}});
  BOOST_TEST(verdict() == "warning unsupported_device: ;");
  BOOST_TEST(mentions(only_finding(), "rdmasio cannot work on efa_0"));
  machine.devices.erase(machine.devices.begin());
  machine.connection_manager.state = node_state::no_module;
  BOOST_TEST(verdict() ==
             "unsupported_device: ;no_device: sudo rdma link add rxe0 type rxe netdev ib0;");
  device().driver = "mlx5_core";
  device().bus_address = "0000:03:00.0";
  BOOST_TEST(verdict().starts_with(
      "unsupported_device: sudo devlink dev param set pci/0000:03:00.0 name enable_roce"));
}

BOOST_AUTO_TEST_CASE(a_raw_packet_port_beside_a_working_one_is_no_fault) {
  device().ports.push_back({.number = 2, .state = "active"});
  BOOST_TEST(verdict() == "");
}

BOOST_AUTO_TEST_CASE(the_interface_that_has_the_address_is_the_one_judged) {
  add_upper("ib0.8001");
  BOOST_TEST(verdict() == "");
  machine.interfaces.back().is_up = false;
  BOOST_TEST(verdict() == "port_down: sudo ip link set ib0.8001 up;");
  machine.interfaces.front().is_up = false;
  BOOST_TEST(verdict() == "port_down: sudo ip link set ib0 up;");
}

BOOST_AUTO_TEST_CASE(a_bond_needs_one_working_member) {
  add_upper("bond0");
  device().ports.push_back({.number = 2,
                            .transport = transport::infiniband,
                            .state = "down",
                            .interfaces = {"ib1", "bond0"}});
  ask_about("bond0");
  BOOST_TEST(verdict() == "warning port_down: ibstat mlx5_0 2;");
}

BOOST_AUTO_TEST_CASE(an_address_belongs_on_the_bond_except_for_iwarp) {
  add_upper("bond0");
  machine.interfaces.front().master = "bond0";
  machine.interfaces.back().addresses.clear();
  BOOST_TEST(verdict() == "no_address: sudo ip address add ADDRESS/PREFIX dev bond0;");
  port().transport = transport::iwarp;
  port().interfaces.pop_back();
  BOOST_TEST(verdict() == "no_address: ;");
  BOOST_TEST(mentions(only_finding(), "iWARP cannot use an address of bond0, so ib0 must leave"));
}

BOOST_AUTO_TEST_CASE(a_connect_to_itself_that_fails_has_its_cause) {
  machine.self_connects = {{.address = machine.interfaces.front().addresses.front().address,
                            .interface = "ib0",
                            .device = "mlx5_0",
                            .outcome = self_connect::connected}};
  self_connect& attempt = machine.self_connects.front();
  BOOST_TEST(verdict() == "");
  attempt.outcome = self_connect::failed_gsi;
  BOOST_TEST(verdict() == "gsi_failed: sudo dmesg --level=err,warn;");
  attempt.outcome = self_connect::failed;
  attempt.failure = {boost::asio::error::timed_out};
  BOOST_TEST(mentions(only_finding(), "try 'rdmasio ping' from another machine"));
  machine.interfaces.push_back({.name = "lo", .is_loopback = true});
  BOOST_TEST(verdict() == "self_connect_failed: sudo ip link set lo up;");
}

BOOST_AUTO_TEST_CASE(soft_roce_serves_a_vlan_of_its_interface_but_no_bond) {
  port().transport = transport::roce;
  device().parent = "ib0";
  add_upper("upper");
  machine.self_connects = {
      {.interface = "upper", .device = "mlx5_0", .outcome = self_connect::connected}};
  BOOST_TEST(verdict() == "stacked_interface: sudo rdma link add rxe_upper type rxe netdev upper;");
  machine.interfaces.back().below_vlans = "ib0";
  BOOST_TEST(verdict() == "");
  machine.devices.clear();
  BOOST_TEST(verdict() == "no_device: sudo rdma link add rxe0 type rxe netdev ib0;");
  machine.can_use_soft_roce = false;
  BOOST_TEST(verdict() == "no_device: sudo rdma link add siw0 type siw netdev upper;");
}

BOOST_AUTO_TEST_CASE(a_shared_subnet_is_a_fault_only_with_the_wrong_settings) {
  machine.interfaces.front().index = 1;
  machine.interfaces.push_back(machine.interfaces.front());
  interface_facts& own = machine.interfaces.front();
  interface_facts& other = machine.interfaces.back();
  other.name = "eth0.5";
  other.index = 2;
  own.addresses.front().leaves_by = 2;
  machine.self_connects = {{.address = own.addresses.front().address,
                            .interface = "ib0",
                            .device = "mlx5_0",
                            .outcome = self_connect::connected}};
  const std::string quieten =
      "shared_subnet: sudo sysctl -w net/ipv4/conf/eth0.5/arp_ignore=1 "
      "net/ipv4/conf/eth0.5/arp_announce=2;";
  BOOST_TEST(verdict() == quieten);
  other.arp.answers_only_for_own = true;
  BOOST_TEST(verdict() == quieten);
  other.arp.asks_only_as_own = true;
  BOOST_TEST(verdict() == "");

  own.arp = other.arp = {.filters = true};
  BOOST_TEST(mentions(only_finding(), "arp_filter on ib0 drops"));
  BOOST_TEST(only_finding().fix.back() == "sudo ip rule add from 192.0.2.1 table 1001");
  own.addresses.front().leaves_by = 1;
  BOOST_TEST(verdict() == "");

  own.arp = other.arp = {};
  BOOST_TEST(verdict() == quieten);
  device().vendor_id = 0x626d74;
  BOOST_TEST(verdict() == "");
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
