#include "service/any_stream_state.hpp"

#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <rdmasio/cm_id.hpp>

#include "cm/local_addresses.hpp"
#include "core/timeout_expiry.hpp"
#include "service/address_use.hpp"
#include "service/posting_timer.hpp"
#include "service/shared_port.hpp"
#include "service/tcp_state.hpp"

namespace rdmasio::detail {
namespace {

address_list addresses_of(const destination& to) {
  if (!to.shared_port) {
    return to.addresses;
  }
  if (is_for_tcp_alone(without_wildcard(*to.shared_port))) {
    return {*to.shared_port, scheme::tcp};
  }
  const std::string where = endpoint(*to.shared_port).to_string();
  return address_list({{scheme::rdma, where}, {scheme::tcp, where}});
}

/// An iWARP request is a TCP connect, so a server's TCP listener would take it for a client.
asio::awaitable<void> refuse_iwarp(endpoint where) {
  cm_id probe(co_await asio::this_coro::executor);
  co_await probe.async_resolve_address(where, asio::use_awaitable);
  if (const device found = probe.device(); found.transport() == transport::iwarp) {
    fail(error::not_supported, {}, found.name(),
         "iWARP cannot share a port with TCP; give each a port of its own in an address list");
  }
}

}  // namespace

/// The RDMA and TCP sockets that a connect tries. The one that connects moves into the
/// `any_stream`.
struct any_stream_state::candidate final : dial_target {
  /// A blocking connect dials on a context of its own, `dialling`. It cannot move a `stream` from
  /// there, so that makes a blocking connect too.
  candidate(const any_stream_state& owner, const destination& to,
            const asio::any_io_executor& dialling)
      : blocks(dialling != owner.executor_),
        shares_port(to.shared_port.has_value()),
        settings(owner.settings_),
        rdma(owner.executor_, options_for(owner.options_)),
        tcp(dialling) {}

  [[nodiscard]] stream_options options_for(any_stream_options options) const {
    std::chrono::milliseconds& limit = options.rdma.timeouts.handshake;
    limit = blocks ? std::min(limit, options.connect_timeout) : limit;
    return options.rdma;
  }

  template <class Socket>
  void prepare(Socket& socket, const asio::ip::tcp& protocol) const {
    socket.open(protocol);
    set_options(socket, settings.options);
    if (settings.local) {
      socket.bind(*settings.local);
    }
  }

  /// A TCP socket that is bound to the IPv6 wildcard reaches IPv4 only by a mapped address.
  [[nodiscard]] asio::ip::tcp::endpoint tcp_address_of(const endpoint& where) const {
    if (where.family() == address_family::ipv4 && settings.local &&
        settings.local->family() == address_family::ipv6) {
      return {asio::ip::make_address_v6(asio::ip::v4_mapped, where.address().to_v4()),
              where.port()};
    }
    return where;
  }

  asio::awaitable<void> connect(scheme over, endpoint where) override {
    if (over == scheme::tcp) {
      reserve_timer(rdma.get_executor());  // For its close.
      const asio::ip::tcp::endpoint target = tcp_address_of(where);
      prepare(tcp, target.protocol());
      close_on_exec(tcp.native_handle());
      co_await tcp.async_connect(target, asio::use_awaitable);
      co_return;
    }
    if (shares_port) {
      co_await refuse_iwarp(where);
    }
    prepare(rdma, asio::ip::tcp::v4());
    if (blocks) {
      rdma.connect(where);
    } else {
      co_await rdma.async_connect(where, asio::use_awaitable);
    }
  }

  void abort() override {
    rdma.abort();
    reset(tcp);
  }

  [[nodiscard]] diagnostics explanation() const override { return rdma.diagnostics(); }
  [[nodiscard]] rejection last_rejection() const override { return rdma.rejection(); }

  bool blocks;
  bool shares_port;
  early_settings settings;
  stream rdma;
  tcp_socket tcp;
};

void any_stream_state::take(stream socket) {
  set_options(socket, settings_.options);
  if (settings_.is_non_blocking) {
    socket.non_blocking(true);
  }
  if (expiry_) {
    socket.expires_at(*expiry_);
  }
  rdma.store(&rdma_.emplace(std::move(socket)), std::memory_order_release);
}

void any_stream_state::take(tcp_socket socket) {
  error_code has_left;
  tcp_peer_ = socket.remote_endpoint(has_left);
  forks_ = {};
  tune(socket, options_.rdma.timeouts.keepalive);
  set_options(socket, settings_.options);
  if (settings_.is_non_blocking) {
    socket.non_blocking(true);
  }
  make_core<tcp_output_watch>(output_watch_, executor_, socket.native_handle(),
                              options_.rdma.timeouts);
  make_core<tcp_meter>(meter_, executor_, &directions, endpoint(socket.local_endpoint(has_left)),
                       tcp_peer_);
  tcp.store(&tcp_.emplace(std::move(socket)), std::memory_order_release);
}

void any_stream_state::take(candidate& connected) {
  if (connected.tcp.is_open()) {
    take(moved_to(executor_, std::move(connected.tcp)));
  } else {
    take(std::move(connected.rdma));
  }
}

// ---- Connecting ----

void any_stream_state::require_unconnected() const {
  if (has_socket() || has_waiter()) {
    fail(has_socket() ? asio::error::already_connected : asio::error::already_started, "connect");
  }
}

dial_plan any_stream_state::begin_dialling(const destination& to) {
  passed_over.clear();
  refusal = {};
  was_cancelled_ = false;
  if (to.shared_port && !settings_.opened_as) {
    settings_.opened_as = to.shared_port->protocol();  // As a `stream` does.
  }
  dial_plan plan{addresses_of(to), options_.connect_timeout};
  check_addresses(plan.addresses, purpose::connect, true);
  if_cancelled_ = {asio::error::operation_aborted,
                   step_for(purpose::connect, plan.addresses.to_string()),
                   {},
                   "it had not begun yet"};
  plan.on_failure = [self = shared_from_this(), number = ++connects_](const dial_failure& each) {
    self->note(number, each);
  };
  plan.before_step = [self = shared_from_this(), number = connects_](const dial_step& step) {
    self->note(number, step);
    return step_verdict::go;
  };
  return plan;
}

diagnostics any_stream_state::start_connect(operation& op, const destination& to) {
  const std::scoped_lock lock(mutex);
  if (diagnostics refused = attempt([this] { require_unconnected(); }); refused.code) {
    return refused;
  }
  failure_ = attempt([&] {
    dial_plan plan = begin_dialling(to);
    if (expiry_ && *expiry_ <= std::chrono::steady_clock::now()) {
      fail(asio::error::timed_out, if_cancelled_.step, {}, "the expiry has passed");
    }
    const auto target = std::make_shared<candidate>(*this, to, executor_);
    plan.expiry = expiry_;
    plan.on_done = [self = shared_from_this(), number = connects_,
                    target](const address_list::entry* reached) {
      self->finish(number, reached != nullptr ? target.get() : nullptr);
    };
    address_list peers = plan.addresses;
    const auto job = std::make_shared<dialler>(executor_, target, std::move(plan));
    stop_dialling_ = [executor = executor_,
                      stop = if_alive(job->weak_from_this(), &dialler::cancel)] {
      asio::post(executor, stop);
    };
    waiters_.emplace(executor_);
    waiters_->on_cancellation(
        [this, &engine = *io_engine::of(executor_), peers = std::move(peers)] {
          if (is_timeout_expiring()) {
            attempt([&] {
              report_failed_connect(engine, peers.to_string(), {asio::error::timed_out});
            });
          }
          was_cancelled_ = true;
          stop_dialling_();
        });
    job->start();
    waiters_->join(op, nothing_);
  });
  return failure_;
}

void any_stream_state::connect(const destination& to) {
  std::unique_lock lock(mutex);
  require_unconnected();
  failure_ = attempt([&] {
    dial_plan plan = begin_dialling(to);
    const std::string step = if_cancelled_.step;
    asio::io_context own(1);
    const auto target = std::make_shared<candidate>(*this, to, own.get_executor());
    bool is_connected = false;
    plan.on_done = [&](const address_list::entry* reached) { is_connected = reached != nullptr; };
    std::make_shared<dialler>(own.get_executor(), target, std::move(plan))->start();
    lock.unlock();
    {
      const scope_exit lock_again([&lock] { lock.lock(); });
      own.run();
    }
    if (!is_connected) {
      throw diagnosed_error(summary_of(passed_over, step));
    }
    take(*target);
  });
  report(failure_, nullptr);
}

void any_stream_state::note(unsigned number, const dial_step& step) {
  const std::scoped_lock lock(mutex);
  if (number == connects_ && !was_cancelled_) {
    if_cancelled_.detail = "it was waiting for " + step.awaited();
    for (const diagnostics& each : passed_over) {
      if_cancelled_.detail += "; " + each.message();
    }
  }
}

void any_stream_state::note(unsigned number, const dial_failure& each) {
  const std::scoped_lock lock(mutex);
  if (number == connects_) {
    if (each.entry.scheme == scheme::tcp || each.has_timed_out) {
      each.report_to(*io_engine::of(executor_));
    }
    passed_over.push_back(each.cause);
    if (each.refusal) {
      refusal = each.refusal;
    }
  }
}

void any_stream_state::finish(unsigned number, candidate* connected) {
  const std::scoped_lock lock(mutex);
  if (number != connects_ || !waiters_ || waiters_->size() == 0) {
    return;
  }
  if (connected == nullptr && passed_over.empty()) {
    failure_ = {asio::error::no_memory};  // There was none for the cause either.
  } else if (connected == nullptr) {
    failure_ = summary_of(passed_over, if_cancelled_.step);
  } else {
    waiters_->serve_first([&](no_result& /*unused*/) {
      failure_ = attempt([&] { take(*connected); });
      return !failure_.code;
    });
  }
  if (failure_.code) {
    waiters_->fail_all(failure_);
  }
}

void any_stream_state::cancel_connect() {
  const std::scoped_lock lock(mutex);
  if (waiters_ && has_waiter()) {
    was_cancelled_ = true;
    waiters_->finish_all(asio::error::operation_aborted);
    attempt(stop_dialling_);
  }
}

diagnostics any_stream_state::connect_failure() {
  const std::scoped_lock lock(mutex);
  return was_cancelled_ ? if_cancelled_ : failure_;
}

bool any_stream_state::is_connecting() {
  const std::scoped_lock lock(mutex);
  return has_waiter();
}

bool any_stream_state::is_open_without_socket() {
  const std::scoped_lock lock(mutex);
  return !has_socket() && (has_waiter() || settings_.opened_as);
}

// ---- Settings ----

bool any_stream_state::change_settings(const std::function<void(early_settings&)>& change) {
  const std::scoped_lock lock(mutex);
  if (!has_socket()) {
    change(settings_);
  }
  return !has_socket();
}

early_settings any_stream_state::settings() {
  const std::scoped_lock lock(mutex);
  return settings_;
}

void any_stream_state::set_expiry(std::optional<time_point> when) {
  const std::scoped_lock lock(mutex);
  if (!has_socket() && has_waiter()) {
    return;
  }
  expiry_ = when;
  if (rdma_) {
    when ? rdma_->expires_at(*when) : rdma_->expires_never();
  }
  for (tcp_direction& way : directions) {
    way.expiry = way.pending == 0 ? when : way.expiry;
  }
}

// ---- Ending ----

std::string any_stream_state::tcp_peer() const {
  return tcp_peer_.port() != 0 ? "tcp://" + tcp_peer_.to_string() : "a peer over TCP";
}

tcp_ending& any_stream_state::ending() {
  if (!ending_) {
    make_core<tcp_ending>(ending_, executor_, tcp.load()->native_handle(), tcp_peer(),
                          &has_shut_down);
  }
  return static_cast<tcp_ending&>(*ending_);
}

void any_stream_state::with_ending(const std::function<void(tcp_ending&)>& use) {
  if (ending_) {
    ending_->locked([&] { use(static_cast<tcp_ending&>(*ending_)); });
  }
}

void any_stream_state::stop_watching_output() noexcept {
  if (!output_watch_->engine().is_abandoned()) {
    output_watch_->locked([this] { output_watch_->close(); });
  }
}

void any_stream_state::report_tcp_end(const error_code& unless_lost) noexcept {
  if (!meter_->engine().is_abandoned()) {
    tcp_socket& socket = *tcp.load();
    const auto fault =
        socket.is_open() ? ending_of(socket.native_handle(), has_shut_down) : std::nullopt;
    meter_->locked([&] { meter().end(fault.value_or(error_code()), unless_lost); });
  }
}

void any_stream_state::start_tcp_close(operation& op) {
  if (diagnostics shortage = attempt([this] { std::ignore = ending(); }); shortage.code) {
    complete_at_once(bind_to_engine(executor_), op, std::move(shortage));
    return;
  }
  stop_watching_output();
  tcp_ending& closing = ending();
  const bool is_shared = spares_others_ && may_be_handed_on();
  closing.start(op, [&] {
    tcp.load()->release();
    closing.close_in_order(&op, meter(), options_.rdma.timeouts.close, is_shared);
  });
}

void any_stream_state::abort_tcp() {
  stop_watching_output();
  report_tcp_end(asio::error::operation_aborted);
  with_ending([](tcp_ending& each) {
    each.abort();
    each.close();
  });
  if (forks_.is_in_child() && !has_child_written_) {
    // The option that makes a close reset would also apply to the parent's.
    error_code ignored;
    std::ignore = tcp.load()->close(ignored);
  } else {
    reset(*tcp.load());
  }
}

/// Whether another process may share the socket, and be about to serve it.
bool any_stream_state::may_be_handed_on() const {
  return forks_.has_forked() ||
         (!has_written_ && unacknowledged_bytes(tcp.load()->native_handle(), has_shut_down) == 0);
}

void any_stream_state::close_tcp_in_background(bool may_linger) {
  tcp_socket& socket = *tcp.load();
  io_engine& engine = output_watch_->engine();
  if (!socket.is_open() || may_be_handed_on()) {
    return;
  }
  tcp_socket::linger lingering;
  if (may_linger) {
    socket.get_option(lingering);
  }
  const bool has_context =
      output_watch_->locked([&] { return static_cast<bool>(engine.executor()); });
  if (has_context && (!lingering.enabled() || lingering.timeout() != 0)) {
    tcp_ending& closing = ending();
    closing.locked([&] {
      socket.release();
      closing.close();
      closing.close_in_order(nullptr, meter(), options_.rdma.timeouts.close, false);
      closing.linger(std::chrono::seconds(lingering.enabled() ? lingering.timeout() : 0));
    });
  }
}

void any_stream_state::close(bool may_linger) noexcept {
  cancel_connect();
  if (tcp_) {
    stop_watching_output();
    attempt([&] { close_tcp_in_background(may_linger); });
    report_tcp_end(asio::error::eof);
  }
  ending_.reset();
  if (rdma_ && may_linger) {
    rdma_->close();
  }
  rdma_.reset();
  if (tcp_) {
    // `tcp_` itself must live as long as this state, because `tcp_cancellation` refers to it.
    tcp_socket closed(std::move(*tcp_));
    if (error_code ignored; may_linger) {
      std::ignore = closed.close(ignored);
    }
  }
}

}  // namespace rdmasio::detail
