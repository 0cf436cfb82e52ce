// What the kernel does to the connections of a process that is killed. Both ends are in this
// process, so the dead one is told as if its peer had died.
#include "fabric/call.hpp"

namespace rdmasio::fabric {
namespace {

void break_connection(cm_id& dead) {
  if (dead.on(transport::iwarp)) {
    dead.peer_seems_to_close = true;
    close_stream(dead);
    return;
  }
  if (queue_pair* survivor = find_queue_pair(dead.peer->qp_num)) survivor->peer_was_killed = true;
  queue_pair* qp = find_queue_pair(dead.qp_num);
  abandon(dead);
  dead.state = phase::closed;
  report(make_event(dead, RDMA_CM_EVENT_DISCONNECTED));
  if (qp) enter_error(*qp);
}

void break_handshake(cm_id& dead) {
  cm_id& client = *dead.peer;
  reject_peer(client, timed_out);
  refuse(client, timed_out);
}

}  // namespace

bool is_dead(const device& dev, std::uint16_t port) {
  return std::ranges::any_of(dev.faults.dead_ports,
                             [port](std::uint16_t each) { return each == 0 || each == port; });
}

void kill_peer(std::string_view name, std::uint16_t port) {
  const std::scoped_lock lock(world().mutex);
  device& dev = device_named(name);
  dev.faults.dead_ports.push_back(port);
  for (const auto& [handle, id] : world().ids) {
    if (id->dev != &dev || !id->peer || !is_dead(dev, id->local.port())) continue;
    if (id->state == phase::established) {
      break_connection(*id);
    } else if (id->state == phase::requested || id->state == phase::accepted) {
      break_handshake(*id);
    }
  }
}

}  // namespace rdmasio::fabric
