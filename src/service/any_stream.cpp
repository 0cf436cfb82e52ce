#include <atomic>
#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <mutex>
#include <rdmasio/any_stream.hpp>

#include "service/address_use.hpp"
#include "service/dialler.hpp"
#include "service/posting_timer.hpp"
#include "service/tcp_socket.hpp"
#include "service/wait_queue.hpp"

namespace rdmasio {
namespace detail {
namespace {

/// The RDMA and TCP sockets that a connect tries. The one that connects moves into the
/// `any_stream`.
struct candidate final : dial_target {
  candidate(const asio::any_io_executor& executor, const stream_options& options)
      : rdma(executor, options), tcp(executor) {}

  asio::awaitable<void> connect(scheme over, endpoint where) override {
    if (over == scheme::rdma) {
      co_await rdma.async_connect(where, asio::use_awaitable);
    } else {
      co_await tcp.async_connect(asio::ip::tcp::endpoint(where), asio::use_awaitable);
    }
  }

  void abort() override {
    rdma.abort();
    reset(tcp);
  }

  [[nodiscard]] diagnostics explanation() const override { return rdma.diagnostics(); }
  [[nodiscard]] rejection last_rejection() const override { return rdma.rejection(); }

  stream rdma;
  tcp_socket tcp;
};

}  // namespace

/// The state that an `any_stream` shares with its background connect.
class any_stream_state : public std::enable_shared_from_this<any_stream_state> {
 public:
  void take(stream socket) {
    rdma.store(&rdma_.emplace(std::move(socket)), std::memory_order_release);
  }

  void take(tcp_socket socket, const any_stream_options& options) {
    tune(socket, options.rdma.timeouts.keepalive);
    tcp.store(&tcp_.emplace(std::move(socket)), std::memory_order_release);
  }

  /// If the connect cannot start, returns the error and does not complete `op`.
  error_code connect(operation& op, const asio::any_io_executor& executor,
                     const any_stream_options& options, const std::string& text) {
    const std::scoped_lock lock(mutex);
    if (rdma_ || tcp_) {
      return asio::error::already_connected;
    }
    if (waiters_ && waiters_->size() != 0) {
      return asio::error::already_started;
    }
    passed_over.clear();
    refusal = {};
    failure = attempt([&] { dial(op, executor, options, text); });
    return failure.code;
  }

  void cancel_connect() {
    const std::scoped_lock lock(mutex);
    if (waiters_) {
      waiters_->finish_all(asio::error::operation_aborted);
      stop_dialling_();
    }
  }

  /// Closes the sockets now, because a background connect may keep this state alive after the
  /// `any_stream` has released it.
  void close() {
    cancel_connect();
    rdma_.reset();
    if (tcp_) {
      // `tcp_` itself must live as long as this state, because `tcp_cancellation` refers to it.
      const tcp_socket closed(std::move(*tcp_));
    }
  }

  std::atomic<stream*> rdma = nullptr;
  std::atomic<tcp_socket*> tcp = nullptr;

  std::mutex mutex;
  std::vector<diagnostics> passed_over;
  diagnostics failure;
  rejection refusal;

 private:
  void dial(operation& op, const asio::any_io_executor& executor, const any_stream_options& options,
            const address_list& addresses) {
    check_addresses(addresses, purpose::connect, true);
    const auto target = std::make_shared<candidate>(executor, options.rdma);
    const auto self = shared_from_this();
    const unsigned number = ++connects_;
    dial_plan plan{addresses, options.connect_timeout};
    plan.on_failure = [self, number](const dial_failure& each) { self->note(number, each); };
    plan.on_done = [=](const address_list::entry* reached) {
      self->finish(number, reached != nullptr ? target.get() : nullptr, addresses, options);
    };
    const auto job = std::make_shared<dialler>(executor, target, std::move(plan));
    stop_dialling_ = [executor, stop = if_alive(job->weak_from_this(), &dialler::cancel)] {
      asio::post(executor, stop);
    };
    waiters_.emplace(executor);
    waiters_->on_cancellation(stop_dialling_);
    job->start();
    waiters_->join(op, nothing_);
  }

  void note(unsigned number, const dial_failure& each) {
    const std::scoped_lock lock(mutex);
    if (number == connects_) {
      passed_over.push_back(each.cause);
      if (each.refusal) {
        refusal = each.refusal;
      }
    }
  }

  void finish(unsigned number, candidate* connected, const address_list& addresses,
              const any_stream_options& options) {
    const std::scoped_lock lock(mutex);
    if (number != connects_ || !waiters_ || waiters_->size() == 0) {
      return;
    }
    if (connected == nullptr) {
      failure = summary_of(passed_over, step_for(purpose::connect, addresses.to_string()));
      waiters_->finish_all(failure.code);
      return;
    }
    waiters_->serve_first([&](no_result& /*unused*/) {
      if (connected->tcp.is_open()) {
        take(std::move(connected->tcp), options);
      } else {
        take(std::move(connected->rdma));
      }
      return true;
    });
  }

  std::optional<stream> rdma_;
  std::optional<tcp_socket> tcp_;
  no_result nothing_;
  std::optional<wait_queue<no_result>> waiters_;
  std::function<void()> stop_dialling_;
  // Numbers the connects, so that callbacks of a cancelled one are ignored.
  unsigned connects_ = 0;
};

}  // namespace detail

namespace {

using detail::with_error_code;

template <class Call>
auto on_socket(const any_stream& self, std::string_view step, Call call) {
  if (stream* const socket = self.rdma()) {
    return call(*socket);
  }
  if (self.tcp() == nullptr) {
    detail::fail(boost::asio::error::bad_descriptor, step);
  }
  return call(*self.tcp());
}

template <class Value>
Value copy_of(const std::shared_ptr<detail::any_stream_state>& state,
              Value detail::any_stream_state::* member) {
  if (!state) {
    return {};
  }
  const std::scoped_lock lock(state->mutex);
  return state.get()->*member;
}

}  // namespace

any_stream::any_stream(const executor_argument& executor, const any_stream_options& options)
    : io_(detail::bind_to_engine(executor.get())), options_(options) {
  // Validates the options even on a machine without RDMA.
  static_cast<void>(stream(executor, options.rdma));
  if (options.connect_timeout.count() <= 0) {
    detail::fail(error::invalid_option, "make an any_stream", {},
                 "connect_timeout must be above zero");
  }
}

any_stream::any_stream(stream socket, const any_stream_options& options)
    : any_stream(socket.get_executor(), options) {
  state_ = std::make_shared<detail::any_stream_state>();
  state_->take(std::move(socket));
}

any_stream::any_stream(detail::tcp_socket socket, const any_stream_options& options)
    : any_stream(socket.get_executor(), options) {
  state_ = std::make_shared<detail::any_stream_state>();
  state_->take(std::move(socket), options);
}

// The source keeps its executor.
any_stream::any_stream(any_stream&& other) noexcept
    // NOLINTNEXTLINE(performance-move-constructor-init)
    : io_(other.io_), options_(other.options_), state_(std::move(other.state_)) {}

any_stream& any_stream::operator=(any_stream&& other) noexcept {
  if (this != &other) {
    close();
    io_ = other.io_;
    options_ = other.options_;
    state_ = std::move(other.state_);
  }
  return *this;
}

void any_stream::start_connect(detail::operation& op, const std::string& addresses) {
  if (!state_) {
    state_ = std::make_shared<detail::any_stream_state>();
  }
  if (const error_code refusal = state_->connect(op, io_.executor, options_, addresses)) {
    detail::complete_at_once(io_, op, refusal);
  }
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the socket
void any_stream::shutdown(shutdown_type what) {
  on_socket(*this, "shut down", [what](auto& socket) { socket.shutdown(what); });
}

void any_stream::shutdown(shutdown_type what, error_code& ec) {
  with_error_code(ec, [&] { shutdown(what); });
}

void any_stream::close() noexcept {
  if (state_) {
    std::exchange(state_, nullptr)->close();
  }
}

void any_stream::close(error_code& ec) noexcept {
  ec.clear();
  close();
}

void any_stream::abort() {
  if (rdma() != nullptr) {
    rdma()->abort();
  } else if (tcp() != nullptr) {
    detail::reset(*tcp());
  }
  close();
}

void any_stream::cancel() {
  if (is_open()) {
    on_socket(*this, "cancel", [](auto& socket) { socket.cancel(); });
  } else if (state_) {
    state_->cancel_connect();
  }
}

void any_stream::cancel(error_code& ec) {
  with_error_code(ec, [this] { cancel(); });
}

bool any_stream::is_connected() const {
  return tcp() != nullptr ? !detail::peer_has_gone(*tcp())
                          : rdma() != nullptr && rdma()->is_connected();
}

std::size_t any_stream::available() const {
  return on_socket(*this, "count what has arrived",
                   [](auto& socket) { return socket.available(); });
}

std::size_t any_stream::available(error_code& ec) const {
  return with_error_code(ec, [this] { return available(); });
}

endpoint any_stream::local_endpoint() const {
  return on_socket(*this, "ask about the connection",
                   [](auto& socket) { return endpoint(socket.local_endpoint()); });
}

endpoint any_stream::local_endpoint(error_code& ec) const {
  return with_error_code(ec, [this] { return local_endpoint(); });
}

endpoint any_stream::remote_endpoint() const {
  return on_socket(*this, "ask about the connection",
                   [](auto& socket) { return endpoint(socket.remote_endpoint()); });
}

endpoint any_stream::remote_endpoint(error_code& ec) const {
  return with_error_code(ec, [this] { return remote_endpoint(); });
}

std::optional<scheme> any_stream::scheme() const noexcept {
  if (rdma() != nullptr) {
    return scheme::rdma;
  }
  return tcp() != nullptr ? std::optional(scheme::tcp) : std::nullopt;
}

stream* any_stream::rdma() const noexcept {
  return state_ ? state_->rdma.load(std::memory_order_acquire) : nullptr;
}

detail::tcp_socket* any_stream::tcp() const noexcept {
  return state_ ? state_->tcp.load(std::memory_order_acquire) : nullptr;
}

std::vector<diagnostics> any_stream::passed_over() const {
  return copy_of(state_, &detail::any_stream_state::passed_over);
}

diagnostics any_stream::diagnostics() const {
  return rdma() != nullptr ? rdma()->diagnostics()
                           : copy_of(state_, &detail::any_stream_state::failure);
}

const rejection& any_stream::rejection() const {
  static const rdmasio::rejection none;
  return state_ ? state_->refusal : none;
}

}  // namespace rdmasio
