#include "transport/rc_connection.hpp"

#include <utility>

#include "cm/transitions.hpp"
#include "core/core.hpp"
#include "core/log.hpp"
#include "core/scope_exit.hpp"
#include "core/timeout_expiry.hpp"
#include "verbs/growth_budget.hpp"

namespace rdmasio::detail {
namespace {

/// A QP in the error state flushes at once. This bounds the wait for a device that does not.
constexpr std::chrono::seconds flush_limit{1};

/// For the operations that wait for the end, an orderly end is a success.
error_code unless_eof(const error_code& cause) {
  return cause == asio::error::eof ? error_code() : cause;
}

}  // namespace

rc_connection::rc_connection(io_engine& engine, connection_owner& owner, kind what,
                             const connection_options& options, connector::domain_choice domain)
    : owner_(owner),
      queues_(engine, *this, what == kind::with_protocol ? &owner : nullptr),
      connector_(queues_, options, std::move(domain), owner, *this, *this),
      lifecycle_(what == kind::with_protocol) {}

// ---- Calls from the application ----

void rc_connection::resolve(operation& op, const endpoint& server) {
  BOOST_ASSERT(handshake_ == nullptr);
  handshake_ = &op;
  handshake_verb_ = "resolve";
  set_peer(server);
  dispatch(event::resolve);
}

void rc_connection::connect(operation& op, const endpoint& server,
                            asio::const_buffer private_data) {
  BOOST_ASSERT(handshake_ == nullptr);
  application_data_ = copy_of(private_data);
  handshake_ = &op;
  handshake_verb_ = "connect to";
  const bool is_resolved = peer_ == server && current() == state::resolved;
  set_peer(server);
  dispatch(is_resolved ? event::connect_resolved : event::connect);
}

void rc_connection::adopt(std::unique_ptr<managed_id>& request, if_short_of_memory policy) {
  connector_.check_request(*request);
  const bool had_growth = grown_bytes() != 0;
  const diagnostics failure = attempt([&] { connector_.create_queues_for(*request); });
  if (policy == if_short_of_memory::leave_to_accept &&
      connector_.may_wait_for_memory(failure, had_growth)) {
    adopt_without_queues(request);
    return;
  }
  if (failure.code && !has_peer_left(*request->native())) {
    throw diagnosed_error(failure);
  }
  set_peer(request->info().addresses.remote);
  connector_.take_request(request);
  raise(event::adopt);
  if (failure.code) {
    raise_abort(peer_left("accept", info().device_name()));
  }
  process_events();
}

void rc_connection::adopt_without_queues(std::unique_ptr<managed_id>& request) {
  connector_.check_request(*request);
  set_peer(request->info().addresses.remote);
  connector_.take_request(request);
  dispatch(event::adopt_without_queues);
}

void rc_connection::adopt_rejected(diagnostics cause) {
  raise(event::adopt);
  raise_abort(std::move(cause));
  process_events();
}

void rc_connection::accept(operation* op, asio::const_buffer private_data, event how) {
  BOOST_ASSERT(handshake_ == nullptr && (op != nullptr || how == event::accept_in_background));
  application_data_ = copy_of(private_data);
  handshake_ = op;
  handshake_verb_ = "accept";
  dispatch(how);
}

void rc_connection::close(operation* op) {
  BOOST_ASSERT(lifecycle_.is_in_use());
  if (op != nullptr && is_over() && closes_.empty()) {
    engine().complete(*op, close_status_);
  } else if (op != nullptr) {
    closes_.push(*op);
  }
  dispatch(event::close);
}

void rc_connection::wait_for_end(operation& op) {
  is_over() ? engine().complete(op, unless_eof(cause_.code)) : end_waits_.push(op);
}

void rc_connection::abort(diagnostics cause) {
  process_events();
  raise_abort(std::move(cause));
  process_events();
}

void rc_connection::raise_abort(diagnostics cause) noexcept {
  if (current() <= state::request_lost && events_.empty()) {
    return;
  }
  if (!cause_.code) {
    cause_ = std::move(cause);
  }
  can_post_ = false;
  raise(event::abort);
}

void rc_connection::reset() {
  const error_code aborted = asio::error::operation_aborted;
  abort_waits();
  events_.clear();
  if (current() > state::request_lost && !is_over()) {
    cause_ = {aborted};
    attempt([&] { cause_ = local_cause(aborted, "it was closed"); });
    dispatch(event::abort);
  }
  dispatch(event::reset);
}

bool rc_connection::cancel(operation& op, asio::cancellation_type type) {
  if (engine().abort_if_in(end_waits_, op)) {
    return true;
  }
  if (&op != handshake_ && closes_.find(op) == nullptr) {
    return false;
  }
  process_events();
  if (op.owner == nullptr || !is_terminal(type)) {
    return true;
  }
  if (engine().abort_if_in(closes_, op)) {
    abort(local_cause(asio::error::connection_aborted, "closing was cancelled"));
  } else {
    if (is_timeout_expiring()) {
      report_failed_handshake({asio::error::timed_out});
    }
    abort({asio::error::operation_aborted, handshake_step().text()});
  }
  return true;
}

void rc_connection::cancel_handshake() {
  if (handshake_ != nullptr) {
    cancel(*handshake_, asio::cancellation_type::terminal);
  }
}

bool rc_connection::abort_waits() {
  const bool was_closing = !closes_.empty();
  engine().complete_all(end_waits_, asio::error::operation_aborted);
  engine().complete_all(closes_, asio::error::operation_aborted);
  return was_closing;
}

diagnostics rc_connection::local_cause(error_code code, std::string detail) const {
  return {code, "end the connection to " + peer_.to_string(), info().device_name(),
          std::move(detail)};
}

diagnostics rc_connection::explain(const error_code& code, const diagnostics& last) const {
  if (cause_.code) {
    diagnostics known = cause_;
    known.code = code;  // An orderly end is `broken_pipe` for a send, and may be `undelivered`.
    return known;
  }
  if (last.code == code && (!lifecycle_.is_in_use() || code.category() == error_category())) {
    return last;
  }
  return {code, "use the connection to " + peer_.to_string(), info().device_name()};
}

diagnostics rc_connection::explain_wait(const operation& op) const {
  if (&op != handshake_) {
    return {};
  }
  return {{}, handshake_step().text(), info().device_name(), std::string(id().awaited())};
}

error_code rc_connection::code_for_sends() const noexcept {
  return !cause_.code || cause_.code == asio::error::eof ? asio::error::broken_pipe : cause_.code;
}

// ---- Events from below ----

void rc_connection::post(event what) {
  events_.post(what);
  engine().defer(owner_);
}

/// Only the first failure counts.
void rc_connection::report(event what, const diagnostics& cause) {
  if (cause_.code) {
    return;
  }
  cause_.code = cause.code;
  attempt([&] { cause_ = cause; });
  can_post_ = false;
  queues_.stop_sending();
  post(what);
}

void rc_connection::on_step_failed(const diagnostics& cause) {
  // The kernel picks a client's port without asking TCP, whose ports iWARP shares.
  const bool is_port_taken = (cause.code == asio::error::address_in_use ||
                              cause.code == boost::system::errc::address_not_available) &&
                             options().local.value_or(endpoint()).port() == 0;
  // An rsocket server sends as soon as it has replied.
  const bool has_spoken_early = cause.code == asio::error::invalid_argument &&
                                lifecycle_.has_protocol() &&
                                info().traits().early_data_fails_connect;
  if (current() == state::handshaking && (is_port_taken || has_spoken_early)) {
    report(is_port_taken ? event::port_taken : event::peer_spoke_early, cause);
  } else {
    report(event::failed, cause);
  }
}

void rc_connection::on_later_event(const received_event& /*event*/, const diagnostics& ending) {
  if (ending.code) {
    queues_.poll_now();  // A failed completion came first, and names the cause better.
    report(event::failed, ending);
  }
}

void rc_connection::on_fault(const diagnostics& cause) {
  const bool is_of_device =
      cause.code == error::device_removed || cause.code == error::device_failure;
  if (current() != state::handshaking || is_of_device) {
    report(event::failed, cause);
  } else if (!early_fault_ && !cause_.code) {
    // The handshake's own event is on its way, and says more than a flush.
    early_fault_ = std::make_unique<diagnostics>(cause);
  }
}

void rc_connection::on_sends_settled() {
  if (current() == state::draining && !cause_.code) {
    report(event::sends_settled, local_cause(asio::error::eof, "this side disconnected"));
  } else {
    post(event::sends_settled);
  }
}

void rc_connection::on_first_contact() {
  wakeup_probe_.stop();
  connector_.id().notify();
}

// ---- Running the life cycle ----

void rc_connection::dispatch(event what) {
  events_.post(what);
  run_lifecycle();
}

void rc_connection::run_lifecycle() {
  BOOST_ASSERT(!is_processing_);
  is_processing_ = true;
  const scope_exit done([this] { is_processing_ = false; });
  while (!events_.empty()) {
    const lifecycle::actions to_do = lifecycle_.on(events_.pop());
    can_post_ = current() >= state::greeting && current() <= state::closing && !cause_.code;
    for (const action next : to_do) {
      if (diagnostics failure = attempt([&] { perform(next); }); failure.code) {
        // The actions that follow still run. They only tidy up, or fail in the same way.
        raise_abort(std::move(failure));
      }
    }
  }
  update_count();
}

void rc_connection::set_peer(const endpoint& peer) noexcept {
  peer_ = peer;
  number_ = next_connection_number();
}

void rc_connection::add_to(connection_totals& sum) const noexcept {
  sum.open += is_established() ? 1U : 0U;
  sum.established += established_;
  sum.traffic += queues_.traffic();
}

void rc_connection::update_count() {
  // Nothing would close a connection that another thread begins while the process exits.
  const bool may_count = is_counted_ || !engine().is_shut_down();
  const bool is_active = may_count && current() > state::request_lost && !is_over();
  if (std::exchange(is_counted_, is_active) == is_active) {
    return;
  }
  if (is_active) {
    attempt([this] { engine().add_connection(); });  // It works without that, if not as well.
  } else {
    engine().remove_connection();
  }
}

void rc_connection::perform(action what) {
  switch (what) {
    case action::start_handshake_timer:
      start_timer(options().timeouts.handshake);
      return;
    case action::start_close_timer:
      stop_timer();
      stall_ = stall_watch(owner_.close_progress());
      schedule_close_tick();
      return;
    case action::stop_timer:
      stop_timer();
      return;
    case action::note_handshake_timeout:
      note_handshake_timeout();
      return;
    case action::note_close_timeout:
      note_close_timeout();
      return;
    case action::resolve:
      connector_.resolve(peer_);
      return;
    case action::create_queues:
      connector_.create_queues();
      return;
    case action::send_request:
      send_request();
      return;
    case action::send_reply:
      send_reply();
      return;
    case action::start_transfers:
      start_transfers();
      return;
    case action::complete_handshake:
      complete_handshake();
      return;
    case action::refuse_data:
      refuse_data();
      return;
    case action::notify_open:
      owner_.on_open();
      return;
    case action::drop_native_objects:
      drop_native_objects();
      return;
    case action::discard_attempt:
      owner_.discard_attempt();
      return;
    case action::fail_handshake:
      fail_handshake();
      return;
    case action::drain_sends:
      wakeup_probe_.stop();
      queues_.drain();
      return;
    case action::flush_sends:
      flush_sends();
      return;
    case action::disconnect:
      disconnect();
      return;
    case action::report_ending:
      report_ending();
      return;
    case action::report_missing_answer:
      report_missing_answer(asio::error::timed_out);
      return;
    case action::release_id:
      release_id();
      return;
    case action::forget:
      queues_.forget();
      connector_.id().forget_info();
      cause_ = {};
      return;
  }
}

// ---- Actions ----

void rc_connection::start_timer(std::chrono::milliseconds delay) {
  stop_timer();
  timer_.set(engine(), delay, [this] { post(event::timeout); });
}

void rc_connection::schedule_close_tick() {
  timer_.set(engine(), stall_watch::tick_for(options().timeouts.disconnect), [this] {
    queues_.poll_now();
    if (stall_.on_tick(owner_.close_progress())) {
      post(event::timeout);
    } else {
      owner_.on_close_tick();
      schedule_close_tick();
    }
  });
}

void rc_connection::stop_timer() noexcept {
  timer_.cancel();
  events_.remove(event::timeout);
}

void rc_connection::note_handshake_timeout() {
  if (!cause_.code) {
    cause_.code = asio::error::timed_out;  // It stands even if there is no memory for the text.
    cause_ = {asio::error::timed_out, handshake_step().text(), info().device_name(),
              fmt::format("{} within timeouts.handshake, {} ms", id().missing_answer(),
                          options().timeouts.handshake.count())};
  }
}

void rc_connection::note_close_timeout() {
  if (!cause_.code) {
    cause_.code = error::undelivered;
    cause_ = local_cause(error::undelivered,
                         fmt::format("the peer took nothing more within timeouts.{}, {} ms",
                                     lifecycle_.has_protocol() ? "close" : "disconnect",
                                     options().timeouts.disconnect.count()));
  }
}

/// This and `send_reply` do nothing if a failure is queued, which may have closed the id.
void rc_connection::send_request() {
  if (cause_.code) {
    return;
  }
  private_bytes data;
  cause_ = attempt(
      [&] { data = owner_.private_data(asio::buffer(application_data_), handshake_step()); });
  cause_.code ? raise(event::data_too_long) : connector_.send_request(asio::buffer(data));
}

void rc_connection::send_reply() {
  if (!cause_.code) {
    connector_.send_reply(owner_.private_data(asio::buffer(application_data_), handshake_step()));
    raise(event::reply_sent);
  }
}

void rc_connection::refuse_data() {
  const diagnostics refusal = std::exchange(cause_, {});
  attempt([&] { handshake_->owner->record(refusal); });
  engine().complete(*std::exchange(handshake_, nullptr), refusal.code);
}

void rc_connection::start_transfers() {
  was_established_ = true;
  application_data_ = {};
  queues_.on_established(info().outgoing_reads > 0);
  ++established_;
  ++engine().totals().connections;
  log(engine(), events::connected, label(),
      field("local", full_address{.where = info().addresses.local}),
      field("device", queues_.device_name()));
  if (const std::unique_ptr<diagnostics> fault = std::move(early_fault_)) {
    cause_ = std::move(*fault);
    can_post_ = false;
    post(event::failed);
  } else if (!queues_.traits().any_side_speaks_first && !info().offered) {
    wakeup_probe_.start();
  }
  owner_.on_established();
}

void rc_connection::complete_handshake() {
  if (handshake_ != nullptr) {
    engine().complete(*std::exchange(handshake_, nullptr));
  }
  if (lifecycle_.is_in_use()) {
    owner_.on_usable();
  }
}

void rc_connection::drop_native_objects() {
  wakeup_probe_.stop();
  connector_.drop_native_objects();
  events_.remove_all_but(event::timeout);  // The others were about these objects.
  early_fault_.reset();
  was_established_ = false;
  if (current() == state::resolving) {
    cause_ = {};  // Of the last try.
  }
}

void rc_connection::fail_handshake() {
  stop_timer();
  decide_cause(true);
  const error_code code = cause_.code;
  application_data_ = {};
  if (handshake_ != nullptr) {
    engine().complete(*std::exchange(handshake_, nullptr), code);
  }
  engine().complete_all(end_waits_, code);
  const diagnostics cause = current() == state::request_lost ? cause_ : std::exchange(cause_, {});
  owner_.on_handshake_failed(cause);
  if (code != asio::error::operation_aborted) {
    report_failed_handshake(cause);
  }
}

void rc_connection::report_failed_handshake(const diagnostics& cause) {
  engine().count_failed_handshake(cause.code);
  log(engine(), events::handshake_failed, label(), cause);
}

/// After a peer's disconnect, the flush can show whether the unsignalled sends had arrived.
void rc_connection::flush_sends() {
  const error_code& code = cause_.code;
  const bool is_from_peer = code == asio::error::eof && code != queues_.code_for_flush();
  if (id().state() == cm_state::established && !is_from_peer && may_be_caused_by_removal(code)) {
    connector_.id().poll_now();
  }
  queues_.poll_now();
  if (code == asio::error::eof && queues_.flush_can_show_more()) {
    events_.remove(event::sends_settled);
    start_timer(flush_limit);
    queues_.probe_flush();
  } else {
    raise(event::sends_settled);
  }
}

/// On iWARP a halt resets the TCP connection, so an orderly disconnect must come before it. On some
/// iWARP adapters an orderly one waits for the peer, which may be gone, and cannot be cut short.
void rc_connection::disconnect() {
  managed_id& id = connector_.id();
  const bool close_may_block = queues_.traits().destroy_may_block;
  const auto tell_peer = [&] {
    id.disconnect([this](const diagnostics& outcome) {
      post(event::disconnect_answered);
      if (outcome.code) {
        report_missing_answer(outcome.code);
      }
    });
  };
  wakeup_probe_.stop();
  stop_timer();
  if (close_may_block && cause_.code != asio::error::eof) {
    queues_.halt();
    id.close();
  } else if (id.state() != cm_state::established) {
    id.close();
  } else if (!attempt(tell_peer).code) {
    queues_.note_orderly_close();
  } else {
    if (close_may_block) {
      queues_.halt();  // Closing the id would begin a close that waits for the peer.
    }
    id.close();
  }
  queues_.release();
}

void rc_connection::decide_cause(bool is_handshake) noexcept {
  const std::shared_ptr<device_state>& device = info().device;
  const diagnostics& request = queues_.failed_request();
  const ending decided = decide_ending(
      {.first = &cause_,
       .failed_request = request.code && !is_handshake ? &request : nullptr,
       .is_handshake = is_handshake,
       .is_device_removed = !is_handshake && device && device->context_or_null() == nullptr,
       .is_delivery_confirmed = !is_handshake && queues_.is_delivery_confirmed(),
       .has_unproven_sends = queues_.has_unproven_sends(),
       .protocol = owner_.gather_evidence()});
  // Without memory for the text, the code is still right.
  attempt([&] {
    if (decided.report != &cause_) {
      cause_ = decided.report != nullptr ? *decided.report : local_cause(decided.code, {});
    }
    if (is_handshake && (cause_.code == asio::error::eof || cause_.step.empty())) {
      cause_.step = handshake_step().text();
    } else if (!cause_.step.empty() && cause_.step.find(':') == std::string::npos) {
      cause_.step += " for " + peer_.to_string();  // A step below, which names no address.
    }
    if (!decided.detail.empty()) {
      cause_.detail = decided.detail;
    }
    if (decided.close_status == error::undelivered && !lifecycle_.has_protocol() &&
        cause_.code == asio::error::eof && !queues_.has_unfinished_sends()) {
      cause_.detail += "; TCP took every send, but no read was answered to prove their arrival";
    }
    if (cause_.device.empty() && !cause_.step.empty()) {
      cause_.device = info().device_name();
    }
  });
  cause_.code = decided.code;
  close_status_ = decided.close_status;
}

void rc_connection::report_ending() {
  decide_cause(!was_established_);
  queues_.fail_sends(code_for_sends(),
                     cause_.code == asio::error::eof ? error::undelivered : cause_.code);
  queues_.release_receive_buffers();
  engine().complete_all(end_waits_, unless_eof(cause_.code));
  // A plain connection's close also waits for the peer's answer to the disconnect.
  if (close_status_ || lifecycle_.has_protocol()) {
    engine().complete_all(closes_, close_status_);
  }
  if (id().state() == cm_state::closed) {
    raise(event::disconnect_answered);
  } else if (!closes_.empty()) {
    start_timer(options().timeouts.disconnect);
  }
  owner_.on_ended();
}

void rc_connection::report_missing_answer(const error_code& code) {
  if (!closes_.empty()) {
    engine().complete_all(closes_, code);
    cause_.detail += "; every transfer had finished, but the peer did not answer";
  }
}

void rc_connection::release_id() {
  connector_.id().close();
  engine().complete_all(closes_, close_status_);
}

}  // namespace rdmasio::detail
