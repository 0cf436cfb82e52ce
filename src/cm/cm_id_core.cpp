#include "cm/cm_id_core.hpp"

#include <boost/assert.hpp>
#include <utility>

#include "cm/transitions.hpp"

namespace rdmasio::detail {

cm_id_core::cm_id_core(io_engine& engine, port_space space)
    : cm_id_core(engine, std::make_unique<managed_id>(engine, space)) {}

cm_id_core::cm_id_core(io_engine& engine, std::unique_ptr<managed_id> child)
    : core(engine), id_(std::move(child)) {
  id_->observe(this);
}

void cm_id_core::require_no_step() const {
  if (step_ != nullptr) {
    fail(asio::error::already_started, "start a step", id_->info().device_name(),
         "another step is pending");
  }
}

void cm_id_core::listen(const bound_executor& io, std::size_t max_pending,
                        const handshake_codec* codec) {
  if (max_pending == 0) {
    fail(error::invalid_option, "listen", {}, "max_pending must be at least 1");
  }
  id_->listen();
  requests_.emplace(engine(), io, max_pending, codec);
}

request_queue& cm_id_core::requests() {
  if (!requests_) {
    constexpr const char* step = "wait for a request";
    if (const diagnostics* const loss = id_->loss()) {
      fail(loss->code, step, loss->device, loss->detail);
    }
    fail(asio::error::bad_descriptor, step, id_->info().device_name(), "it is not listening");
  }
  attempt([this] { id_->follow_credentials(); });  // Before a client comes, if possible.
  return *requests_;
}

void cm_id_core::next_event(event_operation& op) {
  if (!events_.has_events() && id_->state() == cm_state::closed) {
    fail(error::wrong_state, "wait for an event", {}, "the id is closed");
  }
  events_.take(engine(), op);
}

void cm_id_core::make_ready(operation& op, ibv_qp* qp, const connection_parameters& parameters) {
  constexpr const char* step = "make the queue pair ready";
  require_no_step();
  id_->require({cm_state::requested, cm_state::responded, cm_state::established}, step);
  check_parameters(parameters);
  const connection_info& info = id_->info();
  if (qp == nullptr || qp->context != id_->native()->verbs) {
    fail(error::invalid_option, step, info.device_name(), "it is null, or of another device");
  }
  if (id_->state() == cm_state::established) {
    engine().complete(op);
    return;
  }
  id_->use_shared_queue(qp->srq != nullptr);
  const readiness wanted = readiness_for(info, parameters);
  // The handler must not run while the helper uses the caller's queue pair.
  complete_after(op, engine(), id_->concurrency_key(),
                 [id = id_->native(), qp, wanted, name = info.device_name()] {
                   detail::make_ready(*id, *qp, wanted, name);
                 });
}

void cm_id_core::migrate(io_engine& other) {
  if (events_.has_waiting()) {
    fail(error::wrong_state, "move to another context", id_->info().device_name(),
         "an operation is pending");
  }
  id_->migrate(other);
  move_to(other);
}

void cm_id_core::finish_step(const diagnostics& outcome) {
  BOOST_ASSERT(step_ != nullptr);
  if (outcome.code) {
    record(outcome);
  }
  engine().complete(*std::exchange(step_, nullptr), outcome.code);
  if (id_->state() == cm_state::closed) {
    fail_waits(outcome.code);
  }
}

void cm_id_core::on_later_event(const received_event& event, const diagnostics& ending) {
  events_.put(engine(), {event.type, event.status});
  if (ending.code) {
    record(ending);
  }
  if (id_->state() == cm_state::closed) {
    fail_waits(ending.code);
  }
}

void cm_id_core::on_request(std::unique_ptr<managed_id> child) {
  if (requests_) {
    requests_->offer(std::move(child));
  }
}

void cm_id_core::on_requests_lost(const diagnostics& cause) {
  record(cause);
  if (requests_) {
    requests_->fail_waiting(cause.code, true);
  }
}

diagnostics cm_id_core::explain_wait(const operation& op) const {
  if (&op != step_) {
    return {};
  }
  return {{}, id_->step().text(), id_->info().device_name(), std::string(id_->awaited())};
}

void cm_id_core::fail_waits(const error_code& cause) {
  events_.fail_waiting(engine(), cause);
  if (requests_) {
    requests_->fail_waiting(cause, id_->state() == cm_state::closed);
  }
  if (id_->state() == cm_state::closed) {
    requests_.reset();
  }
}

void cm_id_core::cancel(operation& op, asio::cancellation_type type) {
  if (&op == step_) {
    if (is_terminal(type)) {
      close();
    }
  } else if (!events_.cancel(engine(), op) && requests_) {
    requests_->cancel(op);
  }
}

void cm_id_core::cancel_all() {
  if (step_ != nullptr) {
    close();
  } else {
    fail_waits(asio::error::operation_aborted);
  }
}

void cm_id_core::close() {
  id_->close();
  if (step_ != nullptr) {
    engine().complete(*std::exchange(step_, nullptr), asio::error::operation_aborted);
  }
  fail_waits(asio::error::operation_aborted);
  events_.discard_events();
}

}  // namespace rdmasio::detail
