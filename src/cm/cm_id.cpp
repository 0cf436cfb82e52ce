#include <rdmasio/cm_id.hpp>
#include <utility>

#include "cm/cm_id_core.hpp"
#include "cm/request_core.hpp"
#include "cm/transitions.hpp"
#include "verbs/internals.hpp"

namespace rdmasio {
namespace {

using detail::continuation;
using detail::managed_id;

template <class Call>
auto with_id(detail::cm_id_core& core, Call call) {
  return core.locked([&] { return call(core.id()); });
}

/// For calls that would race with a pending step.
template <class Call>
auto between_steps(detail::cm_id_core& core, Call call) {
  return core.locked([&] {
    core.require_no_step();
    return call(core.id());
  });
}

rdma_cm_id& with_device(const managed_id& id) {
  if (!id.native() || !id.info().device) {
    detail::fail(error::wrong_state, "use the id", {},
                 "it has no device; resolve an address first");
  }
  return *id.native();
}

}  // namespace

cm_id::cm_id(const executor_argument& executor, port_space space)
    : io_object(executor.get()), space_(space) {}

cm_id::cm_id(connection_request&& request)
    : cm_id(detail::request_core::executor_of(request), std::move(request)) {}

cm_id::cm_id(const executor_argument& executor, connection_request&& request)
    : io_object(executor.get()) {
  core_ = detail::request_core::consume(
      request, io_.executor, [this](detail::io_engine& engine, std::unique_ptr<managed_id>& child) {
        space_ = child->info().space;
        return new detail::cm_id_core(engine, std::move(child));
      });
}

detail::cm_id_core& cm_id::core() const {
  return detail::core_of<detail::cm_id_core>(core_, io_, space_);
}

void cm_id::set_option(option::type_of_service value) {
  between_steps(core(), [&](managed_id& id) { id.set_option(RDMA_OPTION_ID_TOS, value.value); });
}

void cm_id::set_option(option::ack_timeout value) {
  between_steps(core(), [&](managed_id& id) {
    detail::check_parameters({.ack_timeout = value.value});
    id.set_option(RDMA_OPTION_ID_ACK_TIMEOUT, value.value);
  });
}

void cm_id::set_option(option::reuse_address value) {
  between_steps(core(),
                [&](managed_id& id) { id.set_option(RDMA_OPTION_ID_REUSEADDR, value.value); });
}

void cm_id::set_option(option::family_only value) {
  between_steps(core(), [&](managed_id& id) { id.set_option(RDMA_OPTION_ID_AFONLY, value.value); });
}

void cm_id::bind(const endpoint& local) {
  between_steps(core(), [&](managed_id& id) { id.bind(local); });
}

void cm_id::bind(const endpoint& local, error_code& ec) {
  detail::with_error_code(ec, [&] { bind(local); });
}

void cm_id::listen(std::size_t max_pending) {
  between_steps(core(), [&](managed_id& /*id*/) { core().listen(io_, max_pending, nullptr); });
}

void cm_id::listen(std::size_t max_pending, error_code& ec) {
  detail::with_error_code(ec, [&] { listen(max_pending); });
}

void cm_id::start_next_request(detail::operation_for<connection_request>& op) {
  core().start(op, [&] { core().requests().take(op); });
}

void cm_id::start_resolve_address(detail::operation& op, const endpoint& remote) {
  core().start_step(op, [&](managed_id& id, continuation then) {
    id.resolve_address(remote, std::nullopt, std::move(then));
  });
}

void cm_id::start_resolve_route(detail::operation& op) {
  core().start_step(op, [](managed_id& id, continuation then) {
    id.resolve_route(managed_id::route_tries::one, std::move(then));
  });
}

void cm_id::start_set_route(detail::operation& op, const ibv_sa_path_rec& path) {
  core().start_step(
      op, [&](managed_id& id, continuation then) { id.set_route(path, std::move(then)); });
}

void cm_id::start_connect(detail::operation& op, std::uint32_t queue_pair_number,
                          boost::asio::const_buffer private_data,
                          const connection_parameters& parameters) {
  core().start_step(op, [&](managed_id& id, continuation then) {
    id.connect(queue_pair_number, private_data, parameters, nullptr, std::move(then));
  });
}

void cm_id::start_accept(detail::operation& op, std::uint32_t queue_pair_number,
                         boost::asio::const_buffer private_data,
                         const connection_parameters& parameters) {
  core().start_step(op, [&](managed_id& id, continuation then) {
    if (space_ == port_space::datagram) {
      id.answer_lookup(queue_pair_number, private_data);
      then({});
    } else {
      id.accept(queue_pair_number, private_data, parameters, nullptr, std::move(then));
    }
  });
}

void cm_id::start_make_ready(detail::operation& op, ibv_qp* queue_pair,
                             const connection_parameters& parameters) {
  core().start(op, [&] { core().make_ready(op, queue_pair, parameters); });
}

void cm_id::start_disconnect(detail::operation& op) {
  core().start_step(op, [](managed_id& id, continuation then) {
    if (id.state() == cm_state::disconnected) {
      then({});
    } else {
      id.disconnect(std::move(then));
    }
  });
}

void cm_id::start_next_event(detail::operation_for<cm_event>& op) {
  core().start(op, [&] { core().next_event(op); });
}

queue_pair_attributes cm_id::attributes_for(ibv_qp_state target) const {
  return between_steps(core(), [&](managed_id& id) {
    return detail::attributes_for(with_device(id), target, id.info().device_name());
  });
}

void cm_id::establish() {
  between_steps(core(), [](managed_id& id) { id.establish(); });
}

void cm_id::notify() {
  with_id(core(), [](managed_id& id) { id.notify(); });
}

void cm_id::reject(boost::asio::const_buffer private_data) {
  with_id(core(), [&](managed_id& id) {
    id.reject(private_data);
    core().close();
  });
}

void cm_id::set_local_ece(const ece_options& offer) {
  between_steps(core(), [&](managed_id& id) {
    if (offer.vendor == 0) {
      detail::fail(error::invalid_option, "offer vendor options", {}, "the vendor is zero");
    }
    ibv_ece native{.vendor_id = offer.vendor, .options = offer.options, .comp_mask = 0};
    detail::check(rdma_set_local_ece(&with_device(id), &native), "offer vendor options",
                  id.info().device_name());
  });
}

ece_options cm_id::remote_ece() const {
  return between_steps(core(), [](managed_id& id) {
    ibv_ece native{};
    detail::check(rdma_get_remote_ece(&with_device(id), &native), "read the peer's vendor options",
                  id.info().device_name());
    return ece_options{native.vendor_id, native.options};
  });
}

void cm_id::migrate(const executor_argument& executor) {
  detail::bound_executor io = detail::bind_to_engine(executor.get());
  detail::cm_id_core& self = core();
  const std::shared_ptr<detail::io_engine> from = self.engine().shared_from_this();
  const std::shared_ptr<detail::io_engine> to = detail::io_engine::of(io.executor);
  if (from == to) {
    self.locked([&] { self.migrate(*to); });
  } else {
    const std::scoped_lock both(from->mutex(), to->mutex());
    self.migrate(*to);
  }
  io_ = std::move(io);
}

void cm_id::cancel() {
  core().locked([&] { core().cancel_all(); });
}

void cm_id::close() {
  core().locked([&] { core().close(); });
}

cm_state cm_id::state() const {
  return with_id(core(), [](managed_id& id) { return id.state(); });
}

endpoint cm_id::local_endpoint() const {
  return with_id(core(), [](managed_id& id) { return id.info().addresses.local; });
}

endpoint cm_id::remote_endpoint() const {
  return with_id(core(), [](managed_id& id) { return id.info().addresses.remote; });
}

device cm_id::device() const {
  return with_id(core(), [](managed_id& id) {
    return detail::internals::make<rdmasio::device>(id.info().known_device());
  });
}

address_info cm_id::addresses() const {
  return with_id(core(), [](managed_id& id) { return id.info().known_addresses(); });
}

route_info cm_id::route() const {
  return with_id(core(), [](managed_id& id) { return id.info().known_route(); });
}

private_data_limits cm_id::max_private_data() const {
  return with_id(core(), [](managed_id& id) { return id.info().limits(); });
}

boost::asio::const_buffer cm_id::private_data() const {
  return with_id(core(), [](managed_id& id) {
    return boost::asio::const_buffer(boost::asio::buffer(id.info().peer_data));
  });
}

const rejection& cm_id::rejection() const { return core().id().info().rejection; }

diagnostics cm_id::diagnostics() const {
  return core().locked([&] { return core().last_failure(); });
}

rdma_cm_id* cm_id::native_handle() const {
  return with_id(core(), [](managed_id& id) { return id.native().get(); });
}

}  // namespace rdmasio
