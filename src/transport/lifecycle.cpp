#include "transport/lifecycle.hpp"

#include <boost/assert.hpp>

namespace rdmasio::detail {

lifecycle::actions lifecycle::on(event what) noexcept {
  if (what == event::reset) {
    BOOST_ASSERT(state_ <= state::request_lost || state_ >= state::disconnecting);
    *this = lifecycle(has_protocol_);
    return {action::stop_timer, action::drop_native_objects, action::discard_attempt,
            action::forget};
  }
  if (state_ <= state::requested) {
    return before_handshake(what);
  }
  if (state_ <= state::greeting) {
    return in_handshake(what);
  }
  return state_ <= state::flushing ? connected(what) : after_end(what);
}

lifecycle::actions lifecycle::go(state next, actions to_do) noexcept {
  state_ = next;
  return to_do;
}

/// A timeout is an abort with a cause of its own.
lifecycle::actions lifecycle::time_out(action note) noexcept {
  actions to_do = on(event::abort);
  to_do.insert(to_do.begin(), note);
  return to_do;
}

lifecycle::actions lifecycle::before_handshake(event what) noexcept {
  const bool may_resolve = state_ <= state::request_lost || state_ == state::resolved;
  const bool has_request = state_ >= state::requested_without_queues;
  switch (what) {
    case event::resolve:
    case event::connect:
      if (!may_resolve) {
        return {};
      }
      connects_when_resolved_ = what == event::connect;
      tries_ = 1;
      return go(state::resolving, {action::drop_native_objects, action::discard_attempt,
                                   action::start_handshake_timer, action::resolve});
    case event::connect_resolved:
      if (state_ != state::resolved) {
        return {};
      }
      connects_when_resolved_ = true;
      return go(state::handshaking, {action::start_handshake_timer, action::send_request});
    case event::queues_ready:
      if (state_ != state::resolving) {
        return {};
      }
      return connects_when_resolved_
                 ? go(state::handshaking, {action::send_request})
                 : go(state::resolved, {action::stop_timer, action::complete_handshake});
    case event::adopt:
      return state_ == state::closed ? go(state::requested) : actions();
    case event::adopt_without_queues:
      return state_ == state::closed ? go(state::requested_without_queues) : actions();
    case event::accept:
    case event::accept_in_background:
      if (!has_request) {
        return {};
      }
      accepts_in_background_ = what == event::accept_in_background;
      return state_ == state::requested
                 ? go(state::handshaking, {action::start_handshake_timer, action::send_reply})
                 : go(state::creating_queues,
                      {action::start_handshake_timer, action::create_queues});
    case event::failed:
    case event::abort:
      if (has_request) {
        return go(state::request_lost,
                  {action::drop_native_objects, action::discard_attempt, action::fail_handshake});
      }
      return state_ >= state::resolving ? fail_handshake() : actions();
    case event::timeout:
      return state_ == state::resolving ? time_out(action::note_handshake_timeout) : actions();
    default:
      return {};
  }
}

lifecycle::actions lifecycle::in_handshake(event what) noexcept {
  const bool is_handshaking = state_ == state::handshaking;
  switch (what) {
    case event::queues_ready:
      return state_ == state::creating_queues ? go(state::handshaking, {action::send_reply})
                                              : actions();
    case event::reply_sent:
      if (!is_handshaking || !accepts_in_background_) {
        return {};
      }
      is_in_use_ = true;
      return {action::complete_handshake};
    case event::data_too_long:
      // A plain client stays resolved, so that the application can ask for the limit.
      if (!is_handshaking) {
        return {};
      }
      return has_protocol_ ? in_handshake(event::abort)
                           : go(state::resolved, {action::stop_timer, action::refuse_data});
    case event::port_taken:
      return retry(max_tries_for_port);
    case event::peer_spoke_early:
      return retry(max_tries_for_early_data);
    case event::established:
      if (!is_handshaking) {
        return {};
      }
      if (has_protocol_) {
        return go(state::greeting, {action::start_transfers});
      }
      is_in_use_ = true;
      return go(state::open,
                {action::stop_timer, action::complete_handshake, action::start_transfers});
    case event::peer_heard:
      return state_ == state::greeting ? become_open() : actions();
    case event::close:
      closes_when_open_ = is_in_use_;
      return {};
    case event::timeout:
      return time_out(action::note_handshake_timeout);
    case event::failed:
    case event::abort:
      if (!is_in_use_) {
        return fail_handshake();
      }
      if (state_ == state::greeting) {
        return connected(what);
      }
      return go(state::ended,
                {action::stop_timer, action::drop_native_objects, action::report_ending});
    default:
      return {};
  }
}

lifecycle::actions lifecycle::retry(std::uint8_t max_tries) noexcept {
  if (state_ != state::handshaking || !connects_when_resolved_ || tries_ >= max_tries) {
    return in_handshake(event::failed);
  }
  ++tries_;
  return go(state::resolving,
            {action::drop_native_objects, action::discard_attempt, action::resolve});
}

/// The object can then connect again. A plain connection keeps its domain and what it has learnt,
/// so that its receives stay queued and the rejection can be read.
lifecycle::actions lifecycle::fail_handshake() noexcept {
  *this = lifecycle(has_protocol_);
  actions to_do{action::drop_native_objects, action::discard_attempt, action::fail_handshake};
  if (has_protocol_) {
    to_do.push_back(action::forget);
  }
  return to_do;
}

lifecycle::actions lifecycle::become_open() noexcept {
  is_in_use_ = true;
  return closes_when_open_ ? go(state::closing, {action::start_close_timer, action::notify_open})
                           : go(state::open, {action::stop_timer, action::complete_handshake,
                                              action::notify_open});
}

lifecycle::actions lifecycle::connected(event what) noexcept {
  BOOST_ASSERT(is_in_use_);
  switch (what) {
    case event::close:
      if (state_ != state::open) {
        return {};
      }
      return has_protocol_ ? go(state::closing, {action::start_close_timer})
                           : go(state::draining, {action::start_close_timer, action::drain_sends});
    case event::close_exchanged:
      return state_ == state::closing ? go(state::draining, {action::drain_sends}) : actions();
    case event::sends_settled:
      return state_ >= state::draining ? end() : actions();
    case event::failed:
      return state_ != state::flushing ? go(state::flushing, {action::flush_sends}) : actions();
    case event::timeout:
      if (state_ == state::flushing) {
        return end();
      }
      return state_ != state::open ? time_out(action::note_close_timeout) : actions();
    case event::abort:
      return end();
    default:
      return {};
  }
}

lifecycle::actions lifecycle::end() noexcept {
  return go(state::disconnecting, {action::disconnect, action::report_ending});
}

lifecycle::actions lifecycle::after_end(event what) noexcept {
  if (state_ == state::ended) {
    return {};
  }
  switch (what) {
    case event::disconnect_answered:
      return go(state::ended, {action::stop_timer, action::release_id});
    case event::timeout:
      return go(state::ended, {action::report_missing_answer, action::release_id});
    default:
      return {};
  }
}

}  // namespace rdmasio::detail
