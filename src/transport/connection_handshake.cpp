#include <utility>

#include "cm/transitions.hpp"
#include "core/log.hpp"
#include "transport/connection_core.hpp"
#include "verbs/queue_pair_factory.hpp"

namespace rdmasio::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto first_probe_delay = 100ms;
constexpr auto last_probe_delay = 6400ms;
constexpr std::uint8_t most_port_tries = 16;

}  // namespace

connection_core::connection_core(io_engine& engine, const connection_options& options,
                                 std::shared_ptr<domain_state> domain)
    : core(engine),
      options_(options),
      chosen_domain_(std::move(domain)),
      id_(std::make_unique<managed_id>(engine, port_space::reliable)),
      queues_(engine, *this) {
  check_queue_options(options.queues);
  check_parameters(options.parameters);
  if (options.shared_receives) {
    check_shared_queue(*options.shared_receives);
  }
  id_->observe(this);
}

void connection_core::serve(deferred_task& watcher, region_user& user) {
  queues_.link.watcher = &watcher;
  region_user_ = &user;
  registered_object::unlink();
}

void connection_core::check_request(managed_id& child) const {
  if (child.info().space != port_space::reliable) {
    fail(error::wrong_state, "accept a connection", {}, "the request is a datagram lookup");
  }
  if (options_.parameters.ack_timeout) {
    child.set_option(RDMA_OPTION_ID_ACK_TIMEOUT, *options_.parameters.ack_timeout);
  }
}

void connection_core::adopt(std::unique_ptr<managed_id>& child,
                            const std::function<void()>& prepare) {
  check_request(*child);
  connection_resources resources = reserve_queues(*child);
  const diagnostics failure = attempt([&] {
    resources.create();
    open_queues(resources);
    if (prepare) {
      prepare();
    }
  });
  // A client must not be able to make this throw by leaving: that is for the accept to report.
  if (failure.code && !has_peer_left(*child->native())) {
    throw diagnosed_error(failure);
  }
  id_ = std::move(child);
  id_->observe(this);
  phase_ = phase::requested;
  if (failure.code) {
    fail_handshake(peer_left("accept", id_->info().device_name()));
  }
}

void connection_core::adopt_without_queues(std::unique_ptr<managed_id>& child) {
  check_request(*child);
  id_ = std::move(child);
  id_->observe(this);
  phase_ = phase::requested;
}

void connection_core::create_queues_for_request() {
  handshake_step_ = {"accept", id_->info().addresses.remote};
  phase_ = phase::resolving;
  or_fail([this] { create_queues(); });
}

const queue_link& connection_core::known_link() const {
  if (!queues_.link.domain) {
    fail(error::wrong_state, "ask about the device", {},
         "there is none until the server's address is resolved; call async_resolve first");
  }
  return queues_.link;
}

std::shared_ptr<domain_state> connection_core::domain() const {
  return chosen_domain_ ? chosen_domain_ : known_link().domain;
}

void connection_core::refuse(std::string_view step, const error_code& code) const {
  fail(phase_ < phase::connected ? asio::error::not_connected : code, step,
       queues_.link.device_name());
}

void connection_core::require_unconnected(const step_name& step) {
  const std::string_view device = queues_.link.device_name();
  if (handshake_ != nullptr) {
    fail(asio::error::already_started, step.text(), device);
  }
  if (phase_ == phase::requested) {
    fail(error::wrong_state, step.text(), device, "this is a server's side; call async_accept");
  }
  if (phase_ == phase::ended && !queues_.receives.has_messages() && disconnects_.empty()) {
    close();
  }
  if (phase_ == phase::ended) {
    fail(error::wrong_state, step.text(), device,
         "the last connection is not done with; close() first");
  }
  if (phase_ >= phase::connected) {
    fail(asio::error::already_connected, step.text(), device);
  }
}

/// `Next` is a member, so that the continuation is small enough to need no allocation.
template <void (connection_core::*Next)()>
continuation connection_core::then() {
  return [this](const diagnostics& outcome) {
    outcome.code ? fail_handshake(outcome) : or_fail([this] { (this->*Next)(); });
  };
}

template <class Step>
void connection_core::or_fail(Step step) {
  try {
    step();
  } catch (const std::exception&) {
    fail_handshake(current_failure());
  }
}

void connection_core::begin_handshake(operation* op, const step_name& step) {
  limit_.set(engine(), options_.timeouts.handshake, [this] {
    fail_handshake({asio::error::timed_out, handshake_step_.text(), id_->info().device_name(),
                    fmt::format("{} within timeouts.handshake, {} ms", id_->missing_answer(),
                                options_.timeouts.handshake.count())});
  });
  handshake_ = op;
  port_tries_ = 0;
  handshake_step_ = step;
}

void connection_core::resolve(operation* op, const endpoint& server) {
  const step_name step("resolve", server);
  require_unconnected(step);
  begin_handshake(op, step);
  or_fail([&] { start_resolving(server); });
}

void connection_core::connect(operation* op, const endpoint& server,
                              asio::const_buffer private_data) {
  const step_name step("connect to", server);
  require_unconnected(step);
  private_bytes data = copy_of(private_data);
  begin_handshake(op, step);
  private_data_ = std::move(data);
  connects_when_resolved_ = true;
  const bool is_resolved = phase_ == phase::resolved && server == server_;
  or_fail([&] { is_resolved ? start_connecting() : start_resolving(server); });
}

void connection_core::start_resolving(const endpoint& server) {
  drop_native_objects();
  server_ = server;
  phase_ = phase::resolving;
  id_->resolve_address(server, options_.local, then<&connection_core::on_address_resolved>());
}

void connection_core::on_address_resolved() {
  if (const auto type = options_.parameters.type_of_service) {
    id_->set_option(RDMA_OPTION_ID_TOS, *type);
  }
  if (const auto timeout = options_.parameters.ack_timeout) {
    id_->set_option(RDMA_OPTION_ID_ACK_TIMEOUT, *timeout);
  }
  id_->resolve_route(managed_id::route_tries::until_closed,
                     then<&connection_core::create_queues>());
}

connection_resources connection_core::reserve_queues(const managed_id& id) {
  const std::shared_ptr<device_state>& device = id.info().known_device();
  const std::shared_ptr<domain_state> domain =
      is_isolated_ && !chosen_domain_ ? nullptr : domain_for(device, chosen_domain_);
  connection_resources resources{
      .id = id.native(),
      .device = device,
      .domain = domain,
      .pair_plan = queues_.reserve(device, id.info().addresses.port, domain, options_.queues,
                                   options_.shared_receives)};
  // A connect that starts again from another port has its regions already.
  if (region_user_ != nullptr && !connects_when_resolved_) {
    resources.wanted_regions = region_user_->plan_regions();
  }
  return resources;
}

void connection_core::open_queues(connection_resources& created) {
  if (is_isolated_) {
    chosen_domain_ = created.domain;
  }
  queues_.open(created.domain, options_.queues, std::move(created.pair));
  if (region_user_ != nullptr && !connects_when_resolved_) {
    region_user_->take_regions(std::move(created.regions));
  }
}

void connection_core::create_queues() {
  connection_resources resources = reserve_queues(*id_);
  if (!id_->info().traits().commands_sleep) {
    resources.create();
    open_queues(resources);
    on_queues_created();
    return;
  }
  // Not in the host's lane, where jobs can wait for that host while an acceptor waits for this.
  const auto shared = std::make_shared<connection_resources>(std::move(resources));
  helper_job_.start(
      engine(), "create queues", [shared] { shared->create(); },
      [this, shared](const diagnostics& outcome) {
        // Closing the id must destroy it, so this copy goes first.
        shared->id.reset();
        if (!outcome.code) {
          or_fail([&] {
            open_queues(*shared);
            on_queues_created();
          });
        } else if (id_->info().offered && has_peer_left(*id_->native())) {
          fail_handshake(peer_left("accept", outcome.device));
        } else {
          fail_handshake(outcome);
        }
      });
}

void connection_core::on_queues_created() {
  phase_ = id_->info().offered ? phase::requested : phase::resolved;
  if (connects_when_resolved_) {
    start_connecting();
  } else {
    finish_handshake({});
  }
}

void connection_core::start_connecting() {
  const asio::const_buffer data = asio::buffer(private_data_);
  const diagnostics refusal = attempt([&] {
    id_->info().check_private_data(data, &private_data_limits::connect, handshake_step_);
  });
  if (refusal.code) {
    record(refusal);
    finish_handshake(refusal.code);  // Still resolved, so that the limit can be asked.
    return;
  }
  phase_ = phase::shaking_hands;
  id_->use_shared_queue(queues_.receives.shared() != nullptr);
  id_->connect(queues_.native()->qp_num, data, options_.parameters, queues_.native(),
               then<&connection_core::on_response>());
}

void connection_core::on_response() {
  if (id_->state() == cm_state::established) {
    on_established();
    return;
  }
  make_ready();
}

void connection_core::accept(operation* op, asio::const_buffer private_data) {
  const step_name step("accept", id_->info().addresses.remote);
  if (lost_request_.code) {
    throw diagnosed_error(lost_request_);
  }
  if (phase_ != phase::requested) {
    fail(handshake_ != nullptr ? error_code(asio::error::already_started) : error::wrong_state,
         "accept", queues_.link.device_name(), "there is no request that waits for an answer");
  }
  id_->info().check_private_data(private_data, &private_data_limits::accept, step);
  private_bytes data = copy_of(private_data);
  begin_handshake(op, step);
  private_data_ = std::move(data);
  phase_ = phase::shaking_hands;
  or_fail([this] { make_ready(); });
}

void connection_core::make_ready() {
  const connection_info& info = id_->info();
  readiness wanted = readiness_for(info, options_.parameters);
  if (const auto& shared = queues_.receives.shared()) {
    wanted.not_ready_timer = shared->not_ready_timer(wanted.not_ready_timer);
  }
  auto work = [qp = queues_.native(), id = id_->native(), wanted, name = info.device_name()] {
    if (!wanted.depths) {
      apply_agreed_ece(*id, *qp, name);
    }
    detail::make_ready(*id, *qp, wanted, name);
  };
  if (info.traits().transition_may_block || info.traits().commands_sleep) {
    helper_job_.start(engine(), id_->concurrency_key(), std::move(work),
                      then<&connection_core::on_ready>());
  } else {
    work();
    on_ready();
  }
}

void connection_core::on_ready() {
  if (id_->info().offered) {
    id_->use_shared_queue(queues_.receives.shared() != nullptr);
    id_->accept(queues_.native()->qp_num, asio::buffer(private_data_), options_.parameters,
                queues_.native(), then<&connection_core::on_established>());
  } else {
    id_->establish();
    on_established();
  }
}

void connection_core::on_established() {
  phase_ = phase::connected;
  capabilities& limits = queues_.link.limits;
  limits.reads = id_->info().outgoing_reads > 0;
  limits.atomics = limits.atomics && limits.reads;
  ++engine().totals().connections;
  log(engine(), log_level::info, "{} on {}: connected", handshake_step_,
      queues_.link.device_name());
  finish_handshake({});
  queues_.receives.start_delivering();
  if (early_fault_.code) {
    begin_ending(std::exchange(early_fault_, {}));
  } else if (!queues_.link.traits->any_side_speaks_first && !id_->info().offered) {
    schedule_wakeup_probe(first_probe_delay);
  }
}

/// Soft-iWARP's server does not read what arrives during its accept until more follows.
void connection_core::schedule_wakeup_probe(std::chrono::milliseconds delay) {
  if (peer_spoke_ || delay > last_probe_delay) {
    return;
  }
  wakeup_probe_.set(engine(), delay, [this, delay] {
    queues_.poll_now();
    if (phase_ == phase::connected && !peer_spoke_ && queues_.sends.has_posted()) {
      queues_.sends.post_zero_length_write();
      schedule_wakeup_probe(4 * delay);
    }
  });
}

void connection_core::finish_handshake(const error_code& outcome) {
  limit_.cancel();
  private_data_.clear();
  connects_when_resolved_ = false;
  if (handshake_ != nullptr) {
    engine().complete(*std::exchange(handshake_, nullptr), outcome);
  }
  queues_.link.notify_watcher();
}

/// The kernel picks a client's port without asking TCP, whose ports iWARP shares.
bool connection_core::retry_from_another_port(const diagnostics& cause) {
  const bool is_clash = cause.code == asio::error::address_in_use ||
                        cause.code == boost::system::errc::address_not_available;
  if (!is_clash || phase_ != phase::shaking_hands || !connects_when_resolved_ ||
      (options_.local && options_.local->port() != 0) || ++port_tries_ == most_port_tries) {
    return false;
  }
  return !attempt([this] { start_resolving(endpoint(server_)); }).code;
}

void connection_core::fail_handshake(diagnostics cause) {
  if (retry_from_another_port(cause)) {
    return;
  }
  drop_native_objects();
  if (std::exchange(phase_, phase::closed) == phase::requested) {
    lost_request_ = cause;
  }
  record(cause);
  if (cause.code != asio::error::operation_aborted) {
    ++engine().totals().failed_handshakes;
    log(engine(), log_level::info, "{}", cause);
  }
  finish_handshake(cause.code);
  queues_.receives.fail_waiting(cause.code);
  engine().complete_all(end_waits_, cause.code);
}

void connection_core::drop_handshake() {
  drop_native_objects();
  queues_.receives.release_buffers();
  limit_.cancel();
  phase_ = phase::closed;
}

void connection_core::drop_native_objects() {
  helper_job_.abandon();
  queues_.halt();
  id_->close();
  queues_.release();
  options_.shared_receives ? queues_.receives.discard_messages() : queues_.receives.take_all_back();
  early_fault_ = lost_request_ = {};
  peer_spoke_ = false;
  deferred_task::unlink();
}

}  // namespace rdmasio::detail
