#include <boost/asio/post.hpp>
#include <deque>
#include <mutex>
#include <rdmasio/any_stream.hpp>

#include "cm/request_queue.hpp"
#include "core/log.hpp"
#include "service/address_use.hpp"
#include "service/any_stream_state.hpp"
#include "service/failure_report.hpp"
#include "service/listener_set.hpp"
#include "service/shared_port.hpp"
#include "service/wait_queue.hpp"
#include "transport/socket_options.hpp"

namespace rdmasio {

using any_acceptor = basic_acceptor<any_stream>;
using detail::arrival;

/// It exists while the acceptor is open. Until it has `listeners`, only the acceptor uses it.
class any_acceptor::state : public std::enable_shared_from_this<state> {
 public:
  state(const executor_type& executor, const protocol_type& protocol, any_acceptor_options options)
      : sample(executor, options.socket.rdma),
        executor_(executor),
        options_(std::move(options)),
        waiters_(executor),
        watchers_(executor),
        may_accept_ahead_(!options_.admit) {
    sample.open(protocol);
  }

  void bind(const endpoint& local) {
    if (bound || listeners) {
      detail::fail(boost::asio::error::invalid_argument, "bind to " + local.to_string(), {},
                   "it is bound already");
    }
    bound = detail::bind_shared_port(executor_, local, inherited_);
  }

  void listen(const address_list& addresses) {
    serve(std::make_shared<detail::listener_set>(executor_, addresses, rdma_maker(),
                                                 options_.listening, true));
  }

  void listen(int backlog) {
    if (listeners) {
      return;
    }
    if (!bound) {
      bound = detail::bind_shared_port(executor_, sample.local_endpoint(), inherited_);
    }
    if (error_code failure; bound->listen(backlog, failure)) {
      detail::fail(failure, "listen on tcp://" + endpoint(bound->local_endpoint()).to_string());
    }
    acceptor_options limits = options_.listening;
    if (limits.max_pending == acceptor_options().max_pending) {
      limits.max_pending = detail::max_pending_for(backlog);
    }
    serve(std::make_shared<detail::listener_set>(std::move(*bound), rdma_maker(), limits));
    bound.reset();
  }

  void set_option(detail::socket_option option) {
    detail::check_v6_only(option, bound || listeners);
    sample.set_option(detail::erased_option{option});
    const std::scoped_lock lock(options_mutex_);
    detail::remember(inherited_, std::move(option));
  }

  void start_accept(detail::operation& op, any_stream& result) {
    note_target(result);
    const std::scoped_lock lock(mutex_);
    waiters_.join(op, result);
    hand_out();
  }

  void start_wait(detail::operation& op) {
    const std::scoped_lock lock(mutex_);
    watchers_.join(op, nothing_);
    hand_out();
  }

  /// These block, and throw a failure.
  void accept(any_stream& result) {
    note_target(result);
    until_arrival([&] { return fill(result); });
  }
  void wait() {
    until_arrival([] { return true; });
  }

  void cancel() {
    const std::scoped_lock lock(mutex_);
    abort_waits();
    if (listeners) {
      hand_out();
    }
  }

  void close() {
    if (listeners) {
      listeners->close();
    }
    const std::scoped_lock lock(mutex_);
    abort_waits();
    arrived_.clear();
  }

  [[nodiscard]] rdmasio::diagnostics last_failure() {
    const std::scoped_lock lock(mutex_);
    return last_failure_;
  }

  /// It never listens, but checks and keeps the options and the blocking mode.
  stream::acceptor sample;
  std::optional<protocol_type::acceptor> bound;
  std::shared_ptr<detail::listener_set> listeners;

 private:
  void serve(std::shared_ptr<detail::listener_set> opened) {
    opened->serve({detail::if_alive(weak_from_this(), &state::on_arrival),
                   detail::if_alive(weak_from_this(), &state::on_failure)});
    const auto look_soon = [this, look = detail::if_alive(weak_from_this(), &state::look_again)] {
      boost::asio::post(executor_, look);
    };
    waiters_.on_cancellation(look_soon);
    watchers_.on_cancellation(look_soon);
    listeners = std::move(opened);
  }

  /// The set calls it only until it is closed, which this outlives.
  detail::listener_maker rdma_maker() {
    return [this](const executor_type& executor, const endpoint& local,
                  const acceptor_options& listening) {
      stream::acceptor over_rdma(executor, options_.socket.rdma);
      over_rdma.open();
      detail::set_options(over_rdma, inherited());
      over_rdma.listen(local, listening);
      auto made = detail::make_listener(std::move(over_rdma));
      if (!may_accept_ahead_) {
        made->stop_accepting_ahead();
      }
      return made;
    };
  }

  detail::option_list inherited() {
    const std::scoped_lock lock(options_mutex_);
    return inherited_;
  }

  void note_target(const any_stream& result) {
    const auto& context = boost::asio::query(executor_, boost::asio::execution::context);
    if (result.io_.context != &context && may_accept_ahead_.exchange(false)) {
      listeners->stop_accepting_ahead();
    }
  }

  /// Blocks until there is a client for which `use` returns true.
  template <class Use>
  void until_arrival(Use use) {
    const std::scoped_lock one_thread(blocking_mutex_);
    set_blocked(true);
    const detail::scope_exit leave([this] { detail::attempt([this] { set_blocked(false); }); });
    const bool is_non_blocking = sample.non_blocking();
    for (bool has_looked = false;; has_looked = true) {
      for (const std::scoped_lock lock(mutex_); !arrived_.empty();) {
        if (use()) {
          return;
        }
      }
      if (is_non_blocking && has_looked) {
        detail::fail(boost::asio::error::would_block, "accept");
      }
      listeners->collect_clients(is_non_blocking);
    }
  }

  /// A blocking accept goes before the others, whose context may not be running.
  void set_blocked(bool is_blocked) {
    const std::scoped_lock lock(mutex_);
    is_blocked_ = is_blocked;
    hand_out();
  }

  void abort_waits() {
    waiters_.finish_all(boost::asio::error::operation_aborted);
    watchers_.finish_all(boost::asio::error::operation_aborted);
  }

  void on_arrival(arrival client) {
    try {
      if (options_.admit && !options_.admit(detail::peer_of(client))) {
        detail::refuse(client, "not admitted");
        return;
      }
    } catch (...) {
      on_failure(detail::events::accept_failed,
                 detail::describe_exception(std::current_exception(), "admit a client"));
      return;
    }
    const std::scoped_lock lock(mutex_);
    arrived_.push_back(std::move(client));
    hand_out();
  }

  void on_failure(const detail::log_event& event, const rdmasio::diagnostics& failure) {
    const std::scoped_lock lock(mutex_);
    note(failure, event);
  }

  void look_again() {
    const std::scoped_lock lock(mutex_);
    hand_out();
  }

  void hand_out() {
    rdmasio::diagnostics failure;
    const auto try_fill = [&](any_stream& result) {
      bool is_filled = false;
      failure = detail::attempt([&] { is_filled = fill(result); });
      return is_filled;
    };
    while (!arrived_.empty() && !is_blocked_ && waiters_.serve_first(try_fill)) {
      if (failure.code) {
        waiters_.fail_all(failure);
      }
    }
    if (!arrived_.empty()) {
      watchers_.finish_all({});
    }
    listeners->want_clients(waiters_.size() + watchers_.size() != 0);
  }

  /// Takes the first client, and returns false if that had to be refused. It throws for one that
  /// was accepted ahead on another context than that of `result`.
  bool fill(any_stream& result) {
    bool is_misplaced = false;
    const rdmasio::diagnostics failure =
        detail::attempt([&] { result = open(result, std::move(arrived_.front()), is_misplaced); });
    arrived_.pop_front();
    if (is_misplaced) {
      throw diagnosed_error(failure);
    }
    if (failure.code) {
      note(failure);
    }
    return !failure.code;
  }

  any_stream open(const any_stream& like, arrival client, bool& is_misplaced) {
    any_stream made(like.get_executor(), like.options_);
    detail::any_stream_state& opened = made.unspent_state();
    const detail::option_list options = inherited();
    opened.change_settings([&](detail::early_settings& settings) { settings.options = options; });
    if (auto* const socket = std::get_if<detail::tcp_socket>(&client)) {
      opened.take(detail::moved_to(like.get_executor(), std::move(*socket)));
      return made;
    }
    stream socket(like.get_executor(), like.options_.rdma);
    const auto admission = socket.admit(std::get<connection_request>(std::move(client)),
                                        detail::queue_creation::at_once, options);
    is_misplaced = admission.is_misplaced;
    detail::report(admission.failure, nullptr);
    opened.take(std::move(socket));
    return made;
  }

  void note(const rdmasio::diagnostics& failure,
            const detail::log_event& event = detail::events::accept_failed) {
    last_failure_ = failure;
    detail::attempt([&] { lock_and_log(*detail::io_engine::of(executor_), event, failure); });
  }

  const executor_type executor_;
  const any_acceptor_options options_;
  std::mutex blocking_mutex_;  // Taken first.
  std::mutex mutex_;
  detail::wait_queue<any_stream> waiters_;
  detail::wait_queue<detail::no_result> watchers_;
  detail::no_result nothing_;
  // Clients that no accept has taken yet: several arrived together, or one arrived just as an
  // accept was cancelled, or for a wait.
  std::deque<arrival> arrived_;
  bool is_blocked_ = false;
  rdmasio::diagnostics last_failure_;
  std::atomic<bool> may_accept_ahead_;
  std::mutex options_mutex_;  // Taken last.
  detail::option_list inherited_;
};

any_acceptor::basic_acceptor(const executor_argument& executor, const any_acceptor_options& options)
    : io_(detail::bind_to_engine(executor.get())),
      options_(std::make_shared<any_acceptor_options>(options)) {
  static_cast<void>(make_socket(io_.executor));  // Validates the options now.
}

any_acceptor::basic_acceptor(const executor_argument& executor, const address_list& addresses,
                             const any_acceptor_options& options)
    : basic_acceptor(executor, options) {
  detail::check_addresses(addresses, detail::purpose::listen, true);
  open();
  state_->listen(addresses);
}

// The source keeps its executor and options.
any_acceptor::basic_acceptor(basic_acceptor&& other) noexcept
    // NOLINTNEXTLINE(performance-move-constructor-init)
    : io_(other.io_), options_(other.options_), state_(std::move(other.state_)) {}

any_acceptor& any_acceptor::operator=(basic_acceptor&& other) noexcept {
  if (this != &other) {
    close();
    io_ = other.io_;
    options_ = other.options_;
    state_ = std::move(other.state_);
  }
  return *this;
}

std::shared_ptr<any_acceptor::state> any_acceptor::opened(std::string_view step) const {
  if (!state_) {
    detail::fail(boost::asio::error::bad_descriptor, step, {}, "the acceptor is not open");
  }
  return state_;
}

std::shared_ptr<any_acceptor::state> any_acceptor::listening(const any_stream* peer,
                                                             wait_type what) const {
  if (peer != nullptr && peer->is_open()) {
    detail::fail(boost::asio::error::already_open, "accept");
  }
  if (peer != nullptr && !peer->get_executor()) {
    detail::fail(error::invalid_option, "accept", {}, "the socket was made without an executor");
  }
  detail::require_read_wait(what);
  if (!state_ || !state_->listeners) {
    detail::fail(boost::asio::error::bad_descriptor, "wait for a client", {},
                 "it is not listening");
  }
  return state_;
}

void any_acceptor::open(const protocol_type& protocol) {
  if (state_) {
    detail::fail(boost::asio::error::already_open, "open an acceptor");
  }
  state_ = std::make_shared<state>(io_.executor, protocol, *options_);
}

// NOLINTBEGIN(readability-make-member-function-const): these change the acceptor

void any_acceptor::bind(const endpoint& local) { opened("bind")->bind(local); }

void any_acceptor::listen_as_bound(int backlog) { opened("listen")->listen(backlog); }

void any_acceptor::listen_at(const endpoint_type& local, bool reuse) {
  open(local.protocol());
  set_option(reuse_address(reuse));
  bind(local);
  listen();
}

void any_acceptor::start_accept(detail::operation_for<any_stream>& op,
                                const executor_type& target) {
  any_stream& result = std::get<0>(op.results);
  if (auto failure = detail::attempt([&] { result = make_socket(target); }); failure.code) {
    detail::complete_at_once(io_, op, std::move(failure));
  } else {
    start_accept(op, result);
  }
}

void any_acceptor::start_accept(detail::operation& op, any_stream& peer) {
  if (auto failure = detail::attempt([&] { std::ignore = listening(&peer); }); failure.code) {
    detail::complete_at_once(io_, op, std::move(failure));
  } else {
    state_->start_accept(op, peer);
  }
}

void any_acceptor::start_wait(detail::operation& op, wait_type what) {
  if (auto failure = detail::attempt([&] { std::ignore = listening(nullptr, what); });
      failure.code) {
    detail::complete_at_once(io_, op, std::move(failure));
  } else {
    state_->start_wait(op);
  }
}

void any_acceptor::accept_into(any_stream& peer, error_code* ec) {
  detail::report(detail::attempt([&] { listening(&peer)->accept(peer); }), ec);
}

void any_acceptor::wait_for(wait_type what, error_code* ec) {
  detail::report(detail::attempt([&] { listening(nullptr, what)->wait(); }), ec);
}

void any_acceptor::set_erased(detail::socket_option option) {
  opened("set an option")->set_option(std::move(option));
}

void any_acceptor::set_non_blocking(bool mode) {
  opened("change the blocking mode")->sample.non_blocking(mode);
}

// NOLINTEND(readability-make-member-function-const)

void any_acceptor::get_erased(detail::socket_option& option) const {
  detail::get_erased_option(opened("get an option")->sample, option);
}

bool any_acceptor::is_non_blocking() const { return state_ && state_->sample.non_blocking(); }

void any_acceptor::cancel() {
  if (state_) {
    state_->cancel();
  }
}

void any_acceptor::close() noexcept {
  if (state_) {
    std::exchange(state_, nullptr)->close();
  }
}

any_acceptor::endpoint_type any_acceptor::local_endpoint() const {
  const std::shared_ptr<state> self = opened("ask for the local address");
  if (!self->listeners) {
    return self->bound ? self->bound->local_endpoint()
                       : endpoint_type(self->sample.local_endpoint());
  }
  const address_list all = local_addresses();
  if (all.empty()) {
    detail::fail(error::device_removed, "ask for the local address");
  }
  const auto over_tcp = std::ranges::find(all, scheme::tcp, &address_list::entry::scheme);
  return make_endpoint(over_tcp != all.end() ? over_tcp->where : all[0].where);
}

address_list any_acceptor::local_addresses() const {
  return state_ && state_->listeners ? state_->listeners->local_addresses() : address_list();
}

std::vector<diagnostics> any_acceptor::passed_over() const {
  return state_ && state_->listeners ? state_->listeners->passed_over()
                                     : std::vector<rdmasio::diagnostics>();
}

diagnostics any_acceptor::diagnostics() const {
  return state_ ? state_->last_failure() : rdmasio::diagnostics();
}

}  // namespace rdmasio
