#pragma once

#include "harness/command_line.hpp"
#include "raw/handles.hpp"
#include "raw/registered_memory.hpp"

#include <rdma/rdma_cma.h>

namespace rdmasio::bench::raw {

// Makes and ends one connection with blocking librdmacm calls.
class handshake {
 public:
  // Returns once the device is known: the client has a route, or the server has a request.
  explicit handshake(const command_line& command);

  [[nodiscard]] rdma_cm_id* id() const { return id_.get(); }

  // Connects or accepts, and returns the server's memory on both ends.
  remote_memory establish(const remote_memory& own);

  // The client disconnects; the server waits for that and answers.
  void finish();

 private:
  using id_handle = handle<rdma_cm_id, rdma_destroy_id>;
  using event_handle = handle<rdma_cm_event, rdma_ack_cm_event>;

  [[nodiscard]] id_handle make_id() const;
  event_handle expect(rdma_cm_event_type type);

  role side_;
  handle<rdma_event_channel, rdma_destroy_event_channel> events_;
  id_handle listener_;
  id_handle id_;
};

}  // namespace rdmasio::bench::raw
