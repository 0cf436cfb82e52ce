#include "raw/handshake.hpp"

#include "harness/start_up.hpp"

#include <netdb.h>

#include <cstring>
#include <stdexcept>
#include <string>

namespace rdmasio::bench::raw {
namespace {

constexpr int resolve_timeout_ms = 5000;
constexpr std::uint8_t retries = 6;

handle<addrinfo, freeaddrinfo> parse_address(const command_line& command) {
  addrinfo hints{};
  hints.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
  addrinfo* found = nullptr;
  const std::string port = std::to_string(command.port);
  if (getaddrinfo(command.address.c_str(), port.c_str(), &hints, &found) != 0) {
    throw std::invalid_argument("'" + command.address + "' is not a numeric IP address");
  }
  return handle<addrinfo, freeaddrinfo>(found);
}

// rnr_retry_count stays 0: the protocol never sends without a buffer, so that must fail, not stall.
rdma_conn_param connection_parameters() {
  rdma_conn_param parameters{};
  parameters.responder_resources = bulk_depth;
  parameters.initiator_depth = bulk_depth;
  parameters.retry_count = retries;
  return parameters;
}

}  // namespace

handshake::handshake(const command_line& command) : side_(command.side) {
  const auto address = parse_address(command);
  events_.reset(require_object(rdma_create_event_channel(), "rdma_create_event_channel"));
  if (side_ == role::server) {
    listener_ = make_id();
    require_success(rdma_bind_addr(listener_.get(), address->ai_addr), "rdma_bind_addr");
    require_success(rdma_listen(listener_.get(), 1), "rdma_listen");
    announce_listening();
    id_.reset(expect(RDMA_CM_EVENT_CONNECT_REQUEST)->id);
  } else {
    id_ = make_id();
    require_success(rdma_resolve_addr(id(), nullptr, address->ai_addr, resolve_timeout_ms),
                    "rdma_resolve_addr");
    expect(RDMA_CM_EVENT_ADDR_RESOLVED);
    require_success(rdma_resolve_route(id(), resolve_timeout_ms), "rdma_resolve_route");
    expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
  }
}

remote_memory handshake::establish(const remote_memory& own) {
  rdma_conn_param parameters = connection_parameters();
  if (side_ == role::server) {
    parameters.private_data = &own;
    parameters.private_data_len = sizeof own;
    require_success(rdma_accept(id(), &parameters), "rdma_accept");
    expect(RDMA_CM_EVENT_ESTABLISHED);
    return own;
  }

  require_success(rdma_connect(id(), &parameters), "rdma_connect");
  const event_handle event = expect(RDMA_CM_EVENT_ESTABLISHED);
  const rdma_conn_param& reply = event->param.conn;
  remote_memory theirs;
  if (reply.private_data_len >= sizeof theirs) {
    std::memcpy(&theirs, reply.private_data, sizeof theirs);
  }
  if (theirs.size != own.size) {
    throw std::runtime_error("the server runs another contestant or workload");
  }
  let_accept_finish();
  return theirs;
}

void handshake::finish() {
  if (side_ == role::client) {
    require_success(rdma_disconnect(id()), "rdma_disconnect");
  }
  expect(RDMA_CM_EVENT_DISCONNECTED);
  if (side_ == role::server) {
    rdma_disconnect(id());  // may fail on iWARP, which has already answered
  }
}

handshake::id_handle handshake::make_id() const {
  rdma_cm_id* made = nullptr;
  require_success(rdma_create_id(events_.get(), &made, nullptr, RDMA_PS_TCP), "rdma_create_id");
  return id_handle(made);
}

handshake::event_handle handshake::expect(rdma_cm_event_type type) {
  rdma_cm_event* next = nullptr;
  require_success(rdma_get_cm_event(events_.get(), &next), "rdma_get_cm_event");
  event_handle event(next);
  if (event->event != type) {
    throw std::runtime_error(std::string("expected ") + rdma_event_str(type) + ", but got " +
                             rdma_event_str(event->event) + " with status " +
                             std::to_string(event->status));
  }
  return event;
}

}  // namespace rdmasio::bench::raw
