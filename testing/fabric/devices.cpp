#include "fabric/devices.hpp"

#include <ifaddrs.h>
#include <infiniband/ib.h>
#include <net/if.h>

#include <cstring>

#include "fabric/call.hpp"

// The macro of this name wraps the function that is defined here.
#undef ibv_query_port

namespace rdmasio::fabric {
namespace {

constexpr auto models = std::to_array<device_model>({
    {"roce0", "rxe", "eth0", "192.0.2.1", "2001:db8::1"},
    {"roce1", "rxe_small_inline", "eth1", "192.0.3.1"},
    {"iwarp0", "siw", "eth2", "198.51.100.1"},
    {"cxgb4_0", "cxgb4", "eth3", "198.51.101.1"},
    {"ib0", "mlx5_ib", "ib0", "192.0.4.1", nullptr, "fe80::2:c903:0:1"},
    {"ib1", "mlx5_ib_without_ece", "ib1", "198.18.1.1", nullptr, "fe80::2:c903:0:2"},
    {"mlx5_0", "mlx5", "eth5", "198.18.2.1"},
    {"mlx5_1", "mlx5_without_ece", "eth6", "198.18.3.1"},
    {"bnxt_re0", "bnxt_re", "eth7", "198.18.4.1"},
    {"irdma0", "irdma_roce", "eth8", "198.18.5.1"},
    {"irdma1", "irdma_iwarp", "eth9", "198.18.6.1"},
    {"hns_0", "hns", "eth10", "198.18.7.1"},
    {"erdma_0", "erdma", "eth11", "198.18.8.1"},
    {"mana_0", "mana", "eth12", "198.18.9.1"},
    {"unlisted0", "unlisted", "eth13", "198.18.10.1"},
});

constexpr const char* plain_address = "203.0.113.1";

void close_if_unused(device& dev) {
  if (!dev.removal_noticed || dev.references != 0 || dev.closed) return;
  if (dev.objects != 0) {
    violation(std::string(dev.model.name) + "'s context was closed under live verbs objects");
  }
  dev.closed = true;
  dev.async_bell.close();
}

void unplug(device& dev) {
  dev.present = false;
  remove_ids_of(dev);
  for (const auto& [number, qp] : world().qp_numbers) {
    if (qp->dev != &dev) continue;
    if (dev.is(transport::iwarp)) enter_error(*qp);
    wake_waiter(*qp);
  }
  if (!dev.opened) {
    dev.removal_noticed = true;
    close_if_unused(dev);
  } else if (dev.is(transport::infiniband)) {
    raise_async_event(dev, {.element = {}, .event_type = IBV_EVENT_DEVICE_FATAL});
  }
}

template <class Predicate>
device* find_present(Predicate wanted) {
  for (device& dev : world().devices) {
    if (dev.present && wanted(dev)) return &dev;
  }
  return nullptr;
}

/// The device for a query, or an errno.
int begin_query(const call& c, const ibv_context* context, const device*& out) {
  out = c.find(context);
  if (!out) return EINVAL;
  return !out->present && !out->rules.soft ? EIO : c.fault();
}

int query_device_ex(ibv_context* context, const ibv_query_device_ex_input* /*input*/,
                    ibv_device_attr_ex* attr, std::size_t /*attr_size*/) {
  *attr = {};
  if (static_cast<const device*>(context)->rules.unpinned_memory) {
    attr->odp_caps.general_caps = IBV_ODP_SUPPORT;
    attr->odp_caps.per_transport_caps.rc_odp_caps =
        IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ |
        IBV_ODP_SUPPORT_ATOMIC | IBV_ODP_SUPPORT_SRQ_RECV;
  }
  return ibv_query_device(context, &attr->orig_attr);
}

/// One entry of getifaddrs' list, which owns the rest.
struct interface_entry : ifaddrs {
  std::string name;
  sockaddr_storage own_address{};
  sockaddr_storage netmask{};
  std::unique_ptr<interface_entry> rest;
};

void prepend(std::unique_ptr<interface_entry>& list, const char* name, const char* text) {
  const host where = host::parse(text);
  address value(where.is_v4() ? AF_INET : AF_INET6);
  auto entry = std::make_unique<interface_entry>();
  entry->name = name;
  value.set_host(where);
  entry->own_address = value.storage();
  value.set_host(host::parse(where.is_v4() ? "255.255.255.0" : "ffff:ffff:ffff:ffff::"));
  entry->netmask = value.storage();
  entry->ifa_name = entry->name.data();
  entry->ifa_flags = IFF_UP | IFF_RUNNING | (where.is_loopback() ? IFF_LOOPBACK : IFF_MULTICAST);
  entry->ifa_addr = reinterpret_cast<sockaddr*>(&entry->own_address);
  entry->ifa_netmask = reinterpret_cast<sockaddr*>(&entry->netmask);
  entry->ifa_next = list.get();
  entry->rest = std::move(list);
  list = std::move(entry);
}

}  // namespace

device::device(const device_model& description, std::uint64_t serial)
    : ibv_context{},
      model(description),
      rules(profile_named(model.profile)),
      guid(0x0002c90300000000 + serial) {
  const bool iwarp = is(transport::iwarp);
  identity.node_type = iwarp ? IBV_NODE_RNIC : IBV_NODE_CA;
  identity.transport_type = iwarp ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
  std::string_view(model.name).copy(identity.name, sizeof identity.name - 1);
  ibv_context::device = &identity;
  restore_calls();
  abi_compat = __VERBS_ABI_IS_EXTENDED;  // NOLINT(performance-no-int-to-ptr): the header's marker
  auto& extended = *reinterpret_cast<verbs_context*>(this);
  extended.sz = sizeof extended;
  extended.query_device_ex = query_device_ex;
  cmd_fd = -1;
  async_fd = async_bell.fd();
  num_comp_vectors = 4;
  restore_settings();
}

void device::restore_calls() {
  ops.poll_cq = poll_cq;
  ops.req_notify_cq = req_notify_cq;
  ops.post_send = post_send;
  ops.post_recv = post_recv;
  ops.post_srq_recv = post_srq_recv;
  ops.alloc_mw = alloc_mw;
  ops.dealloc_mw = dealloc_mw;
}

void device::restore_settings() {
  port_active = true;
  faults = {};
  mtu = is(transport::infiniband) ? IBV_MTU_4096 : IBV_MTU_1024;
  addresses = {host::parse(model.ipv4)};
  if (model.ipv6) addresses.push_back(host::parse(model.ipv6));
  gids = model.native_gid ? std::vector{host::parse(model.native_gid)} : addresses;
}

bool device::owns(const host& where) const {
  return std::ranges::count(addresses, where) != 0 || std::ranges::count(gids, where) != 0;
}

host device::address_for(int family) const {
  if (family == AF_IB) return gids.front();
  const auto found = std::ranges::find(addresses, family == AF_INET, &host::is_v4);
  return found == addresses.end() ? host{} : *found;
}

host device::gid_for(const host& where) const {
  return is(transport::infiniband) && (owns(where) || where.is_wildcard()) ? gids.front() : where;
}

void restore_devices(std::deque<device>& devices) {
  for (device& dev : devices) {
    dev.restore_settings();
    if (dev.present && dev.defects != device_defects()) unplug(dev);
  }
  for (const device_model& model : models) {
    const auto is_it = [&](const device& dev) { return dev.present && &dev.model == &model; };
    if (std::ranges::none_of(devices, is_it)) devices.emplace_back(model, devices.size() + 1);
  }
}

device* first_device() {
  // By model, so that the order survives unplugging.
  for (const device_model& model : models) {
    if (device* dev = find_present([&](const device& d) { return &d.model == &model; })) return dev;
  }
  return nullptr;
}

device& device_named(std::string_view name) {
  device* latest = nullptr;
  for (device& dev : world().devices) {
    if (dev.model.name == name) latest = &dev;
  }
  if (!latest) throw std::invalid_argument("the fabric has no device " + std::string(name));
  return *latest;
}

device* owner_of(const host& where) {
  return find_present([&](const device& dev) { return dev.owns(where); });
}

device* route_to(const host& where) {
  return find_present([&](const device& dev) {
    return std::ranges::any_of(dev.addresses,
                               [&](const host& a) { return a.shares_subnet(where); });
  });
}

bool is_plain_interface(const host& where) {
  return where == host::parse(plain_address) ||
         std::ranges::any_of(world().devices, [&](const device& dev) { return dev.owns(where); });
}

bool is_plain_subnet(const host& where) {
  return host::parse(plain_address).shares_subnet(where) || is_plain_interface(where);
}

void hold_for_id(device& dev) {
  dev.opened = true;
  ++dev.references;
  if (dev.default_pd) return;
  dev.default_pd = &make_domain(dev);
  dev.default_pd->is_default = true;
}

void release_for_id(device& dev) {
  if (--dev.references != 0) return;
  if (dev.default_pd->users != 0) {
    violation("the default protection domain died with the device's last id while in use");
  } else {
    world().pds.retire(*std::exchange(dev.default_pd, nullptr));
  }
  close_if_unused(dev);
}

void remove_device(std::string_view name) {
  const std::scoped_lock lock(world().mutex);
  if (device& dev = device_named(name); dev.present) unplug(dev);
}

bool removal_finished(std::string_view name) {
  const std::scoped_lock lock(world().mutex);
  const device_model& model = device_named(name).model;
  const device* removed = nullptr;
  for (const device& dev : world().devices) {
    if (&dev.model == &model && !dev.present) removed = &dev;
  }
  return removed != nullptr && removed->closed;
}

void add_device(std::string_view name, device_defects defects) {
  const std::scoped_lock lock(world().mutex);
  const device& dev = device_named(name);
  if (dev.present) return;
  world().devices.emplace_back(dev.model, world().devices.size() + 1).defects = defects;
}

std::string address_of(std::string_view name) {
  const std::scoped_lock lock(world().mutex);
  return device_named(name).model.ipv4;
}

std::optional<std::string> device_with(std::string_view address) {
  for (const device_model& model : models) {
    if (address == model.ipv4 || (model.ipv6 && address == model.ipv6)) return model.name;
  }
  return std::nullopt;
}

const profile& profile_of(std::string_view name) {
  const std::scoped_lock lock(world().mutex);
  return device_named(name).rules;
}

void set_mtu(std::string_view name, ibv_mtu mtu) {
  const std::scoped_lock lock(world().mutex);
  device_named(name).mtu = mtu;
}

void change_link_address(std::string_view name) {
  const std::scoped_lock lock(world().mutex);
  ++device_named(name).link_address;
}

void fail_over(std::string_view from, std::string_view to) {
  const std::scoped_lock lock(world().mutex);
  device& old_owner = device_named(from);
  device_named(to).addresses = std::exchange(old_owner.addresses, {});
  for (const auto& [handle, id] : world().ids) {
    if (id->dev == &old_owner && !id->listener) report(make_event(*id, RDMA_CM_EVENT_ADDR_CHANGE));
  }
}

void remove_all_devices() {
  const std::scoped_lock lock(world().mutex);
  for (device& dev : world().devices) {
    if (dev.present) unplug(dev);
    if (dev.objects == 0) dev.removal_noticed = true;
    close_if_unused(dev);
  }
}

extern "C" {

ibv_context** rdma_get_devices(int* num_devices) {
  const call c("rdma_get_devices");
  if (num_devices) *num_devices = 0;
  if (c.fault()) return null_with(c.fault());
  std::vector<ibv_context*> list;
  for (device& dev : world().devices) {
    if (dev.present) {
      dev.opened = true;
      ++dev.references;
      list.push_back(&dev);
    } else {
      dev.removal_noticed = true;
      close_if_unused(dev);
    }
  }
  if (list.empty()) return null_with(ENODEV);
  if (num_devices) *num_devices = static_cast<int>(list.size());
  list.push_back(nullptr);
  ibv_context** result = list.data();
  world().device_lists.emplace(result, std::move(list));
  return result;
}

void rdma_free_devices(ibv_context** list) {
  const call c("rdma_free_devices");
  const auto held = world().device_lists.extract(list);
  if (!held) {
    c.violate("use of a freed or unknown device list");
    return;
  }
  for (ibv_context* context : held.mapped()) {
    if (!context) break;
    auto& dev = static_cast<device&>(*context);
    --dev.references;
    close_if_unused(dev);
  }
}

/// For a forked child, which has its own copy of the fabric. So the same context can serve again,
/// once it no longer shares a descriptor with the parent.
ibv_context* ibv_open_device(ibv_device* device) {
  const call c("ibv_open_device");
  auto* const dev = find_present([=](const auto& each) { return &each.identity == device; });
  if (!dev || c.fault()) return null_with(dev ? c.fault() : ENODEV);
  dev->restore_calls();
  dev->async_events.clear();
  dev->async_fd = std::construct_at(&dev->async_bell)->fd();
  return dev;
}

int ibv_close_device(ibv_context* /*context*/) { return 0; }

ibv_fork_status ibv_is_fork_initialized() {
  const std::scoped_lock lock(world().mutex);
  return world().copies_pinned_pages ? IBV_FORK_UNNEEDED : IBV_FORK_DISABLED;
}

const char* ibv_get_device_name(ibv_device* device) { return device->name; }

__be64 ibv_get_device_guid(ibv_device* device) {
  const std::scoped_lock lock(world().mutex);
  for (const auto& dev : world().devices) {
    if (&dev.identity == device && !dev.closed) return htobe64(dev.guid);
  }
  violation("ibv_get_device_guid: use of a closed or unknown device");
  return 0;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
  const call c("ibv_query_device");
  const device* dev = nullptr;
  if (const int error = begin_query(c, context, dev)) return errno_value(error);
  ibv_device_attr& attr = *device_attr = {};
  attr.node_guid = attr.sys_image_guid = dev->defects.lacks_guid ? 0 : htobe64(dev->guid);
  attr.max_mr_size = ~0ULL;
  attr.page_size_cap = 4096;
  attr.max_qp = attr.max_cq = attr.max_mr = attr.max_pd = attr.max_mw = attr.max_srq = 1 << 20;
  attr.max_qp_wr = attr.max_srq_wr = most_requests;
  attr.max_cqe = most_completions;
  attr.max_sge = attr.max_sge_rd = most_sges;
  attr.max_qp_rd_atom = attr.max_qp_init_rd_atom = attr.max_res_rd_atom = 1 << 20;
  attr.atomic_cap = IBV_ATOMIC_HCA;
  attr.max_ah = attr.max_mcast_grp = attr.max_mcast_qp_attach = 8192;
  attr.device_cap_flags = IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B;
  describe(dev->rules, attr);
  attr.max_srq_sge = attr.max_sge;
  attr.max_pkeys = attr.phys_port_cnt = 1;
  return 0;
}

int ibv_query_port(ibv_context* context, std::uint8_t port_num, _compat_ibv_port_attr* port_attr) {
  const call c("ibv_query_port");
  const device* dev = nullptr;
  if (const int error = begin_query(c, context, dev)) return errno_value(error);
  if (port_num != 1) return errno_value(EINVAL);
  if (dev->defects.fails_port_query) return errno_value(EIO);
  const bool native = dev->is(transport::infiniband);
  // The header's wrapper passes a whole, zeroed ibv_port_attr.
  auto& attr = *reinterpret_cast<ibv_port_attr*>(port_attr);
  attr.state = dev->port_active ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
  attr.max_mtu = IBV_MTU_4096;
  attr.active_mtu = dev->mtu;
  attr.gid_tbl_len = static_cast<int>(dev->gids.size());
  attr.max_msg_sz = 1U << 30;
  attr.pkey_tbl_len = 1;
  attr.lid = native ? infiniband_lid : 0;
  attr.link_layer = native ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET;
  return 0;
}

int ibv_query_gid(ibv_context* context, std::uint8_t port_num, int index, ibv_gid* gid) {
  const call c("ibv_query_gid");
  const device* dev = nullptr;
  if (const int error = begin_query(c, context, dev)) return minus_one_if(error);
  const auto position = static_cast<std::size_t>(index);
  if (port_num != 1 || position >= dev->gids.size()) return minus_one_if(EINVAL);
  *gid = dev->gids[position].gid();
  return 0;
}

// These two share a file with code that is always linked: alone in the archive, they would lose to
// a sanitizer's definitions.

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's name is reserved
int getifaddrs(ifaddrs** list) noexcept {
  const call c("getifaddrs");
  if (c.fault()) return minus_one_if(c.fault());
  std::unique_ptr<interface_entry> entries;
  prepend(entries, "eth4", plain_address);
  for (std::size_t i = models.size(); i-- != 0;) {
    if (models[i].ipv6) prepend(entries, models[i].interface, models[i].ipv6);
    prepend(entries, models[i].interface, models[i].ipv4);
  }
  prepend(entries, "lo", "::1");
  prepend(entries, "lo", "127.0.0.1");
  *list = entries.release();
  return 0;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's name is reserved
void freeifaddrs(ifaddrs* list) noexcept {
  const call c("freeifaddrs");
  const std::unique_ptr<interface_entry> entries(static_cast<interface_entry*>(list));
}

}  // extern "C"

}  // namespace rdmasio::fabric
