#include "transport/connector.hpp"

#include <utility>

#include "cm/transitions.hpp"
#include "verbs/growth_budget.hpp"
#include "verbs/locked_memory.hpp"
#include "verbs/queue_pair_factory.hpp"

namespace rdmasio::detail {
namespace {

// A recalled window has to drain, and its peer has to answer. That takes well under these 2 s.
constexpr std::chrono::milliseconds pause_for_memory{10};
constexpr std::uint8_t most_waits_for_memory = 200;

}  // namespace

connector::connector(queue_pair& queues, const connection_options& options, domain_choice choice,
                     region_user& regions, connector_observer& observer, id_observer& later_events)
    : queues_(queues),
      regions_(regions),
      observer_(observer),
      later_events_(later_events),
      options_(options),
      choice_(std::move(choice)),
      id_(std::make_unique<managed_id>(queues.engine(), port_space::reliable)) {
  check_queue_options(options.queues);
  check_parameters(options.parameters);
  if (options.shared_receives) {
    check_shared_queue(*options.shared_receives);
  }
  id_->observe(&later_events_);
}

/// `Next` is a template argument, so that the continuation is small enough to need no allocation.
template <void (connector::*Next)()>
continuation connector::then() {
  return [this](const diagnostics& outcome) {
    if (outcome.code) {
      observer_.on_step_failed(outcome);
    } else if (const diagnostics failure = attempt([this] { (this->*Next)(); }); failure.code) {
      observer_.on_step_failed(failure);
    }
  };
}

void connector::resolve(const endpoint& server) {
  id_->resolve_address(server, options_.local, then<&connector::on_address_resolved>());
}

void connector::on_address_resolved() {
  if (const auto type = options_.parameters.type_of_service) {
    id_->set_option(RDMA_OPTION_ID_TOS, *type);
  }
  if (const auto timeout = options_.parameters.ack_timeout) {
    id_->set_option(RDMA_OPTION_ID_ACK_TIMEOUT, *timeout);
  }
  id_->resolve_route(managed_id::route_tries::until_closed, then<&connector::create_queues>());
}

void connector::check_request(managed_id& request) const {
  if (request.info().space != port_space::reliable) {
    fail(error::wrong_state, "accept a connection", {}, "the request is a datagram lookup");
  }
  request.follow_credentials();
  if (options_.parameters.ack_timeout) {
    request.set_option(RDMA_OPTION_ID_ACK_TIMEOUT, *options_.parameters.ack_timeout);
  }
}

void connector::take_request(std::unique_ptr<managed_id>& request) noexcept {
  id_ = std::move(request);
  id_->observe(&later_events_);
}

connection_resources connector::reserve_queues(const managed_id& id) {
  const std::shared_ptr<device_state>& device = id.info().known_device();
  const std::shared_ptr<domain_state> domain =
      choice_.is_isolated ? nullptr : domain_for(device, choice_.domain);
  connection_resources resources{
      .id = id.native(),
      .device = device,
      .domain = domain,
      .pair_plan = queues_.reserve(device, id.info().addresses.port, domain, options_.queues,
                                   options_.shared_receives)};
  resources.wanted_regions = regions_.plan_regions();
  return resources;
}

void connector::open_queues(connection_resources& created, const managed_id& id) {
  queues_.set_peer_host(id.host_hash());
  queues_.open(created.domain, options_.queues, std::move(created.pair));
  regions_.take_regions(std::move(created.regions), id.info());
}

void connector::create_queues_for(managed_id& request) {
  connection_resources resources = reserve_queues(request);
  resources.create();
  open_queues(resources, request);
}

void connector::create_queues() {
  waits_for_memory_ = 0;
  try_to_create_queues();
}

void connector::try_to_create_queues() {
  had_growth_ = grown_bytes() != 0;
  const diagnostics failure = attempt([this] {
    if (!id_->info().traits().commands_sleep) {
      create_queues_for(*id_);
      return;
    }
    // Not under the host's concurrency key: jobs there may be waiting for that host, while an
    // acceptor waits for this one.
    const auto shared = std::make_shared<connection_resources>(reserve_queues(*id_));
    helper_job_.start(
        queues_.engine(), "create queues", [shared] { shared->create(); },
        [this, shared](const diagnostics& outcome) { on_queues_created(*shared, outcome); });
  });
  if (failure.code || !helper_job_.is_running()) {
    finish_creating_queues(failure);
  }
}

void connector::on_queues_created(connection_resources& created, diagnostics outcome) {
  created.id.reset();  // Closing the id must destroy it, so no copy may be left.
  if (!outcome.code) {
    outcome = attempt([&] { open_queues(created, *id_); });
  } else if (id_->info().offered && id_->native() && has_peer_left(*id_->native())) {
    outcome = peer_left("accept", outcome.device);
  }
  finish_creating_queues(outcome);
}

void connector::finish_creating_queues(const diagnostics& outcome) {
  if (!outcome.code) {
    observer_.on_queues_ready();
    return;
  }
  const auto wait = [this] {
    memory_timer_.set(queues_.engine(), pause_for_memory, [this] { try_to_create_queues(); });
  };
  if (waits_for_memory_++ == most_waits_for_memory || !may_wait_for_memory(outcome, had_growth_) ||
      attempt(wait).code) {
    observer_.on_step_failed(outcome);
  }
}

bool connector::may_wait_for_memory(const diagnostics& failure, bool had_growth) {
  if (!is_shortage(failure.code) || queues_.is_open() || (!had_growth && grown_bytes() == 0)) {
    return false;
  }
  queues_.release();
  return true;
}

void connector::send_request(asio::const_buffer private_data) {
  id_->use_shared_queue(queues_.shared_queue() != nullptr);
  id_->connect(queues_.native()->qp_num, private_data, options_.parameters, queues_.native(),
               then<&connector::on_response>());
}

/// On iWARP the kernel has made the QP ready already.
void connector::on_response() {
  id_->state() == cm_state::established ? observer_.on_established() : make_ready();
}

void connector::send_reply(private_bytes private_data) {
  reply_ = std::move(private_data);
  make_ready();
}

void connector::make_ready() {
  const connection_info& info = id_->info();
  readiness wanted = readiness_for(info, options_.parameters);
  if (const auto& shared = queues_.shared_queue()) {
    wanted.not_ready_timer = shared->not_ready_timer(wanted.not_ready_timer);
  }
  auto work = [qp = queues_.native(), id = id_->native(), wanted, name = info.device_name()] {
    if (!wanted.depths) {
      apply_agreed_ece(*id, *qp, name);
    }
    detail::make_ready(*id, *qp, wanted, name);
  };
  if (info.traits().transition_may_block || info.traits().commands_sleep) {
    helper_job_.start(queues_.engine(), id_->concurrency_key(), std::move(work),
                      then<&connector::on_ready>());
  } else {
    work();
    on_ready();
  }
}

void connector::on_ready() {
  if (id_->info().offered) {
    const private_bytes reply = std::exchange(reply_, {});
    id_->use_shared_queue(queues_.shared_queue() != nullptr);
    id_->accept(queues_.native()->qp_num, asio::buffer(reply), options_.parameters,
                queues_.native(), then<&connector::on_accepted>());
  } else {
    id_->establish();
    observer_.on_established();
  }
}

void connector::drop_native_objects() {
  helper_job_.abandon();
  memory_timer_.cancel();
  queues_.halt();
  id_->close();
  queues_.release();
}

}  // namespace rdmasio::detail
