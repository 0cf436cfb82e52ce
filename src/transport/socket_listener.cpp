#include <algorithm>
#include <boost/asio/ip/v6_only.hpp>
#include <rdmasio/detail/socket_listener.hpp>

#include "cm/cm_id_core.hpp"
#include "core/blocking_operation.hpp"
#include "transport/socket_core.hpp"
#include "transport/socket_options.hpp"

namespace rdmasio::detail {
namespace {

/// Starts `call` with `begin`, and waits for it unless `is_non_blocking`.
template <class Call, class Begin>
void wait_on_listener(Call& call, cm_id_core& listener, bool is_non_blocking, Begin begin) {
  using duration = Call::duration;
  call.run(listener.engine(), listener, begin, is_non_blocking ? duration::zero() : duration::max(),
           [&] {
             listener.requests().cancel(call);
             call.outcome = asio::error::would_block;
           });
}

}  // namespace

socket_listener::socket_listener(std::shared_ptr<const connected_socket> prototype,
                                 const handshake_codec& codec)
    : requests(prototype->get_executor(), codec), prototype_(std::move(prototype)) {}

void socket_listener::require_open(const char* step) const {
  if (!is_open()) {
    fail(asio::error::bad_descriptor, step, {}, "the acceptor is not open");
  }
}

void socket_listener::open(const asio::ip::tcp& protocol) {
  if (is_open()) {
    fail(asio::error::already_open, "open an acceptor");
  }
  opened_as_ = protocol;
}

void socket_listener::bind(const endpoint& local) {
  require_open("bind");
  if (bound_to_ || requests.is_open()) {
    fail(asio::error::invalid_argument, "bind to " + local.to_string(), {}, "it is bound already");
  }
  requests.bind(local, port_space::reliable);
  bound_to_ = local;
  has_told_port_ = false;
}

void socket_listener::listen(int backlog) {
  require_open("listen");
  if (requests.is_open()) {
    return;
  }
  const acceptor_options options{.max_pending = max_pending_for(backlog)};
  const endpoint local = bound_to_.value_or(endpoint(opened_as_.value_or(asio::ip::tcp::v4()), 0));
  // On iWARP, only the listen finds that TCP has the port. Another will do, until this one is
  // known.
  const bool may_move = local.port() == 0 && !has_told_port_;
  if (bound_to_ && !may_move && requests.native_handle() != nullptr) {
    requests.listen_as_bound(options.max_pending);
  } else {
    requests.listen(local, options);
  }
  offer_to_accept_ahead();
}

void socket_listener::listen(const endpoint& local, const acceptor_options& options) {
  requests.listen(local, options);
  offer_to_accept_ahead();
}

void socket_listener::cancel() {
  ++interruptions;
  requests.cancel();
}

void socket_listener::close() {
  ++interruptions;
  requests.close();
  opened_as_.reset();
  bound_to_.reset();
  requests.is_v6_only_.reset();
  is_non_blocking_ = false;
  requests.core().locked([this] { inherited_.reset(); });
}

endpoint socket_listener::local_endpoint() const {
  require_open("ask for the local address");
  has_told_port_ = true;
  return opened_as_ && !bound_to_ && !requests.is_open() ? endpoint(*opened_as_, 0)
                                                         : requests.local_endpoint();
}

// ---- Options ----

std::shared_ptr<const option_list> socket_listener::inherited() const {
  static const option_list none;
  auto list = requests.core().locked([this] { return inherited_; });
  return list ? list : std::shared_ptr<const option_list>(list, &none);
}

template <class Use>
void socket_listener::with_sample(Use use) const {
  require_open("use a socket option");
  const std::shared_ptr<const option_list> options = inherited();
  cm_id_core& listener = requests.core();
  listener.locked([&] {
    const std::unique_ptr<socket_core> sample(prototype_->make_core(listener.engine()));
    for (const socket_option& each : *options) {
      detail::set_option(*sample, each);
    }
    use(*sample);
  });
}

void socket_listener::set_option(socket_option option) {
  check_inheritable(option);
  with_sample([&](socket_core& sample) { detail::set_option(sample, option); });
  if (check_v6_only(option, bound_to_ || requests.is_open())) {
    asio::ip::v6_only value;
    option.copy_to(value, asio::ip::tcp::v6());
    requests.is_v6_only_ = value.value();
  }
  auto changed = std::make_shared<option_list>(*inherited());
  remember(*changed, std::move(option));
  requests.core().locked([&] { inherited_ = std::move(changed); });
  offer_to_accept_ahead();
}

void socket_listener::get_option(socket_option& option) const {
  with_sample([&](socket_core& sample) { detail::get_option(sample, option); });
}

void socket_listener::non_blocking(bool mode) {
  require_open("change the blocking mode");
  is_non_blocking_ = mode;
}

// ---- Accepting ----

void socket_listener::offer_to_accept_ahead() {
  if (!may_accept_ahead_ || !requests.is_open()) {
    return;
  }
  const auto accept = [prototype = prototype_, options = inherited()](
                          io_engine& engine, std::unique_ptr<managed_id>& id) -> core* {
    socket_core* const made =
        prototype->make_core_for(engine, id, queue_creation::at_once, *options);
    try {
      made->accept_in_background(nullptr);
    } catch (...) {
      made->destroy();
      throw;
    }
    made->note_accepted_ahead();
    return made;
  };
  const auto early = std::make_shared<const early_acceptor>(accept);
  cm_id_core& listener = requests.core();
  listener.locked([&] { listener.requests().accept_ahead_with(early); });
  early_acceptor_ = early;
}

void socket_listener::stop_accepting_ahead() noexcept {
  if (may_accept_ahead_.exchange(false)) {
    early_acceptor_.reset();
  }
}

void socket_listener::note_target(const asio::any_io_executor& executor) {
  if (&asio::query(executor, asio::execution::context) != prototype_->io_.context) {
    stop_accepting_ahead();
  }
}

connected_socket::admission socket_listener::admit(connected_socket& peer,
                                                   connection_request request) const {
  return peer.admit(std::move(request), queue_creation::may_wait_for_accept, *inherited());
}

void socket_listener::accept(connected_socket& peer, error_code* ec) {
  if (peer.is_open()) {
    report({asio::error::already_open, "accept"}, ec);
    return;
  }
  cm_id_core& listener = requests.core();
  note_target(peer.get_executor());
  for (;;) {
    blocking_wait<connection_request> next;
    wait_on_listener(next, listener, is_non_blocking_, [&] { listener.requests().take(next); });
    next.report(ec);
    if (next.outcome) {
      return;
    }
    auto [failure, lacks_queues, is_misplaced] = admit(peer, std::move(std::get<0>(next.results)));
    if (!failure.code && lacks_queues) {
      blocking_wait<> queues;
      socket_core& socket = peer.core();
      queues.run(socket.engine(), socket, [&] { socket.accept_in_background(&queues); });
      failure = queues.outcome ? peer.diagnostics() : diagnostics();
    }
    if (!failure.code || is_misplaced) {
      report(failure, ec);
      return;
    }
    note_refusal(failure, lacks_queues);
  }
}

void socket_listener::wait(asio::socket_base::wait_type what, error_code* ec) const {
  cm_id_core& listener = requests.core();
  blocking_wait<> call;
  wait_on_listener(call, listener, is_non_blocking_, [&] {
    require_read_wait(what);
    listener.requests().wait_for_request(call);
  });
  call.report(ec);
}

void socket_listener::start_wait(operation& op, asio::socket_base::wait_type what) const {
  cm_id_core& listener = requests.core();
  listener.start(op, [&] {
    require_read_wait(what);
    listener.requests().wait_for_request(op);
  });
}

}  // namespace rdmasio::detail
