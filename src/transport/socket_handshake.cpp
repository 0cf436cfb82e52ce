#include <algorithm>
#include <utility>

#include "transport/socket_core.hpp"

namespace rdmasio::detail {
namespace {

using namespace std::chrono_literals;
using wire_phase = connection_core::phase;

constexpr auto first_greeting_pause = 10ms;
constexpr auto longest_greeting_pause = 1000ms;

/// A stock client sends nothing until its application does, so its server cannot wait for it.
constexpr auto rsocket_client_wait = 100ms;

constexpr std::uint8_t most_connect_tries = 5;

connection_options with_own_limits(connection_options options, const socket_timeouts& timeouts) {
  options.parameters.not_ready_retries = 7;
  options.timeouts.handshake = timeouts.handshake;
  options.timeouts.disconnect = timeouts.close;
  return options;
}

}  // namespace

void check_socket_options(const socket_timeouts& timeouts,
                          const connection_parameters& parameters) {
  check_parameters(parameters);
  if (timeouts.handshake <= 0ms || timeouts.close <= 0ms || timeouts.keepalive < 0ms) {
    fail(error::invalid_option, "check the timeouts", {},
         "handshake and close must be above zero, and keepalive not below");
  }
}

socket_core::socket_core(io_engine& engine, const handshake_codec& codec,
                         const socket_timeouts& timeouts, const connection_options& options)
    : core(engine),
      codec_(codec),
      timeouts_(timeouts),
      connection_(engine, with_own_limits(options, timeouts)) {
  connection_.serve(*this, *this);
}

const connection_info& socket_core::peer_info() const {
  if (control_ == nullptr) {
    refuse_unusable("ask about the connection");
  }
  return connection_.id().info();
}

diagnostics socket_core::describe(error_code code, std::string_view what,
                                  std::string detail) const {
  return {code, fmt::format("{} {}", what, peer_.to_string()),
          connection_.id().info().device_name(), std::move(detail)};
}

void socket_core::connect(operation& op, const endpoint& server, asio::const_buffer data) {
  if (phase_ != phase::idle) {
    const std::string step = "connect to " + server.to_string();
    if (phase_ == phase::requested) {
      fail(error::wrong_state, step, {}, "this is a server's side; call async_accept");
    }
    fail(handshake_ != nullptr || is_closing_ ? asio::error::already_started
                                              : asio::error::already_connected,
         step);
  }
  application_data_ = copy_of(data);
  rejection_ = {};
  peer_ = server;
  is_client_ = true;
  connect_tries_ = 1;
  connection_.resolve(nullptr, server);
  begin_handshake(&op, phase::resolving);
}

void socket_core::adopt(std::unique_ptr<managed_id>& child, queue_creation when) {
  const connection_info& info = child->info();
  peer_ = info.addresses.remote;
  is_client_ = false;
  // A client must not be able to make this throw: that is for the accept to report.
  if (diagnostics problem = codec_.reject_if_incompatible(engine(), *child); problem.code) {
    ending_ = std::move(problem);
  } else if (when == queue_creation::may_wait_for_accept && info.traits().commands_sleep) {
    connection_.adopt_without_queues(child);
  } else {
    connection_.adopt(child, [&] { control_ = &negotiate(info); });
  }
  phase_ = phase::requested;
}

void socket_core::accept(operation* op, asio::const_buffer data) {
  if (phase_ != phase::requested) {
    fail(handshake_ != nullptr ? error_code(asio::error::already_started) : error::wrong_state,
         "accept", {}, "there is no request that waits for an answer");
  }
  if (ending_.code || connection_.current_phase() != wire_phase::requested) {
    diagnostics cause = ending_.code ? ending_ : connection_.explanation();
    start_over();
    throw diagnosed_error(std::move(cause));
  }
  codec_.check_length(connection_.id().info(), data, &private_data_limits::accept,
                      {"accept", peer_});
  if (lacks_queues()) {
    application_data_ = copy_of(data);
    connection_.create_queues_for_request();
    begin_handshake(op, phase::resolving);
    return;
  }
  connection_.accept(nullptr, asio::buffer(hello(data)));
  is_usable_ = op == nullptr;
  begin_handshake(op, phase::shaking_hands);
}

void socket_core::accept_in_background(operation& op) {
  accepts_in_background_ = true;
  accept(&op, {});
}

void socket_core::start_accepting() {
  control_ = &negotiate(connection_.id().info());
  phase_ = phase::shaking_hands;
  connection_.accept(nullptr, asio::buffer(hello(asio::buffer(application_data_))));
  if (std::exchange(accepts_in_background_, false)) {
    is_usable_ = true;
    engine().complete(*std::exchange(handshake_, nullptr));
  }
}

void socket_core::begin_handshake(operation* op, phase first) {
  handshake_ = op;
  phase_ = first;
  // The connection below has the same limit for each step, and this one covers them all.
  or_end([this] {
    handshake_limit_.set(engine(), timeouts_.handshake, [this] {
      end(describe(asio::error::timed_out, is_client_ ? "connect to" : "accept",
                   fmt::format("{} within the handshake timeout, {} ms",
                               connection_.id().missing_answer(), timeouts_.handshake.count())));
    });
  });
}

void socket_core::advance_handshake() {
  const wire_phase below = connection_.current_phase();
  if (below == wire_phase::closed) {
    on_handshake_refused();
  } else if (below >= wire_phase::connected) {
    on_established();
  } else if (below == wire_phase::resolved && phase_ == phase::resolving) {
    start_connecting();
  } else if (below == wire_phase::requested && phase_ == phase::resolving) {
    start_accepting();
  }
}

void socket_core::start_connecting() {
  const asio::const_buffer data = asio::buffer(application_data_);
  codec_.check_length(connection_.id().info(), data, &private_data_limits::connect,
                      {"connect to", peer_});
  phase_ = phase::shaking_hands;
  connection_.connect(nullptr, peer_, asio::buffer(hello(data)));
}

void socket_core::on_handshake_refused() {
  diagnostics cause = connection_.explanation();
  const connection_info& info = connection_.id().info();
  // A stock server speaks as soon as it has replied.
  if (is_client_ && phase_ == phase::shaking_hands && info.traits().early_data_fails_connect &&
      cause.code == asio::error::invalid_argument && ++connect_tries_ <= most_connect_tries) {
    connection_.close();
    forget();
    phase_ = phase::resolving;
    connection_.resolve(nullptr, peer_);
    return;
  }
  rejection_ = handshake_codec::unwrap(info.rejection);
  if (handshake_codec::is_incompatibility(rejection_)) {
    cause.code = error::protocol_error;
    cause.detail = "the server speaks another protocol; rejection().data() has its words";
  }
  end(std::move(cause));
}

void socket_core::on_established() {
  if (is_client_) {
    const connection_info& info = connection_.id().info();
    if (std::string problem = codec_.validate(info); !problem.empty()) {
      throw diagnosed_error(describe(error::protocol_error, "connect to", std::move(problem)));
    }
    control_ = &negotiate(info);
  }
  phase_ = phase::greeting;
  may_speak_ = is_client_;
  if (queues().link.traits->any_side_speaks_first || (is_client_ && peer_is_rsocket_)) {
    become_open();
  } else if (is_client_) {
    greet(first_greeting_pause);
  } else if (peer_is_rsocket_) {
    prompt_.set(engine(), rsocket_client_wait, [this] {
      heard_ = true;
      look_again();
    });
  }
}

/// On iWARP the client must speak first, and Soft-iWARP may leave that unread until more follows.
void socket_core::greet(std::chrono::milliseconds pause) {
  control_->request_ping();
  look_again();
  prompt_.set(engine(), pause,
              [this, pause] { greet(std::min(2 * pause, longest_greeting_pause)); });
}

void socket_core::become_open() {
  handshake_limit_.cancel();
  watch_for_silence();
  phase_ = phase::open;
  may_speak_ = true;
  is_usable_ = !is_closing_;
  application_data_ = {};
  if (handshake_ != nullptr) {
    engine().complete(*std::exchange(handshake_, nullptr));
  }
}

void socket_core::fail_handshake(diagnostics cause) {
  const error_code code = cause.code;
  start_over();
  record(cause);
  if (handshake_ != nullptr) {
    engine().complete(*std::exchange(handshake_, nullptr), code);
  }
  engine().complete_all(end_waits_, code);
  update_work();
}

void socket_core::start_over() noexcept {
  connection_.close();
  control_ = nullptr;
  forget();
  handshake_limit_.cancel();
  close_limit_.cancel();
  prompt_.cancel();
  application_data_ = {};
  ending_ = {};
  phase_ = phase::idle;
  is_usable_ = may_speak_ = peer_is_rsocket_ = heard_ = accepts_in_background_ = false;
}

}  // namespace rdmasio::detail
