#include <boost/asio/post.hpp>
#include <deque>
#include <mutex>
#include <rdmasio/any_stream.hpp>

#include "service/address_use.hpp"
#include "service/failure_report.hpp"
#include "service/listener_set.hpp"
#include "service/wait_queue.hpp"

namespace rdmasio {

using any_acceptor = basic_acceptor<any_stream>;
using detail::arrival;

class any_acceptor::state : public std::enable_shared_from_this<state> {
 public:
  state(const executor_type& executor, const address_list& addresses, any_acceptor_options options)
      : listeners(std::make_shared<detail::listener_set>(
            executor, addresses, detail::make_rdma_listener<stream::acceptor>, options.listening,
            true)),
        executor_(executor),
        options_(std::move(options)),
        waiters_(executor) {}

  void start() {
    listeners->serve({detail::if_alive(weak_from_this(), &state::on_arrival),
                      detail::if_alive(weak_from_this(), &state::on_failure)});
    waiters_.on_cancellation([this, look = detail::if_alive(weak_from_this(), &state::look_again)] {
      boost::asio::post(executor_, look);
    });
  }

  void accept(detail::operation& op, any_stream& result) {
    const std::scoped_lock lock(mutex_);
    waiters_.join(op, result);
    hand_out();
  }

  void cancel() {
    const std::scoped_lock lock(mutex_);
    waiters_.finish_all(boost::asio::error::operation_aborted);
    hand_out();
  }

  void close() {
    listeners->close();
    const std::scoped_lock lock(mutex_);
    waiters_.finish_all(boost::asio::error::operation_aborted);
    arrived_.clear();
  }

  [[nodiscard]] rdmasio::diagnostics last_failure() {
    const std::scoped_lock lock(mutex_);
    return last_failure_;
  }

  [[nodiscard]] const any_stream_options& socket_options() const { return options_.socket; }

  const std::shared_ptr<detail::listener_set> listeners;

 private:
  void on_arrival(arrival client) {
    try {
      if (options_.admit && !options_.admit(detail::peer_of(client))) {
        detail::refuse(client, "not admitted");
        return;
      }
    } catch (...) {
      on_failure(detail::describe_exception(std::current_exception(), "admit a client"));
      return;
    }
    const std::scoped_lock lock(mutex_);
    arrived_.push_back(std::move(client));
    hand_out();
  }

  void on_failure(const rdmasio::diagnostics& failure) {
    const std::scoped_lock lock(mutex_);
    note(failure);
  }

  void look_again() {
    const std::scoped_lock lock(mutex_);
    hand_out();
  }

  void hand_out() {
    const auto fill = [this](any_stream& result) {
      const rdmasio::diagnostics failure = detail::attempt(
          [&] { result = open(result.get_executor(), std::move(arrived_.front())); });
      arrived_.pop_front();
      if (failure.code) {
        note(failure);
      }
      return !failure.code;
    };
    while (!arrived_.empty() && waiters_.serve_first(fill)) {
    }
    listeners->want_clients(waiters_.size() != 0);
  }

  any_stream open(const executor_type& target, arrival client) const {
    if (auto* const socket = std::get_if<detail::tcp_socket>(&client)) {
      return any_stream(detail::moved_to(target, std::move(*socket)), options_.socket);
    }
    stream socket(target, options_.socket.rdma);
    if (auto failure = socket
                           .admit(std::get<connection_request>(std::move(client)),
                                  detail::queue_creation::at_once)
                           .failure;
        failure.code) {
      throw diagnosed_error(std::move(failure));
    }
    return any_stream(std::move(socket), options_.socket);
  }

  void note(const rdmasio::diagnostics& failure) {
    last_failure_ = failure;
    detail::warn(executor_, failure);
  }

  const executor_type executor_;
  const any_acceptor_options options_;
  std::mutex mutex_;
  detail::wait_queue<any_stream> waiters_;
  // Clients that no accept has taken yet: several arrived together, or one arrived just as an
  // accept was cancelled.
  std::deque<arrival> arrived_;
  rdmasio::diagnostics last_failure_;
};

any_acceptor::basic_acceptor(const executor_argument& executor, const address_list& addresses,
                             const any_acceptor_options& options)
    : io_(detail::bind_to_engine(executor.get())) {
  static_cast<void>(any_stream(executor, options.socket));  // Validates the options now.
  detail::check_addresses(addresses, detail::purpose::listen, true);
  state_ = std::make_shared<state>(io_.executor, addresses, options);
  state_->start();
}

// The source keeps its executor.
any_acceptor::basic_acceptor(basic_acceptor&& other) noexcept
    // NOLINTNEXTLINE(performance-move-constructor-init)
    : io_(other.io_), state_(std::move(other.state_)) {}

any_acceptor& any_acceptor::operator=(basic_acceptor&& other) noexcept {
  if (this != &other) {
    close();
    io_ = other.io_;
    state_ = std::move(other.state_);
  }
  return *this;
}

void any_acceptor::start_accept(detail::operation_for<any_stream>& op,
                                const executor_type& target) {
  any_stream& result = std::get<0>(op.results);
  const rdmasio::diagnostics failure = detail::attempt([&] {
    result = any_stream(target, state_ ? state_->socket_options() : any_stream_options());
  });
  if (failure.code || !state_) {
    detail::complete_at_once(io_, op,
                             failure.code ? failure.code : boost::asio::error::bad_descriptor);
  } else {
    state_->accept(op, result);
  }
}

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

address_list any_acceptor::local_addresses() const {
  return state_ ? state_->listeners->local_addresses() : address_list();
}

std::vector<diagnostics> any_acceptor::passed_over() const {
  return state_ ? state_->listeners->passed_over() : std::vector<rdmasio::diagnostics>();
}

diagnostics any_acceptor::diagnostics() const {
  return state_ ? state_->last_failure() : rdmasio::diagnostics();
}

}  // namespace rdmasio
