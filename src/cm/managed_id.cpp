#include "cm/managed_id.hpp"

#include <algorithm>
#include <boost/assert.hpp>
#include <cerrno>
#include <chrono>
#include <utility>

#include "cm/cm_errors.hpp"
#include "cm/handshake.hpp"
#include "cm/local_addresses.hpp"
#include "cm/network_namespace.hpp"
#include "cm/path_record.hpp"
#include "core/credentials.hpp"
#include "core/helper_pool.hpp"
#include "core/log.hpp"
#include "core/sigpipe_guard.hpp"
#include "verbs/device_registry.hpp"
#include "verbs/device_watch.hpp"

namespace rdmasio::detail {
namespace {

/// The kernel's limit on each try at finding a neighbour or a path.
constexpr int resolve_timeout_ms = 2000;

/// The pause before retrying a route query or a listen, as either can fail immediately.
constexpr std::chrono::milliseconds retry_pause{100};

/// The wait before `rdma_notify`. A confirmation (RTU) that was merely overtaken by data arrives
/// well within this. A lost one takes seconds.
constexpr std::chrono::milliseconds notify_delay{100};

/// A client that has not confirmed the reply by then no longer counts as pending, so that stopped
/// clients cannot keep the others out.
constexpr std::chrono::seconds confirmation_patience{1};

/// Members are destroyed in reverse order, so the QP outlives `rdma_destroy_id`, which waits for
/// the handshake.
struct id_in_use {
  std::shared_ptr<void> qp_owner;
  shared_id id;
};

}  // namespace

managed_id::managed_id(io_engine& engine, port_space space) : engine_(&engine) {
  info_.space = space;
}

managed_id::managed_id(io_engine& engine, port_space space, received_event request)
    : managed_id(engine, space) {
  id_ = std::move(request.child);
  state_ = cm_state::requested;
  info_.route.emplace();
  if (id_->verbs == nullptr) {
    fail_for_missing_guid("take a request");
  }
  info_.update_from(*id_);
  info_.peer_data = info_.without_excess(std::move(request.private_data));
  info_.offered = {request.reliable.initiator_depth, request.reliable.responder_resources};
  channel().add(*id_, *this);
}

std::uint32_t managed_id::host_hash() const noexcept {
  endpoint host = info_.addresses.remote;
  host.port(0);
  return static_cast<std::uint32_t>(std::hash<endpoint>()(host));
}

void managed_id::require(std::initializer_list<cm_state> allowed, const step_name& step) const {
  if (std::ranges::find(allowed, state_) == allowed.end()) {
    if (loss_ && state_ == cm_state::closed) {
      fail(loss_->code, step.text(), loss_->device, loss_->detail);
    }
    fail(then_ ? error_code(asio::error::already_started) : error::wrong_state, step.text(),
         info_.device_name(), fmt::format("the id is {}", name_of(state_)));
  }
}

void managed_id::prepare(std::initializer_list<cm_state> allowed, const step_name& step) {
  require(allowed, step);
  follow_credentials();
}

void managed_id::check_call(int status, const step_name& step) const {
  if (status != 0) {
    const error_code cause = system_error_from(status);
    fail_call(cause, step.text(), info_.device_name());
  }
}

void managed_id::open() {
  if (!id_) {
    shared_id created = channel().create_id(info_.space);
    channel().add(*created, *this);
    id_ = std::move(created);
    loss_.reset();
  } else {
    follow_credentials();
  }
  if (state_ == cm_state::closed) {
    forget_info();
    state_ = cm_state::idle;
  }
}

void managed_id::set_native_option(int level, int name, void* value, std::size_t size) {
  open();
  if (rdma_set_option(id_.get(), level, name, value, size) != 0) {
    const error_code cause = system_error_from(-1);
    fail(cause == asio::error::invalid_argument ? error::invalid_option : cause, "set an option",
         info_.device_name(),
         fmt::format("the kernel refused it for an id that is {}", name_of(state_)));
  }
}

void managed_id::set_option(int name, std::uint8_t value) {
  set_native_option(RDMA_OPTION_ID, name, &value, sizeof value);
}

void managed_id::set_option(int name, bool value) {
  int native = value ? 1 : 0;
  set_native_option(RDMA_OPTION_ID, name, &native, sizeof native);
}

void managed_id::bind(const endpoint& local) {
  const step_name step("bind to", local);
  if (!then_) {
    require({cm_state::closed, cm_state::idle}, step);
  }
  require_scope(local, step);
  open();
  const endpoint actual = without_loopback(channel(), local, step);
  if (rdma_bind_addr(id_.get(), native_address(actual)) != 0) {
    const error_code cause = system_error_from(-1);
    if (cause == asio::error::access_denied && local.port() < IPPORT_RESERVED) {
      fail(cause, step.text(), {}, "a port below 1024 needs CAP_NET_BIND_SERVICE");
    }
    if (cause.value() != ENODEV && cause.value() != EADDRNOTAVAIL) {
      fail_call(cause, step.text());
    }
    if (diagnostics unusable = explain_unusable_device(step.text(), *id_); unusable.code) {
      if (!then_) {
        close();  // The kernel has bound it.
      }
      throw diagnosed_error(std::move(unusable));
    }
    // A clash with a wildcard listener is EADDRNOTAVAIL as well.
    if (is_bindable(channel(), actual)) {
      fail(asio::error::address_in_use, step.text());
    }
    info_.addresses.remote = actual;
    throw diagnosed_error(explain_missing_device(step.text(), info_, channel()));
  }
  if (id_->verbs == nullptr && names_a_device(actual)) {
    if (!then_) {
      close();  // The kernel has bound it.
    }
    fail_for_missing_guid(step);
  }
  local_clients_only_ = is_loopback(local);
  info_.update_from(*id_);
}

void managed_id::listen() {
  require({cm_state::closed, cm_state::idle}, "listen");
  open();
  if (info_.device) {
    require_usable_from_here(*info_.device, {"listen on", info_.addresses.local});
  }
  if (rdma_listen(id_.get(), 0) != 0) {
    const error_code cause = system_error_from(-1);
    fail(cause, "listen on " + info_.addresses.local.to_string(), info_.device_name(),
         cause == asio::error::address_in_use && may_clash_with_tcp(info_)
             ? "iWARP devices share their ports with TCP"
             : "");
  }
  channel().follow_credentials_later();  // A daemon drops its privileges next.
  state_ = cm_state::listening;
  info_.update_from(*id_);
}

void managed_id::listen_anew(const endpoint& local, bool is_first_try) {
  const bool was_local_only = local_clients_only_;
  close();
  const diagnostics failure = attempt([&] {
    bind(local);
    listen();
  });
  if (failure.code) {
    close();
    state_ = cm_state::listening;
    info_.addresses.local = local;
    step_timer_.set(*engine_, retry_pause, [this, local] { listen_anew(local, false); });
  }
  follows_address_ = true;
  local_clients_only_ = was_local_only;
  if (!failure.code) {
    log(*engine_, events::listening, field("local", full_address{.where = local}),
        field("device", info_.device_name()));
  } else if (is_first_try) {
    log(*engine_, events::listen_failed, failure,
        field("next", "trying again, as the address has moved"));
  }
}

void managed_id::begin_step(cm_state state, const step_name& name, continuation then) {
  BOOST_ASSERT(!then_);
  state_ = state;
  step_ = name;
  then_ = std::move(then);
}

void managed_id::call_on_helper(std::function<int(rdma_cm_id*)> call) {
  BOOST_ASSERT(id_ && !call_.is_running());
  // A handshake that blocks can hang at one port, or at one moment, and not at another.
  call_.start(
      *engine_, info_.traits().handshake_may_block ? unshared_key : concurrency_key(),
      [call = std::move(call), held = id_in_use{qp_owner_, id_}] {
        require_credentials_for(held.id->channel->fd);
        check(call(held.id.get()), {});
      },
      [this](const diagnostics& outcome) { on_call_returned(outcome); },
      info_.traits().handshake_may_block ? blocking_call::if_abandoned::interrupt
                                         : blocking_call::if_abandoned::let_finish);
}

void managed_id::resolve_address(const endpoint& server, const std::optional<endpoint>& local,
                                 continuation then) {
  const endpoint remote = with_scope_of(local.value_or(id_ ? info_.addresses.local : endpoint()),
                                        without_wildcard(server));
  const step_name step("resolve", remote);
  require({cm_state::closed, cm_state::idle}, step);
  if (remote.family() != address_family::infiniband && remote.address().is_unspecified()) {
    fail(error::malformed_address, step.text(), {}, "a wildcard names no host to connect to");
  }
  require_scope(remote, step);
  if (state_ == cm_state::closed) {
    forget_info();
  }
  if (device_registry::is_warm()) {
    start_resolving(remote, local);
  } else {
    call_.start(*engine_, "device scan", device_registry::warm_up,
                [this, remote, local](diagnostics outcome) {
                  if (!outcome.code && !device_registry::is_warm()) {
                    outcome = device_registry::explain_no_device(step_.text());
                  }
                  if (!outcome.code) {
                    outcome = attempt([&] { start_resolving(remote, local); });
                  }
                  if (outcome.code) {
                    fail_step(std::move(outcome));
                  }
                });
  }
  begin_step(cm_state::resolving_address, step, std::move(then));
}

void managed_id::start_resolving(const endpoint& remote, const std::optional<endpoint>& local) {
  const step_name step("resolve", remote);
  open();
  if (local) {
    bind(*local);
  }
  info_.addresses.remote = without_loopback(channel(), remote, step);
  if (id_->verbs == nullptr) {
    require_guid_on_route(channel(), info_.addresses.remote, step);
  }
  if (rdma_resolve_addr(id_.get(), nullptr, native_address(info_.addresses.remote),
                        resolve_timeout_ms) != 0) {
    const error_code cause = system_error_from(-1);
    throw diagnosed_error(explain_refused_call({cause, step.text()}, state_, info_, channel()));
  }
}

void managed_id::resolve_route(route_tries tries, continuation then) {
  const step_name step("resolve the route to", info_.addresses.remote);
  prepare({cm_state::address_resolved}, step);
  step_ = step;
  ask_for_route();
  route_tries_ = tries;
  begin_step(cm_state::resolving_route, step, std::move(then));
}

void managed_id::ask_for_route() {
  const auto call = [](rdma_cm_id* id) { return rdma_resolve_route(id, resolve_timeout_ms); };
  if (info_.traits().route_may_block) {
    call_on_helper(call);
  } else {
    check_call(call(id_.get()), step_);
  }
}

/// Returns whether a retry has been scheduled.
bool managed_id::ask_for_route_again() {
  if (state_ != cm_state::resolving_route || route_tries_ == route_tries::one) {
    return false;
  }
  return !attempt([this] {
            step_timer_.set(*engine_, retry_pause, [this] {
              if (diagnostics failure = attempt([this] { ask_for_route(); }); failure.code) {
                fail_step(std::move(failure));
              }
            });
          }).code;
}

std::string_view managed_id::missing_answer() const noexcept {
  const bool awaits_path =
      state_ == cm_state::resolving_route && info_.over == transport::infiniband;
  return awaits_path ? "no path from the subnet manager" : "no answer";
}

std::string_view managed_id::awaited() const noexcept {
  switch (state_) {
    case cm_state::resolving_address:
      return id_ ? "the host to answer on the link" : "the RDMA devices to be opened";
    case cm_state::resolving_route:
      return info_.over == transport::infiniband ? "a path from the subnet manager" : "the route";
    case cm_state::connecting:
      return "the server to answer; it may be down, or not be accepting";
    case cm_state::accepting:
      return "the client's confirmation";
    case cm_state::established:
      return "the peer's first message";
    case cm_state::disconnecting:
      return "the peer's answer";
    default:
      return "its queues to be made ready";
  }
}

void managed_id::set_route(const ibv_sa_path_rec& path, continuation then) {
  const step_name step("set the route to", info_.addresses.remote);
  prepare({cm_state::address_resolved}, step);
  ibv_path_data data = to_wire(path);
  if (info_.over != transport::infiniband) {
    fail(error::not_supported, step.text(), info_.device_name(),
         fmt::format("{} takes no path records; resolve the route", to_string(info_.over)));
  }
  set_native_option(RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &data, sizeof data);
  begin_step(cm_state::resolving_route, step, std::move(then));
}

void managed_id::start_handshake(int (*call)(rdma_cm_id*, rdma_conn_param*),
                                 std::uint32_t qp_number, asio::const_buffer data,
                                 const connection_parameters& parameters) {
  BOOST_ASSERT(std::in_range<std::uint8_t>(data.size()));
  check_parameters(parameters);
  const read_depths depths = info_.depths_for(parameters);
  info_.outgoing_reads = depths.outgoing;
  const private_bytes bytes = copy_of(data);
  const std::uint8_t has_shared_queue = info_.has_shared_queue ? 1 : 0;
  const auto with_parameters = [=](rdma_cm_id* id) {
    rdma_conn_param native{.private_data = bytes.data(),
                           .private_data_len = static_cast<std::uint8_t>(bytes.size()),
                           .responder_resources = depths.incoming,
                           .initiator_depth = depths.outgoing,
                           .flow_control = 1,
                           .retry_count = parameters.retries,
                           .rnr_retry_count = parameters.not_ready_retries,
                           .srq = has_shared_queue,
                           .qp_num = qp_number};
    return call(id, &native);
  };
  if (info_.traits().handshake_may_block) {
    call_on_helper(with_parameters);
  } else if (with_parameters(id_.get()) != 0) {
    const error_code cause = system_error_from(-1);
    // Reported later, as on iWARP. The kernel's id cannot be used again, so the step must fail
    // instead of throwing.
    step_timer_.set(*engine_, {}, [this, cause] { on_call_returned({.code = cause}); });
  }
}

void managed_id::connect(std::uint32_t qp_number, asio::const_buffer data,
                         const connection_parameters& parameters, std::shared_ptr<void> qp_owner,
                         continuation then) {
  const step_name step("connect to", info_.addresses.remote);
  prepare({cm_state::route_resolved}, step);
  info_.check_private_data(data, &private_data_limits::connect, step);
  qp_owner_ = std::move(qp_owner);
  start_handshake(rdma_connect, qp_number, data, parameters);
  begin_step(cm_state::connecting, step, std::move(then));
}

void managed_id::accept(std::uint32_t qp_number, asio::const_buffer data,
                        const connection_parameters& parameters, std::shared_ptr<void> qp_owner,
                        continuation then) {
  const step_name step("accept", info_.addresses.remote);
  prepare({cm_state::requested}, step);
  info_.check_private_data(data, &private_data_limits::accept, step);
  qp_owner_ = std::move(qp_owner);
  if (pending_token_) {
    step_timer_.set(*engine_, confirmation_patience, [this] { pending_token_.reset(); });
  }
  start_handshake(rdma_accept, qp_number, data, parameters);
  begin_step(cm_state::accepting, step, std::move(then));
}

void managed_id::answer_lookup(std::uint32_t qp_number, asio::const_buffer data) {
  const step_name step("answer", info_.addresses.remote);
  prepare({cm_state::requested}, step);
  info_.check_private_data(data, &private_data_limits::accept, step);
  rdma_conn_param answer{};
  answer.private_data = data.data();
  answer.private_data_len = static_cast<std::uint8_t>(data.size());
  answer.qp_num = qp_number;
  check_call(rdma_accept(id_.get(), &answer), step);
  state_ = cm_state::established;  // No event follows.
  pending_token_.reset();
}

void managed_id::establish() {
  const step_name step("connect to", info_.addresses.remote);
  if (state_ != cm_state::established) {
    prepare({cm_state::responded}, step);
    check_call(rdma_establish(id_.get()), step);
    state_ = cm_state::established;
  }
}

// `rdma_notify` is delayed because, if the client disconnects just after it, the kernel keeps
// resending its reply for over a minute, and destroying the id waits for that.
void managed_id::notify() noexcept {
  if (state_ != cm_state::accepting || info_.over == transport::iwarp ||
      std::exchange(has_data_arrived_, true)) {
    return;
  }
  attempt([this] {
    step_timer_.set(*engine_, notify_delay, [this] {
      pending_token_.reset();
      // The call fails if the confirmation has arrived meanwhile.
      skipped_confirmation_ |= rdma_notify(id_.get(), IBV_EVENT_COMM_EST) == 0;
    });
  });
}

void managed_id::reject(asio::const_buffer data) {
  const step_name step("reject", info_.addresses.remote);
  prepare({cm_state::requested}, step);
  info_.check_private_data(data, &private_data_limits::reject, step);
  const sigpipe_guard guard(info_.traits().raises_sigpipe);
  // The result is ignored: the call fails if the client has left, which is as good as a reject.
  rdma_reject(id_.get(), data.data(), static_cast<std::uint8_t>(data.size()));
  close();
}

void managed_id::disconnect(continuation then) {
  const step_name step("disconnect from", info_.addresses.remote);
  prepare({cm_state::established}, step);
  const sigpipe_guard guard(info_.traits().raises_sigpipe);
  check_call(rdma_disconnect(id_.get()), step);
  begin_step(cm_state::disconnecting, step, std::move(then));
}

void managed_id::migrate(io_engine& other) {
  if (then_ || state_ == cm_state::listening) {
    fail(error::wrong_state, "move to another context", info_.device_name(),
         fmt::format("the id is {}", name_of(state_)));
  }
  if (id_ && &other != engine_) {
    auto& target = other.service<event_channel>();
    target.adopt(id_);
    target.add(*id_, *this);
    channel().remove(*id_);
  }
  engine_ = &other;
}

bool managed_id::may_block_in_destruction() const noexcept {
  return info_.traits().handshake_may_block
             ? state_ == cm_state::connecting || state_ == cm_state::accepting
             : skipped_confirmation_;
}

void managed_id::close() noexcept {
  const bool would_block = may_block_in_destruction();
  if (id_) {
    attempt([this] { follow_credentials(); });
  }
  call_.abandon();
  step_timer_.cancel();
  id_in_use closing{std::exchange(qp_owner_, nullptr), std::exchange(id_, nullptr)};
  if (closing.id) {
    channel().remove(*closing.id);
    if (would_block) {
      // If no helper thread can start, the id is destroyed here, which is slow but safe.
      attempt([&] { run_on_helper(unshared_key, [last = std::move(closing)] {}); });
    }
  }
  state_ = cm_state::closed;
  then_ = nullptr;
  held_events_.clear();
  pending_token_.reset();
  local_clients_only_ = has_data_arrived_ = skipped_confirmation_ = follows_address_ = false;
  route_tries_ = route_tries::one;
  loss_.reset();
}

// ---- Events ----

void managed_id::on_event(received_event event) {
  if (call_.is_running() && event.type != cm_event_type::device_removal) {
    held_events_.push_back(std::move(event));
    return;
  }
  if (engine_->logs().wants(events::cm_event.level)) {
    log(*engine_, events::cm_event, info_.label(), field("state", name_of(state_)),
        field("message", describe(event)));
  }
  const auto [what, next] = react(state_, event.type);
  switch (what) {
    case effect::step_succeeded:
      finish_step(event, next);
      break;
    case effect::step_failed: {
      if (event.status == -ETIMEDOUT && ask_for_route_again()) {
        break;
      }
      diagnostics cause = explain_failed_step(event);
      state_ = cm_state::disconnected;  // The kernel's handshake is over, so closing cannot block.
      fail_step(std::move(cause));
      break;
    }
    case effect::accepted_ended:
      finish_step(event, cm_state::established);
      if (state_ == cm_state::established) {
        end_connection(event);
      }
      break;
    case effect::ended:
      end_connection(event);
      break;
    case effect::new_request:
      admit(std::move(event));
      break;
    case effect::device_removed:
      on_device_removed();
      break;
    case effect::notice:
      if (event.type == cm_event_type::address_change && info_.device) {
        device_watch::announce(*info_.device, {.what = device_notice::kind::address_change,
                                               .port = info_.addresses.port});
        if (follows_address_) {
          listen_anew(endpoint(info_.addresses.local), true);
        }
      }
      tell_observer(event, {});
      break;
  }
}

diagnostics managed_id::explain_failed_step(const received_event& event) {
  if (state_ == cm_state::resolving_address && event.status == -ENODEV) {
    if (diagnostics unusable = explain_unusable_device(step_.text(), *id_); unusable.code) {
      return unusable;
    }
  }
  return explain_event(event, state_, step_.text(), info_, channel());
}

void managed_id::on_call_returned(const diagnostics& outcome) {
  // A route query fails with `EAGAIN` while the subnet has no manager.
  if (outcome.code == asio::error::try_again && ask_for_route_again()) {
    return;
  }
  if (outcome.code) {
    diagnostics cause = explain_refused_call({outcome.code, step_.text(), {}, outcome.detail},
                                             state_, info_, channel());
    state_ = cm_state::disconnected;
    fail_step(std::move(cause));
    return;
  }
  // One at a time, as any of them may close the id or start another call.
  while (!held_events_.empty() && !call_.is_running()) {
    received_event event = std::move(held_events_.front());
    held_events_.erase(held_events_.begin());
    on_event(std::move(event));
  }
}

void managed_id::admit(received_event request) {
  connection_label client;
  // A request that is dropped here is rejected by destroying its id.
  const diagnostics failure = attempt([&] {
    auto child = std::make_unique<managed_id>(*engine_, info_.space, std::move(request));
    client = child->info().label();
    if (local_clients_only_ && !is_bindable(channel(), client.peer.where)) {
      log(*engine_, events::client_refused, client,
          field("message", "a loopback address serves only clients of this machine"));
    } else if (const auto mismatch = child->info().find_mtu_mismatch()) {
      engine_->count_failed_handshake(error::rejected);
      log(*engine_, events::client_refused, client, field("message", mismatch->message()));
      child->reject(asio::buffer(mismatch->encode()));
    } else if (observer_ != nullptr) {
      observer_->on_request(std::move(child));
    }
  });
  if (failure.code) {
    log(*engine_, events::accept_failed, client, failure);
  }
}

void managed_id::update_info(const received_event& event) {
  if (state_ == cm_state::resolving_route) {
    info_.route.emplace();
  }
  info_.update_from(*id_);
  if (state_ == cm_state::resolving_address && info_.device) {
    require_usable_from_here(*info_.device, step_);
  }
  if (state_ != cm_state::connecting) {
    return;
  }
  info_.peer_data = info_.without_excess(event.private_data);
  info_.lookup = event.datagram;
  switch (info_.traits().depths_in_reply) {
    case reply_depths::as_specified:
      info_.outgoing_reads = event.reliable.initiator_depth;
      break;
    case reply_depths::swapped:
      info_.outgoing_reads = event.reliable.responder_resources;
      break;
    case reply_depths::unreliable:
      break;  // Keep the depth that we asked for.
  }
}

void managed_id::finish_step(const received_event& event, cm_state next) {
  BOOST_ASSERT(id_ && then_);
  step_timer_.cancel();
  diagnostics outcome;
  if (state_ != cm_state::disconnecting) {
    outcome = attempt([&] { update_info(event); });
  } else if (event.status == -ETIMEDOUT) {
    outcome = {asio::error::timed_out, step_.text(), info_.device_name(),
               "the peer did not answer"};
  }
  state_ = next;
  if (outcome.code && next != cm_state::disconnected) {
    fail_step(std::move(outcome));
    return;
  }
  qp_owner_.reset();
  pending_token_.reset();
  std::exchange(then_, nullptr)(outcome);
}

void managed_id::fail_step(diagnostics cause) {
  BOOST_ASSERT(then_);
  const continuation then = std::exchange(then_, nullptr);
  close();
  then(cause);
}

void managed_id::end_connection(const received_event& event) {
  BOOST_ASSERT(id_ != nullptr);
  step_ = {"keep the connection to", info_.addresses.remote};
  const diagnostics ending = explain_event(event, state_, step_.text(), info_, channel());
  state_ = cm_state::disconnected;
  {
    const sigpipe_guard guard(info_.traits().raises_sigpipe);
    // Sends the reply that the peer's disconnect waits for. The call fails if no reply is needed.
    rdma_disconnect(id_.get());
  }
  tell_observer(event, ending);
}

void managed_id::on_device_removed() {
  if (info_.device) {
    info_.device->mark_removed();
  }
  end_by({.code = error::device_removed, .step = "use the device"});
  attempt(device_registry::scan_later);
}

void managed_id::on_lost(diagnostics cause) {
  cause.step = is_listening() ? "listen on " + info_.addresses.local.to_string()
                              : "use the connection manager";
  state_ = cm_state::disconnected;  // Closing it reaches no kernel, and so cannot block.
  skipped_confirmation_ = false;
  end_by(std::move(cause));
}

/// To its owner, any such end looks like the removal of its device.
void managed_id::end_by(diagnostics cause) {
  cause.device = info_.device_name();
  if (then_) {
    cause.step = step_.text();
    fail_step(std::move(cause));
    return;
  }
  close();
  loss_ = std::make_unique<const diagnostics>(cause);
  received_event removal;
  removal.type = cm_event_type::device_removal;
  tell_observer(removal, cause);
}

void managed_id::on_requests_lost() {
  const diagnostics cause =
      explain_credentials("listen on " + info_.addresses.local.to_string(),
                          "the kernel refused the clients that came before that was noticed");
  log(*engine_, events::accept_failed, cause);
  if (observer_ != nullptr) {
    observer_->on_requests_lost(cause);
  }
}

void managed_id::tell_observer(const received_event& event, const diagnostics& ending) {
  if (observer_ != nullptr) {
    observer_->on_later_event(event, ending);
  }
}

}  // namespace rdmasio::detail
