#include "cm/event_channel.hpp"

#include <cerrno>
#include <cstring>

#include "core/log.hpp"
#include "verbs/device_registry.hpp"
#include "verbs/removal_watch.hpp"

namespace rdmasio::detail {
namespace {

/// The most events to read in one wake-up, so that a flood of requests does not starve other work.
constexpr int read_budget = 64;

static_assert(static_cast<int>(cm_event_type::established) == RDMA_CM_EVENT_ESTABLISHED);
static_assert(static_cast<int>(cm_event_type::timewait_exit) == RDMA_CM_EVENT_TIMEWAIT_EXIT);

std::shared_ptr<rdma_event_channel> create_channel() {
  if (!device_registry::is_warm() && device_registry::scan().empty()) {
    throw diagnosed_error(device_registry::explain_no_device("open the connection manager"));
  }
  rdma_event_channel* const channel = rdma_create_event_channel();
  if (channel == nullptr) {
    const error_code cause = system_error_from(-1);
    const bool is_absent = errno == ENOENT || errno == ENODEV;
    fail(is_absent ? error::no_device : cause, "open the connection manager", {},
         is_absent || errno == EACCES
             ? "it needs the rdma_ucm module, and access to /dev/infiniband/rdma_cm"
             : "");
  }
  return own<rdma_destroy_event_channel>(channel);
}

struct acknowledger {
  void operator()(rdma_cm_event* event) const { rdma_ack_cm_event(event); }
};

received_event copy_event(const rdma_cm_event& event, int errno_after_fetch) {
  received_event copy;
  // Copied as bytes, because a newer kernel can send values outside the C enumeration's range.
  std::memcpy(&copy.type, &event.event, sizeof copy.type);
  // librdmacm's own failures are -1 with errno set, or a positive errno.
  const bool may_be_reason_code =
      copy.type == cm_event_type::rejected || copy.type == cm_event_type::unreachable;
  copy.status = event.status;
  if (event.status == -1 && errno_after_fetch != 0) {
    copy.status = -errno_after_fetch;
  } else if (event.status > 0 && !may_be_reason_code) {
    copy.status = -event.status;
  }
  if (event.id->qp_type == IBV_QPT_UD) {
    copy.datagram = event.param.ud;
  } else {
    copy.reliable = event.param.conn;
  }
  if (event.param.conn.private_data != nullptr) {
    copy.private_data = copy_of({event.param.conn.private_data, event.param.conn.private_data_len});
  }
  return copy;
}

}  // namespace

private_bytes copy_of(asio::const_buffer data) {
  // Less than this is checked later, against the exact limit of the transport.
  constexpr std::size_t absurd_size = 65536;
  if (data.size() >= absurd_size) {
    fail(error::private_data_too_long, "copy private data", {},
         fmt::format("{} bytes; no transport carries more than 255", data.size()));
  }
  private_bytes bytes(data.size());
  asio::buffer_copy(asio::buffer(bytes), data);
  return bytes;
}

event_channel::event_channel(io_engine& engine)
    : engine_(engine),
      native_(create_channel()),
      readable_(engine, native_->fd, [this] { read(); }) {
  engine.service<removal_watch>();
}

shared_id event_channel::create_id(port_space space) {
  rdma_cm_id* id = nullptr;
  check(rdma_create_id(native_.get(), &id, nullptr,
                       space == port_space::datagram ? RDMA_PS_UDP : RDMA_PS_TCP),
        "create a connection id");
  return {id, id_deleter{native_}};
}

void event_channel::adopt(const shared_id& id) {
  check(rdma_migrate_id(id.get(), native_.get()), "move to another context");
  std::get_deleter<id_deleter>(id)->channel = native_;
  readable_.check_again();  // The kernel moves the id's events without a wake-up.
}

void event_channel::read() {
  for (int left = read_budget; left > 0; --left) {
    rdma_cm_event* fetched = nullptr;
    errno = 0;
    if (rdma_get_cm_event(native_.get(), &fetched) != 0) {
      if (errno != EAGAIN) {
        log(engine_, log_level::warning, "read an event: {}", system_error_from(-1).message());
      }
      return;
    }
    std::unique_ptr<rdma_cm_event, acknowledger> unacknowledged(fetched);
    received_event event = copy_event(*fetched, errno);
    rdma_cm_id* const id = fetched->id;
    const bool is_request = event.type == cm_event_type::connect_request;
    // Looked up in `sinks_`, not through `id->context`: a helper thread may be destroying an id
    // whose owner no longer exists.
    const auto sink = sinks_.find(is_request ? fetched->listen_id : id);
    unacknowledged.reset();
    if (is_request) {
      event.child = {id, id_deleter{native_}};
    }
    if (sink != sinks_.end()) {
      sink->second->on_event(std::move(event));
    }
  }
}

}  // namespace rdmasio::detail
