#include "cm/event_channel.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "core/background_thread.hpp"
#include "core/credentials.hpp"
#include "core/helper_pool.hpp"
#include "core/log.hpp"
#include "verbs/device_files.hpp"
#include "verbs/device_registry.hpp"
#include "verbs/removal_watch.hpp"

namespace rdmasio::detail {
namespace {

/// The most events to read in one wake-up, so that a flood of requests does not starve other work.
constexpr int read_budget = 64;

static_assert(static_cast<int>(cm_event_type::established) == RDMA_CM_EVENT_ESTABLISHED);
static_assert(static_cast<int>(cm_event_type::timewait_exit) == RDMA_CM_EVENT_TIMEWAIT_EXIT);

std::shared_ptr<rdma_event_channel> create_channel() {
  constexpr const char* step = "open the connection manager";
  constexpr const char* file = "/dev/infiniband/rdma_cm";
  if (!device_registry::is_warm() && device_registry::scan().empty()) {
    throw diagnosed_error(device_registry::explain_no_device(step));
  }
  // Where udev runs, librdmacm would wait 5 s for another way to the file.
  if (faccessat(AT_FDCWD, file, R_OK | W_OK, AT_EACCESS) != 0 && errno == EACCES) {
    fail(asio::error::access_denied, step, {}, explain_unusable_file(file));
  }
  rdma_event_channel* const channel = rdma_create_event_channel();
  if (channel == nullptr) {
    const error_code cause = system_error_from(-1);
    if (errno != ENOENT && errno != ENODEV) {
      fail_call(cause, step);
    }
    const bool has_module = access("/sys/class/misc/rdma_cm", F_OK) == 0;
    fail(error::no_device, step, {},
         has_module ? explain_unusable_file(file) : "it needs the rdma_ucm module");
  }
  return {channel, rdma_destroy_event_channel};
}

bool is_readable(int descriptor) noexcept {
  pollfd wanted{.fd = descriptor, .events = POLLIN, .revents = 0};
  return ::poll(&wanted, 1, 0) > 0;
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

event_channel::event_channel(io_engine& engine) : engine_(engine) { make_usable(); }

void event_channel::watch(std::shared_ptr<rdma_event_channel> channel) {
  readable_.emplace(engine_, channel->fd, [this] { read(); }, [this] { on_fork(); });
  native_ = std::move(channel);
}

void event_channel::make_usable() {
  if (engine_.is_abandoned()) {
    throw diagnosed_error(explain_inheritance("use the connection manager"));
  }
  native_ ? follow_credentials() : watch(create_channel());
  engine_.service<removal_watch>().start();
}

void event_channel::follow_credentials() {
  // A forked child is refused too, and must not take the ids from its parent.
  if (native_ && !engine_.is_abandoned() && refuses_this_thread(native_->fd)) {
    reopen();
  }
}

/// The kernel checks the credentials only for the channel that an id moves to. A request that has
/// not been read stays behind, and is refused when the old file closes.
void event_channel::reopen() {
  engine_.defer(*this);
  stop_reusing_helpers();
  replace_background_thread();
  const std::shared_ptr<rdma_event_channel> old = std::exchange(native_, create_channel());
  const auto move_all = [this](bool listeners) {
    for (const auto& [id, sink] : sinks_) {
      if (const shared_id* const movable = sink->movable_id();
          movable != nullptr && sink->is_listening() == listeners) {
        attempt([&] { move_here(*movable); });
      }
    }
  };
  move_all(true);
  has_lost_requests_ |= is_readable(native_->fd);
  move_all(false);
  if (readable_) {
    readable_->detach();
  }
  watch(std::exchange(native_, nullptr));
  log(engine_, events::credentials_changed);
}

template <class Choose, class Visit>
void event_channel::for_each_sink(Choose is_chosen, Visit visit) {
  std::vector<const rdma_cm_id*> chosen;
  for (const auto& [id, sink] : sinks_) {
    if (is_chosen(*id, *sink)) {
      chosen.push_back(id);
    }
  }
  for (const rdma_cm_id* const id : chosen) {
    if (const auto found = sinks_.find(id);
        found != sinks_.end() && is_chosen(*id, *found->second)) {
      visit(*found->second);
    }
  }
}

void event_channel::lose_ids_elsewhere(const diagnostics& cause) {
  for_each_sink([this](const rdma_cm_id& id,
                       const event_sink& /*sink*/) { return id.channel != native_.get(); },
                [&cause](event_sink& sink) { sink.on_lost(cause); });
}

void event_channel::on_fork() {
  readable_.reset();
  native_.reset();
  lose_ids_elsewhere(explain_inheritance({}));
}

void event_channel::run_deferred() {
  if (const diagnostics failure = attempt([this] { follow_credentials(); }); failure.code) {
    const std::shared_ptr<rdma_event_channel> refused = std::exchange(native_, nullptr);
    lose_ids_elsewhere(explain_credentials({}, "could not " + failure.message()));
    if (!native_ && readable_) {
      readable_->detach();
      readable_.reset();
    }
  }
  lose_ids_elsewhere(explain_credentials({}, "the kernel cut off a handshake that was under way"));
  if (std::exchange(has_lost_requests_, false)) {
    for_each_sink(
        [](const rdma_cm_id& /*id*/, const event_sink& sink) { return sink.is_listening(); },
        [](event_sink& sink) { sink.on_requests_lost(); });
  }
  if (std::exchange(has_unread_events_, false)) {
    read();  // On this thread, since the next one may be refused again.
  }
}

shared_id event_channel::create_id(port_space space) {
  make_usable();
  rdma_cm_id* id = nullptr;
  check(rdma_create_id(native_.get(), &id, nullptr,
                       space == port_space::datagram ? RDMA_PS_UDP : RDMA_PS_TCP),
        "create a connection id");
  return {id, id_deleter{native_}};
}

void event_channel::move_here(const shared_id& id) {
  constexpr const char* step = "move to another context";
  id_deleter& owner = *std::get_deleter<id_deleter>(id);
  if (owner.forks.is_in_child()) {
    throw diagnosed_error(explain_inheritance(step));
  }
  if (id.use_count() == 1) {
    owner.earlier_channels.clear();
  } else {
    owner.earlier_channels.push_back(owner.channel);
  }
  check(rdma_migrate_id(id.get(), native_.get()), step);
  owner.channel = native_;
}

void event_channel::adopt(const shared_id& id) {
  make_usable();
  move_here(id);
  if (readable_) {
    readable_->check_again();  // The kernel moves the id's events without a wake-up.
  }
}

void event_channel::read() {
  for (int left = read_budget; left > 0 && native_; --left) {
    rdma_cm_event* fetched = nullptr;
    errno = 0;
    if (rdma_get_cm_event(native_.get(), &fetched) != 0) {
      if (errno == EACCES && !engine_.is_abandoned() && refuses_this_thread(native_->fd)) {
        has_unread_events_ = true;
        follow_credentials_later();
      } else if (errno != EAGAIN) {
        log(engine_, events::event_channel_failed, diagnostics{system_error_from(-1)});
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
