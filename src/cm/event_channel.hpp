#pragma once

#include <rdma/rdma_cma.h>

#include <cstddef>
#include <memory>
#include <rdmasio/cm_event.hpp>
#include <unordered_map>
#include <vector>

#include "core/descriptor_watch.hpp"
#include "core/io_engine.hpp"

namespace rdmasio::detail {

/// Destroys an id, and keeps its channel open until then.
struct id_deleter {
  void operator()(rdma_cm_id* id) {
    rdma_destroy_id(id);
    channel.reset();
  }

  std::shared_ptr<rdma_event_channel> channel;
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
};

/// An engine's one RDMA CM event channel, and the ids that use it.
class event_channel {
 public:
  explicit event_channel(io_engine& engine);

  shared_id create_id(port_space space);
  void add(const rdma_cm_id& id, event_sink& sink) { sinks_[&id] = &sink; }
  void remove(const rdma_cm_id& id) { sinks_.erase(&id); }

  /// Takes an id, and its unread events, from another channel.
  void adopt(const shared_id& id);

  /// Dispatches the pending events to their ids.
  void read();

 private:
  io_engine& engine_;
  std::shared_ptr<rdma_event_channel> native_;
  std::unordered_map<const rdma_cm_id*, event_sink*> sinks_;
  descriptor_watch readable_;
};

}  // namespace rdmasio::detail
