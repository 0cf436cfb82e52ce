#include "transport/multicast_groups.hpp"

#include <algorithm>
#include <bit>
#include <boost/assert.hpp>
#include <utility>

#include "cm/local_addresses.hpp"
#include "core/log.hpp"

namespace rdmasio::detail {
namespace {

constexpr std::chrono::seconds rejoin_pause{1};

/// The kernel's own `ENOTSUPP`, which has no name or message in user space.
constexpr int kernel_not_supported = 524;

std::string step_for(const endpoint& group) { return "join " + group.to_string(); }

bool is_multicast(const endpoint& group) {
  return group.family() == address_family::infiniband ? group.infiniband().gid[0] == 0xff
                                                      : group.address().is_multicast();
}

}  // namespace

multicast_groups::multicast_groups(io_engine& engine, const managed_id& id, ibv_qp& qp,
                                   const datagram_home& home,
                                   std::function<void(const diagnostics&)> on_failed_operation)
    : engine_(engine),
      id_(id.native()),
      qp_(qp),
      home_(home),
      device_(id.info().device_name()),
      can_attach_(id.info().traits().multicast),
      on_failed_operation_(std::move(on_failed_operation)) {}

multicast_groups::~multicast_groups() {
  while (!groups_.empty()) {
    remove(groups_.front(), asio::error::operation_aborted);
  }
}

void multicast_groups::join(join_operation& op, endpoint address, membership kind,
                            std::chrono::milliseconds limit) {
  address.port(0);
  if (!is_multicast(address)) {
    fail(error::malformed_address, step_for(address), device_, "it is not a multicast address");
  }
  if (kind == membership::send_and_receive && !can_attach_) {
    fail(error::not_supported, step_for(address), device_, "the device cannot receive multicast");
  }
  if (std::ranges::find(groups_, address, &group::address) != groups_.end()) {
    fail(asio::error::address_in_use, step_for(address), device_, "it is joined already");
  }
  std::list<group> added(1);
  group& wanted = added.front();
  wanted.address = address;
  wanted.kind = kind;
  wanted.timer.set(engine_, limit, [this, &wanted] {
    on_lost(wanted, {asio::error::timed_out, step_for(wanted.address), device_});
  });
  ask_kernel(wanted);
  wanted.op = &op;
  groups_.splice(groups_.end(), added);
}

void multicast_groups::ask_kernel(group& wanted) {
  BOOST_ASSERT(wanted.request == object_serial::none);
  const object_serial request = next_serial();
  rdma_cm_join_mc_attr_ex attributes{
      .comp_mask = RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
      .join_flags = wanted.kind == membership::send_only ? RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER
                                                         : RDMA_MC_JOIN_FLAG_FULLMEMBER,
      .addr = native_address(wanted.address)};
  if (rdma_join_multicast_ex(id_.get(), &attributes, to_context(request)) != 0) {
    const error_code cause = system_error_from(-1);
    if (cause.value() == kernel_not_supported) {
      fail(error::not_supported, step_for(wanted.address), device_, "RoCE joins only IPv4 groups");
    }
    fail(cause, step_for(wanted.address), device_);
  }
  wanted.request = request;
}

void multicast_groups::leave(endpoint address) {
  address.port(0);
  const auto found = std::ranges::find(groups_, address, &group::address);
  if (found == groups_.end()) {
    fail(error::wrong_state, "leave " + address.to_string(), device_, "it is not joined");
  }
  remove(*found, asio::error::operation_aborted);
}

void multicast_groups::on_event(const received_event& event) {
  const auto request = std::bit_cast<object_serial>(event.datagram.private_data);
  const auto found = std::ranges::find(groups_, request, &group::request);
  if (request == object_serial::none || found == groups_.end()) {
    return;
  }
  diagnostics failure;
  if (event.type == cm_event_type::multicast_join) {
    failure = attempt([&] { on_joined(*found, event.datagram); });
  } else {
    failure = {event.status != 0 ? system_error_from(event.status) : asio::error::network_reset,
               step_for(found->address), device_};
  }
  if (failure.code) {
    on_lost(*found, failure);
  }
}

void multicast_groups::on_joined(group& joined, const rdma_ud_param& answer) {
  if (joined.kind == membership::send_and_receive && !joined.attached) {
    check(ibv_attach_mcast(&qp_, &answer.ah_attr.grh.dgid, answer.ah_attr.dlid),
          step_for(joined.address), device_);
    joined.attached = answer.ah_attr;
  }
  joined.timer.cancel();
  joined.peer = peer_access::answered(answer, home_);
  if (join_operation* const op = std::exchange(joined.op, nullptr)) {
    op->results = {joined.peer};
    engine_.complete(*op);
  }
}

void multicast_groups::on_lost(group& lost, const diagnostics& cause) {
  if (lost.op != nullptr) {
    on_failed_operation_(cause);
    remove(lost, cause.code);
    return;
  }
  log(engine_, events::multicast_group_lost, cause);
  release(lost);
  lost.timer.set(engine_, rejoin_pause, [this, &lost] {
    if (const diagnostics failure = attempt([&] { ask_kernel(lost); }); failure.code) {
      on_lost(lost, failure);
    }
  });
}

const datagram_peer& multicast_groups::current(const datagram_peer& peer) const {
  const auto found = std::ranges::find_if(groups_, [&peer](const group& each) {
    return each.peer.queue_pair_number() == peer.queue_pair_number() &&
           peer_access::device_of(each.peer) == peer_access::device_of(peer) &&
           each.peer.address() == peer.address();
  });
  return found != groups_.end() ? found->peer : peer;
}

bool multicast_groups::cancel(const operation& op) {
  const auto found = std::ranges::find(groups_, &op, &group::op);
  if (found == groups_.end()) {
    return false;
  }
  remove(*found, asio::error::operation_aborted);
  return true;
}

void multicast_groups::fail_joins(const error_code& cause) {
  for (auto next = groups_.begin(); next != groups_.end();) {
    if (group& each = *next++; each.op != nullptr) {
      remove(each, cause);
    }
  }
}

void multicast_groups::release(group& left) noexcept {
  if (forks_.is_in_child()) {
    return;  // The membership is the parent's.
  }
  if (const auto route = std::exchange(left.attached, std::nullopt)) {
    ibv_detach_mcast(&qp_, &route->grh.dgid, route->dlid);
  }
  if (std::exchange(left.request, object_serial::none) != object_serial::none) {
    rdma_leave_multicast(id_.get(), native_address(left.address));
  }
}

void multicast_groups::remove(group& left, const error_code& outcome) {
  release(left);
  if (left.op != nullptr) {
    engine_.complete(*left.op, outcome);
  }
  groups_.remove_if([&left](const group& each) { return &each == &left; });
}

}  // namespace rdmasio::detail
