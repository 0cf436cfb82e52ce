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

request_core::request_core(io_engine& engine, std::unique_ptr<managed_id> child)
    : core(engine), id_(std::move(child)) {}

void request_core::hand_out(connection_request& empty, const bound_executor& io, io_engine& engine,
                            std::unique_ptr<managed_id> child) {
  BOOST_ASSERT(!empty.core_);
  empty.io_ = io;
  empty.core_.reset(new request_core(engine, std::move(child)));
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
    self.id_->migrate(*to);
    self.move_to(*to);
    request.io_ = std::move(io);
  }
  return self;
}

void request_core::require_open() const {
  if (id_->state() == cm_state::closed) {
    fail(engine().is_shut_down() ? error_code(asio::error::operation_aborted)
                                 : error::device_removed,
         "use a connection request", id_->info().device_name());
  }
}

void request_core::reject(asio::const_buffer data) {
  require_open();
  if (const handshake_codec* const codec = id_->info().codec) {
    codec->reject(*id_, data);
  } else {
    id_->reject(data);
  }
  log(engine(), log_level::info, "rejected {}", id_->info().addresses.remote);
}

void request_core::close() {
  if (id_) {
    id_->close();
  }
}

}  // namespace detail

namespace {

/// A request's info never changes, so reading it needs no lock.
const detail::connection_info& info_of(const connection_request& request) {
  return detail::request_core::of(request).id().info();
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
  error_code outcome;
  reject(private_data, outcome);
  detail::complete_at_once(io_, op, outcome);
}

rdma_cm_id* connection_request::native_handle() const {
  if (!core_) {
    return nullptr;
  }
  auto& self = detail::request_core::of(*this);
  return self.locked([&] { return self.id().native().get(); });
}

}  // namespace rdmasio
