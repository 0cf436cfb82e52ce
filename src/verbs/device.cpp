#include <endian.h>

#include <ostream>
#include <rdmasio/device.hpp>

#include "verbs/device_registry.hpp"
#include "verbs/internals.hpp"

namespace rdmasio {
namespace {

detail::device_state& open(const std::shared_ptr<detail::device_state>& state) {
  if (!state) {
    detail::fail(error::wrong_state, "use a device", {}, "the handle is empty");
  }
  return *state;
}

}  // namespace

std::string_view to_string(transport value) noexcept {
  switch (value) {
    case transport::infiniband:
      return "InfiniBand";
    case transport::roce:
      return "RoCE";
    case transport::iwarp:
      return "iWARP";
    case transport::unknown:
      break;
  }
  return "unknown transport";
}

std::ostream& operator<<(std::ostream& out, transport value) { return out << to_string(value); }

const std::string& device::name() const { return open(state_).name(); }

std::uint64_t device::guid() const { return be64toh(open(state_).attributes().node_guid); }

std::uint8_t device::port_count() const { return open(state_).attributes().phys_port_cnt; }

transport device::transport(std::uint8_t port) const {
  return open(state_).port_at(port).transport;
}

capabilities device::capabilities(std::uint8_t port) const {
  return open(state_).capabilities_of(port);
}

protection_domain device::default_domain() const {
  return detail::internals::make<protection_domain>(open(state_).default_domain());
}

ibv_context* device::native_handle() const { return state_ ? state_->context_or_null() : nullptr; }

const detail::device_traits& detail::traits_of(const device& opened) {
  return open(internals::state_of(opened)).traits();
}

std::vector<device> devices() {
  std::vector<device> found;
  for (auto& state : detail::device_registry::scan()) {
    found.push_back(detail::internals::make<device>(std::move(state)));
  }
  return found;
}

}  // namespace rdmasio
