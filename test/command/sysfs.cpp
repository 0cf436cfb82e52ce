// What doctor reads from sysfs, on made-up trees for hardware that no guest has.
#include <boost/algorithm/string/join.hpp>
#include <boost/test/unit_test.hpp>
#include <cstdlib>
#include <fstream>

#include "adapter_modules.hpp"
#include "sysfs_devices.hpp"

namespace rdmasio::command {
namespace {

struct with_sysfs {
  with_sysfs() {
    std::string name = fs::temp_directory_path() / "sysfs-XXXXXX";
    BOOST_TEST_REQUIRE((mkdtemp(name.data()) != nullptr));
    sys = name;
  }
  with_sysfs(const with_sysfs&) = delete;
  with_sysfs& operator=(const with_sysfs&) = delete;
  ~with_sysfs() { fs::remove_all(sys); }

  void write(const fs::path& file, std::string_view line = "") const {
    fs::create_directories((sys / file).parent_path());
    std::ofstream(sys / file) << line << '\n';
  }

  void add_device(std::string_view node_type, std::string_view link_layer) const {
    write(device / "node_type", node_type);
    write(device / "ports/1/link_layer", link_layer);
    write(device / "ports/1/gids/0", "fe80:0000:0000:0000:0002:c903:00a1:b2c1");
  }

  void add_upper(const std::string& lower, const std::string& upper,
                 const std::string& type) const {
    write("class/net/" + lower + "/upper_" + upper);
    write("class/net/" + upper + "/uevent", "DEVTYPE=" + type);
  }

  [[nodiscard]] port_facts port() const { return devices_in(sys).at(0).ports.at(0); }
  [[nodiscard]] std::string interfaces() const { return boost::join(port().interfaces, " "); }
  [[nodiscard]] std::string missing() const { return boost::join(missing_modules(sys), " "); }

  fs::path sys;
  fs::path device = "class/infiniband/device0";
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(sysfs, with_sysfs)

BOOST_AUTO_TEST_CASE(only_what_the_connection_manager_serves_has_a_transport) {
  for (const char* const node_type : {"7: unspecified", "5: usNIC", "6: usNIC UDP"}) {
    add_device(node_type, "Ethernet");
    BOOST_TEST(port().transport == transport::unknown, node_type);
  }
  add_device("1: CA", "Ethernet");
  BOOST_TEST(port().transport == transport::roce);
  fs::remove_all(sys / device / "ports/1/gids");
  BOOST_TEST(port().transport == transport::unknown);
}

BOOST_AUTO_TEST_CASE(a_device_names_its_pci_function) {
  write("devices/0000:03:00.2/vendor");
  add_device("1: CA", "Ethernet");
  fs::create_symlink(sys / "devices/0000:03:00.2", sys / device / "device");
  fs::create_symlink(sys / "bus/pci/drivers/mlx5_core", sys / device / "device/driver");
  BOOST_TEST(devices_in(sys).at(0).driver == "");
  fs::create_symlink(sys / "bus/pci", sys / device / "device/subsystem");
  BOOST_TEST(devices_in(sys).at(0).driver == "mlx5_core");
  BOOST_TEST(devices_in(sys).at(0).bus_address == "0000:03:00.2");
}

BOOST_AUTO_TEST_CASE(infiniband_serves_its_children_and_their_bonds) {
  const std::string prefix = "00:00:01:07:fe:80:00:00:00:00:00:00:00:02:c9:03:00:a1:b2:";
  add_device("1: CA", "InfiniBand");
  write(device / "device/net/ib0/dev_port", "0");
  write(device / "device/net/ib1/dev_port", "1");
  write("class/net/ib0/address", prefix + "c1");
  write("class/net/ib0.8001/address", prefix + "c1");
  write("class/net/ib1/address", prefix + "c2");
  add_upper("ib0", "bond0", "bond");
  add_upper("ib0.8001", "bond1", "bond");
  add_upper("ib1", "bond2", "bond");
  BOOST_TEST(interfaces() == "ib0 ib0.8001 bond0 bond1");
}

BOOST_AUTO_TEST_CASE(roce_serves_every_upper_and_iwarp_only_vlans) {
  write(device / "ports/1/gid_attrs/ndevs/0", "eth0");
  add_upper("eth0", "bond0", "bond");
  add_upper("bond0", "bond0.7", "vlan");
  add_upper("eth0", "eth0.5", "vlan");
  add_upper("eth0", "mac0", "macvlan");
  add_device("1: CA", "Ethernet");
  BOOST_TEST(interfaces() == "eth0 bond0 eth0.5 mac0 bond0.7");
  add_device("4: RNIC", "Ethernet");
  BOOST_TEST(interfaces() == "eth0 eth0.5");
}

BOOST_AUTO_TEST_CASE(an_adapter_names_its_module_until_that_is_loaded) {
  for (const auto& [file, needed] :
       {std::pair{"bus/pci/drivers/hns3/0000:7d:00.0/vendor", "hns_roce_hw_v2"},
        {"bus/pci/drivers/be2net/0000:04:00.0/vendor", "ocrdma"},
        {"bus/auxiliary/devices/mana.rdma.0/uevent", "mana_ib"},
        {"bus/auxiliary/devices/i40e.iwarp.0/uevent", "irdma"}}) {
    write(file);
    BOOST_TEST(missing() == needed);
    write(fs::path("module") / needed / "refcnt");
    BOOST_TEST(missing() == "");
  }
}

BOOST_AUTO_TEST_CASE(a_function_without_a_driver_is_known_by_its_id) {
  write("bus/pci/devices/0000:00:06.0/vendor", "0x1ded");
  write("bus/pci/devices/0000:00:06.0/device", "0x107f");
  write("bus/pci/devices/0000:0b:00.1/vendor", "0x15ad");
  write("bus/pci/devices/0000:0b:00.1/device", "0x07b0");
  BOOST_TEST(missing() == "erdma");
  write("bus/pci/devices/0000:0b:00.1/device", "0x0820");
  BOOST_TEST(missing() == "erdma vmw_pvrdma");
}

BOOST_AUTO_TEST_CASE(irdma_is_named_once_and_only_for_an_adapter_that_it_serves) {
  write("bus/pci/drivers/i40e/0000:01:00.0/vendor");
  BOOST_TEST(missing() == "");
  write("bus/auxiliary/devices/i40e.iwarp.0/uevent");
  write("bus/pci/drivers/ice/0000:02:00.0/vendor");
  BOOST_TEST(missing() == "irdma");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::command
