#include <boost/assert.hpp>
#include <rdmasio/connection_request.hpp>

#include "cm/handshake_codec.hpp"
#include "cm/request_core.hpp"
#include "core/log.hpp"
#include "verbs/internals.hpp"

namespace rdmasio {
namespace detail {
namespace {

[[noreturn]] void fail_as_empty() {
  fail(error::wrong_state, "use a connection request", {},
       "it is empty: rejected already, or moved from");
}

}  // namespace

request_core::request_core(io_engine& engine, std::unique_ptr<managed_id> child,
                           std::weak_ptr<const early_acceptor> early)
    : core(engine), id_(std::move(child)), early_(std::move(early)) {
  if (!early_.expired()) {
    engine.service<tagged_list<request_core>>().push_back(*this);
  }
}

void request_core::hand_out(connection_request& empty, const bound_executor& io, pointer request) {
  BOOST_ASSERT(!empty.core_);
  empty.io_ = io;
  empty.core_.reset(request.release());
}

void request_core::accept_ahead_for(io_engine& engine, const managed_id& client) {
  const address_info& ends = client.info().addresses;
  for (request_core& each : engine.service<tagged_list<request_core>>()) {
    const address_info& seen = each.info().addresses;
    if (seen.remote.port() == ends.local.port() && seen.local.port() == ends.remote.port() &&
        std::exchange(each.has_kept_client_waiting_, true)) {
      each.accept_ahead();
      return;
    }
  }
}

void request_core::accept_ahead() {
  tagged_hook<request_core>::unlink();
  const auto accept = early_.lock();
  if (!accept || !is_alive()) {
    return;
  }
  auto before = std::make_unique<const connection_info>(id_->info());
  const connection_label client = before->label();
  const diagnostics failure = attempt([&] { accepted_ = (*accept)(engine(), id_); });
  if (!id_) {
    accepted_info_ = std::move(before);
  }
  if (failure.code) {
    close();
    log(engine(), events::accept_failed, client, failure);
  }
}

core_pointer request_core::take_accepted(connection_request& request,
                                         const asio::any_io_executor& executor,
                                         const std::function<void(core& socket)>& check) {
  request_core& self = of(request);
  const std::shared_ptr<io_engine> target = io_engine::of(executor);
  core_pointer taken = self.locked([&] {
    self.tagged_hook<request_core>::unlink();
    if (self.accepted_ == nullptr || target.get() != &self.engine()) {
      return core_pointer();
    }
    check(*self.accepted_);
    return core_pointer(std::exchange(self.accepted_, nullptr));
  });
  if (taken) {
    request.core_.reset();
  }
  return taken;
}

request_core& request_core::of(const connection_request& request) {
  if (!request.core_) {
    fail_as_empty();
  }
  return static_cast<request_core&>(*request.core_);
}

request_core& request_core::moved(connection_request& request,
                                  const asio::any_io_executor& executor) {
  request_core& self = of(request);
  const std::shared_ptr<io_engine> from = self.engine().shared_from_this();
  const std::shared_ptr<io_engine> to = io_engine::of(executor);
  if (to != from) {
    bound_executor io = bind_to_engine(executor);
    const std::scoped_lock both(from->mutex(), to->mutex());
    self.require_open();
    self.tagged_hook<request_core>::unlink();
    self.id_->migrate(*to);
    self.move_to(*to);
    request.io_ = std::move(io);
  }
  return self;
}

void request_core::require_open() const {
  if (accepted_ != nullptr) {
    fail(error::wrong_state, "use a connection request", info().device_name(),
         "its client was in a blocking connect on the acceptor's context, and so was accepted "
         "there; accept it as a stream of that context, or connect from another thread");
  }
  if (const diagnostics* const loss = id_ ? id_->loss() : nullptr) {
    fail(loss->code, "use a connection request", loss->device, loss->detail);
  }
  if (!id_ || id_->state() == cm_state::closed) {
    fail(engine().is_shut_down() ? error_code(asio::error::operation_aborted)
                                 : error::device_removed,
         "use a connection request", info().device_name());
  }
}

void request_core::reject(asio::const_buffer data) {
  if (accepted_ != nullptr) {
    close();  // It is too late for anything but a reset.
    return;
  }
  require_open();
  if (const handshake_codec* const codec = id_->info().codec) {
    codec->reject(*id_, data);
  } else {
    id_->reject(data);
  }
  log(engine(), events::rejected, id_->info().label());
}

void request_core::close() {
  if (accepted_ != nullptr) {
    std::exchange(accepted_, nullptr)->destroy();
  }
  if (id_) {
    id_->close();
  }
}

}  // namespace detail

namespace {

/// A request's info never changes, so reading it needs no lock.
const detail::connection_info& info_of(const connection_request& request) {
  return detail::request_core::of(request).info();
}

}  // namespace

boost::asio::const_buffer connection_request::private_data() const {
  const detail::connection_info& info = info_of(*this);
  return info.codec != nullptr ? info.codec->application_data(info)
                               : boost::asio::buffer(info.peer_data);
}

private_data_limits connection_request::max_private_data() const {
  const detail::connection_info& info = info_of(*this);
  return info.codec != nullptr ? info.codec->limits(info) : info.limits();
}

endpoint connection_request::local_endpoint() const { return info_of(*this).addresses.local; }

endpoint connection_request::remote_endpoint() const { return info_of(*this).addresses.remote; }

device connection_request::device() const {
  return detail::internals::make<rdmasio::device>(info_of(*this).device);
}

void connection_request::reject(boost::asio::const_buffer private_data) {
  auto& self = detail::request_core::of(*this);
  self.locked([&] { self.reject(private_data); });
  core_.reset();
}

void connection_request::reject(boost::asio::const_buffer private_data, error_code& ec) {
  detail::with_error_code(ec, [&] { reject(private_data); });
}

void connection_request::start_reject(detail::operation& op,
                                      boost::asio::const_buffer private_data) {
  detail::complete_at_once(io_, op, detail::attempt([&] { reject(private_data); }));
}

rdma_cm_id* connection_request::native_handle() const {
  if (!core_) {
    return nullptr;
  }
  auto& self = detail::request_core::of(*this);
  return self.locked([&] { return self.native(); });
}

}  // namespace rdmasio
