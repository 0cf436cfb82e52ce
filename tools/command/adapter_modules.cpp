#include "adapter_modules.hpp"

#include <algorithm>
#include <array>
#include <string_view>

namespace rdmasio::command {
namespace {

bool has_pci_driver(const fs::path& sys, std::string_view driver) {
  return std::ranges::any_of(entries_of(sys / "bus/pci/drivers" / driver),
                             [](const fs::path& each) { return is_there(each / "vendor"); });
}

/// For a network driver that announces which of its adapters can do RDMA.
bool has_auxiliary_device(const fs::path& sys, std::string_view name) {
  return std::ranges::any_of(entries_of(sys / "bus/auxiliary/devices"),
                             [name](const fs::path& each) { return each.stem() == name; });
}

/// For an RDMA function beside the network one, which has no driver until its module is loaded.
bool has_pci_id(const fs::path& sys, std::string_view id) {
  return std::ranges::any_of(entries_of(sys / "bus/pci/devices"), [id](const fs::path& each) {
    return line_of(each / "vendor") + ":" + line_of(each / "device") == id;
  });
}

struct adapter {
  bool (*is_present)(const fs::path& sys, std::string_view key);
  std::string_view key;
  std::string_view rdma_module;
};

/// EFA and usNIC are left out, as the library cannot use them.
constexpr std::array adapters{adapter{has_pci_driver, "mlx5_core", "mlx5_ib"},
                              adapter{has_pci_driver, "mlx4_core", "mlx4_ib"},
                              adapter{has_pci_driver, "ice", "irdma"},
                              adapter{has_auxiliary_device, "i40e.iwarp", "irdma"},
                              adapter{has_pci_driver, "bnxt_en", "bnxt_re"},
                              adapter{has_pci_driver, "qede", "qedr"},
                              adapter{has_pci_driver, "cxgb4", "iw_cxgb4"},
                              adapter{has_pci_driver, "hns3", "hns_roce_hw_v2"},
                              adapter{has_pci_driver, "be2net", "ocrdma"},
                              adapter{has_auxiliary_device, "mana.rdma", "mana_ib"},
                              adapter{has_pci_id, "0x1ded:0x107f", "erdma"},
                              adapter{has_pci_id, "0x15ad:0x0820", "vmw_pvrdma"}};

}  // namespace

std::vector<std::string> missing_modules(const fs::path& sys) {
  std::vector<std::string> missing;
  for (const auto& [is_present, key, rdma_module] : adapters) {
    if (is_present(sys, key) && !is_there(sys / "module" / rdma_module) &&
        std::ranges::find(missing, rdma_module) == missing.end()) {
      missing.emplace_back(rdma_module);
    }
  }
  return missing;
}

}  // namespace rdmasio::command
