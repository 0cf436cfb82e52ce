#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <rdmasio/datagram_socket.hpp>

#include "cm/managed_id.hpp"
#include "core/deadline.hpp"
#include "transport/peer_access.hpp"
#include "verbs/device_watch.hpp"

namespace rdmasio::detail {

/// One socket's multicast memberships. Destroy it before the QP, because a QP cannot be destroyed
/// while it is attached to a group.
class multicast_groups {
 public:
  using join_operation = operation_for<datagram_peer>;

  multicast_groups(io_engine& engine, const managed_id& id, ibv_qp& qp, const datagram_home& home,
                   std::function<void(const diagnostics&)> on_failed_operation);
  multicast_groups(const multicast_groups&) = delete;
  multicast_groups& operator=(const multicast_groups&) = delete;
  ~multicast_groups();

  void join(join_operation& op, endpoint address, membership kind, std::chrono::milliseconds limit);
  void leave(endpoint address);
  void on_event(const received_event& event);

  /// `peer`, or if it is a group that is joined, the route to it now. On InfiniBand, a group that
  /// was lost and joined again may have another LID.
  [[nodiscard]] const datagram_peer& current(const datagram_peer& peer) const;

  /// Aborts `op` and returns true if it is a join. The device limits the groups to a few, so this
  /// searches them.
  bool cancel(const operation& op);
  void fail_joins(const error_code& cause);

 private:
  struct group {
    endpoint address;
    membership kind = membership::send_and_receive;
    join_operation* op = nullptr;
    /// Identifies the kernel's join, while there is one.
    object_serial request = object_serial::none;
    std::optional<ibv_ah_attr> attached;
    datagram_peer peer;
    deadline timer;
  };

  void ask_kernel(group& wanted);
  void on_joined(group& joined, const rdma_ud_param& answer);
  void on_lost(group& lost, const diagnostics& cause);
  void release(group& left) noexcept;
  void remove(group& left, const error_code& outcome);

  io_engine& engine_;
  shared_id id_;
  fork_detector forks_;
  ibv_qp& qp_;
  datagram_home home_;
  std::string device_;
  bool can_attach_;
  std::function<void(const diagnostics&)> on_failed_operation_;
  std::list<group> groups_;
};

}  // namespace rdmasio::detail
