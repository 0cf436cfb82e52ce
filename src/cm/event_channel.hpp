#pragma once

#include <rdma/rdma_cma.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <rdmasio/cm_event.hpp>
#include <unordered_map>
#include <vector>

#include "core/descriptor_watch.hpp"
#include "core/io_engine.hpp"
#include "core/sigpipe_guard.hpp"

namespace rdmasio::detail {

/// Destroys an id, and keeps its channel open until then.
struct id_deleter {
  void operator()(rdma_cm_id* id) {
    if (!forks.is_in_child()) {
      const sigpipe_guard guard;  // A listener rejects its requests, which may be on any device.
      rdma_destroy_id(id);
    }
    channel.reset();
    earlier_channels.clear();
  }

  std::shared_ptr<rdma_event_channel> channel;
  std::vector<std::shared_ptr<rdma_event_channel>> earlier_channels{};  // A helper may read one.
  fork_detector forks{};
};

using shared_id = std::shared_ptr<rdma_cm_id>;
using private_bytes = std::vector<std::byte>;

private_bytes copy_of(asio::const_buffer data);

/// A copy of a CM event, so that the original can be acknowledged at once.
struct received_event : cm_event {
  shared_id child;  ///< The new id of a connect request.
  private_bytes private_data;
  rdma_conn_param reliable{};
  rdma_ud_param datagram{};  ///< For a multicast event, `private_data` is the join's context.
};

class event_sink {
 public:
  virtual ~event_sink() = default;
  virtual void on_event(received_event event) = 0;

  /// The id, unless a call of a helper keeps it from moving to another channel.
  [[nodiscard]] virtual const shared_id* movable_id() const noexcept = 0;
  [[nodiscard]] virtual bool is_listening() const noexcept = 0;

  /// The id can no longer be used, and must be closed. `cause` has no step.
  virtual void on_lost(diagnostics cause) = 0;

  /// The kernel has refused clients of this listener, which goes on listening.
  virtual void on_requests_lost() = 0;
};

/// An engine's one RDMA CM event channel, and the ids that use it. After a change of
/// credentials it opens a new channel, and moves the ids there.
class event_channel final : private deferred_task {
 public:
  explicit event_channel(io_engine& engine);

  /// Makes sure that this thread can use the ids. Throws if it cannot, and calls no sink.
  void follow_credentials();

  /// Has the next poll iteration do that, before it first waits for events.
  void follow_credentials_later() { engine_.defer(*this); }

  shared_id create_id(port_space space);
  void add(const rdma_cm_id& id, event_sink& sink) { sinks_[&id] = &sink; }
  void remove(const rdma_cm_id& id) { sinks_.erase(&id); }

  /// Takes an id, and its unread events, from another channel.
  void adopt(const shared_id& id);

  /// Dispatches the pending events to their ids.
  void read();

 private:
  void watch(std::shared_ptr<rdma_event_channel> channel);
  void make_usable();
  void reopen();
  void move_here(const shared_id& id);
  void lose_ids_elsewhere(const diagnostics& cause);
  void on_fork();
  void run_deferred() override;

  /// Calls `visit` for each sink that `is_chosen`. That may close any id.
  template <class Choose, class Visit>
  void for_each_sink(Choose is_chosen, Visit visit);

  io_engine& engine_;
  std::shared_ptr<rdma_event_channel> native_;  // Null after a fork, or a failure to reopen it.
  std::unordered_map<const rdma_cm_id*, event_sink*> sinks_;
  std::optional<descriptor_watch> readable_;
  bool has_lost_requests_ = false;
  bool has_unread_events_ = false;
};

}  // namespace rdmasio::detail
