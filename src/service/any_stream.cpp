#include <rdmasio/any_stream.hpp>

#include "service/address_use.hpp"
#include "service/any_stream_state.hpp"
#include "transport/socket_core.hpp"
#include "transport/socket_options.hpp"

namespace rdmasio {
namespace {

using detail::any_stream_state;
using detail::early_settings;
using detail::with_error_code;

/// Runs `call(socket, error_code&)`, a blocking call of the TCP socket of `state`, which another
/// thread may close meanwhile. Throws a failure if `ec` is null.
template <class Call>
std::size_t block_on_tcp(const std::shared_ptr<any_stream_state>& state, error_code* ec,
                         Call call) {
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): a close resets the original
  const std::shared_ptr<any_stream_state> kept = state;
  error_code outcome;
  const std::size_t size = call(*kept->tcp.load(), outcome);
  detail::report(outcome, ec,
                 [&] { return diagnostics{outcome, "use the connection to " + kept->tcp_peer()}; });
  return size;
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
  unspent_state().take(std::move(socket));
}

any_stream::any_stream(detail::tcp_socket socket, const any_stream_options& options)
    : any_stream(socket.get_executor(), options) {
  unspent_state().take(std::move(socket));
}

// The source keeps its executor.
any_stream::any_stream(any_stream&& other) noexcept
    // NOLINTNEXTLINE(performance-move-constructor-init)
    : io_(other.io_), options_(other.options_), state_(std::move(other.state_)) {}

any_stream& any_stream::operator=(any_stream&& other) noexcept {
  if (this != &other) {
    const any_stream replaced(std::move(*this));
    io_ = other.io_;
    options_ = other.options_;
    state_ = std::move(other.state_);
  }
  return *this;
}

any_stream::~any_stream() {
  if (state_) {
    state_->close(false);
  }
}

/// A new state takes the place of one whose socket `async_close` has closed.
any_stream_state& any_stream::unspent_state() {
  bool is_spent = false;
  if (rdma() != nullptr) {
    detail::socket_core& core = rdma()->core();
    is_spent = core.locked([&] { return core.is_spent() || core.is_unopened(); });
  } else if (tcp() != nullptr && !tcp()->is_open()) {
    is_spent = true;
    state_->with_ending([&](const detail::tcp_ending& ending) { is_spent = !ending.is_closing(); });
  }
  if (is_spent) {
    close();
  }
  if (!state_) {
    state_ = std::make_shared<any_stream_state>(io_.executor, options_);
  }
  return *state_;
}

stream any_stream::stand_in() const {
  stream socket(io_.executor, options_.rdma);
  if (state_ && is_open()) {
    const early_settings settings = state_->settings();
    socket.open(settings.opened_as.value_or(protocol_type::v4()));
    detail::set_options(socket, settings.options);
    socket.non_blocking(settings.is_non_blocking);
  }
  return socket;
}

template <class Call>
auto any_stream::with_socket(Call call) const {
  if (stream* const socket = rdma()) {
    return call(*socket);
  }
  if (detail::tcp_socket* const socket = tcp()) {
    try {
      return call(*socket);
    } catch (const boost::system::system_error& failure) {
      detail::fail(failure.code(), "use a TCP socket");
    }
  }
  stream unconnected = stand_in();
  return call(unconnected);
}

std::shared_ptr<detail::tcp_direction> any_stream::direction(wait_type which) const {
  if (which == wait_write) {
    state_->note_tcp_write();
  }
  return {state_, &state_->directions.at(which == wait_read ? 0 : 1)};
}

// ---- Connecting ----

void any_stream::open(const protocol_type& protocol) {
  const auto keep = [&](early_settings& settings) { settings.opened_as = protocol; };
  if (is_open() || !unspent_state().change_settings(keep)) {
    detail::fail(boost::asio::error::already_open, "open an any_stream");
  }
}

void any_stream::reopen() {
  const auto expiry = state_ ? state_->expiry() : std::nullopt;
  close();
  open();
  set_expiry(expiry);
}

void any_stream::bind(const endpoint& local) {
  const std::string step = "bind to " + local.to_string();
  if (!is_open()) {
    detail::fail(boost::asio::error::bad_descriptor, step, {}, "it is closed");
  }
  const auto check_and_keep = [&](early_settings& settings) {
    if (settings.local) {
      detail::fail(boost::asio::error::invalid_argument, step, {}, "it is bound already");
    }
    detail::tcp_socket probe(io_.executor, local.protocol());
    detail::set_options(probe, settings.options);
    if (error_code failure; probe.bind(local, failure)) {
      throw diagnosed_error(detail::with_scope_explained({failure, step}, local));
    }
    settings.local = local;
  };
  if (state_->is_connecting() || !state_->change_settings(check_and_keep)) {
    detail::fail(boost::asio::error::invalid_argument, step, {}, "it is connected");
  }
}

void any_stream::start_connect(detail::operation& op, const detail::destination& to) {
  if (rdmasio::diagnostics refusal = unspent_state().start_connect(op, to); refusal.code) {
    detail::complete_at_once(io_, op, std::move(refusal));
  }
}

void any_stream::connect_to(const detail::destination& to) {
  unspent_state().shared_from_this()->connect(to);
}

// ---- Blocking transfers ----

// NOLINTBEGIN(readability-make-member-function-const): these change the socket

template <class Buffer>
std::size_t any_stream::transfer(std::span<const Buffer> buffers, message_flags flags,
                                 error_code* ec) {
  if (tcp() == nullptr) {
    return rdma() != nullptr ? rdma()->transfer(buffers, flags, ec)
                             : stand_in().transfer(buffers, flags, ec);
  }
  const auto way = direction(detail::wait_type_for<Buffer>);
  return block_on_tcp(state_, ec, [&](auto& socket, error_code& code) {
    std::size_t size = 0;
    if constexpr (std::is_same_v<Buffer, boost::asio::mutable_buffer>) {
      size = socket.receive(buffers, flags, code);
    } else {
      size = socket.send(buffers, flags, code);
    }
    way->note(code, size, (flags & message_peek) != 0);
    return size;
  });
}

template std::size_t any_stream::transfer(stream::read_buffers, message_flags, error_code*);
template std::size_t any_stream::transfer(stream::write_buffers, message_flags, error_code*);

void any_stream::wait_for(wait_type what, error_code* ec) {
  if (tcp() != nullptr) {
    block_on_tcp(state_, ec, [&](auto& socket, error_code& code) {
      std::ignore = socket.wait(what, code);
      return std::size_t{0};
    });
  } else {
    rdma() != nullptr ? rdma()->wait_for(what, ec) : stand_in().wait_for(what, ec);
  }
}

// ---- Ending ----

void any_stream::shutdown(shutdown_type what) {
  if (tcp() != nullptr && what != shutdown_receive) {
    state_->note_tcp_shutdown();
  }
  with_socket([what](auto& socket) { socket.shutdown(what); });
}

// NOLINTEND(readability-make-member-function-const)

void any_stream::start_close(detail::operation& op) {
  if (rdma() != nullptr) {
    rdma()->start_close(op);
  } else if (!is_open()) {
    detail::complete_at_once(io_, op, {boost::asio::error::bad_descriptor, "close"});
  } else if (tcp() == nullptr) {
    close();
    detail::complete_at_once(io_, op, {});
  } else {
    state_->start_tcp_close(op);
  }
}

void any_stream::start_wait_disconnect(detail::operation& op) {
  if (rdma() != nullptr) {
    rdma()->start_wait_disconnect(op);
  } else if (tcp() != nullptr && is_open()) {
    detail::tcp_ending* ending = nullptr;
    if (auto shortage = detail::attempt([&] { ending = &state_->ending(); }); shortage.code) {
      detail::complete_at_once(io_, op, std::move(shortage));
    } else {
      ending->start(op, [&] { ending->wait_disconnect(op); });
    }
  } else {
    const auto code =
        is_open() ? boost::asio::error::not_connected : boost::asio::error::bad_descriptor;
    detail::complete_at_once(io_, op, {code, "wait for a disconnect"});
  }
}

void any_stream::close() noexcept {
  if (state_) {
    std::exchange(state_, nullptr)->close(true);
  }
}

error_code any_stream::close(error_code& ec) noexcept {
  close();
  return ec = {};
}

void any_stream::abort() {
  if (rdma() != nullptr) {
    rdma()->abort();
  } else if (tcp() != nullptr) {
    state_->abort_tcp();
  }
  close();
}

void any_stream::cancel() {
  if (!state_) {
    return;
  }
  state_->cancel_connect();
  state_->with_ending(&detail::tcp_ending::cancel_all);
  if (rdma() != nullptr) {
    rdma()->cancel();
  } else if (tcp() != nullptr && tcp()->is_open()) {
    tcp()->cancel();
    std::ranges::for_each(state_->directions, &detail::tcp_direction::forget_pending);
  }
}

error_code any_stream::cancel(error_code& ec) {
  return detail::returning_error_code(ec, [this] { cancel(); });
}

// ---- Settings ----

void any_stream::set_expiry(std::optional<std::chrono::steady_clock::time_point> when) {
  if (when) {
    unspent_state().set_expiry(when);
  } else if (state_) {
    state_->set_expiry(when);
  }
}

void any_stream::set_erased(const detail::socket_option& option) {
  const auto set = [&](auto& socket) { socket.set_option(detail::erased_option{option}); };
  const auto keep = [&](early_settings& settings) { detail::remember(settings.options, option); };
  const bool had_socket = scheme().has_value();
  with_socket(set);
  if (!had_socket && !state_->change_settings(keep)) {
    with_socket(set);  // A connect has finished meanwhile.
  }
}

void any_stream::get_erased(detail::socket_option& option) const {
  with_socket([&](const auto& socket) { detail::get_erased_option(socket, option); });
}

void any_stream::set_non_blocking(bool mode) {
  if (!is_open() ||
      !state_->change_settings([mode](early_settings& each) { each.is_non_blocking = mode; })) {
    with_socket([mode](auto& socket) { socket.non_blocking(mode); });
  }
}

bool any_stream::is_non_blocking() const {
  return with_socket([](const auto& socket) { return socket.non_blocking(); });
}

any_stream::protocol_type any_stream::option_protocol() const {
  error_code is_closed;
  return tcp() != nullptr ? tcp()->local_endpoint(is_closed).protocol() : protocol_type::v4();
}

// ---- Queries ----

bool any_stream::is_open() const {
  // In this order, because a connect may finish meanwhile.
  if (!scheme() && state_ && state_->is_open_without_socket()) {
    return true;
  }
  return tcp() != nullptr ? tcp()->is_open() : rdma() != nullptr && rdma()->is_open();
}

bool any_stream::is_connected() const {
  return tcp() != nullptr ? !detail::peer_has_gone(*tcp())
                          : rdma() != nullptr && rdma()->is_connected();
}

std::size_t any_stream::available() const {
  return with_socket([](const auto& socket) { return socket.available(); });
}

bool any_stream::at_mark() const {
  return with_socket([](const auto& socket) { return socket.at_mark(); });
}

endpoint any_stream::local_endpoint() const {
  if (const auto bound = state_ && !scheme() ? state_->settings().local : std::nullopt) {
    return *bound;
  }
  return with_socket([](const auto& socket) { return endpoint(socket.local_endpoint()); });
}

endpoint any_stream::local_endpoint(error_code& ec) const {
  return with_error_code(ec, [this] { return local_endpoint(); });
}

endpoint any_stream::remote_endpoint() const {
  return with_socket([](const auto& socket) { return endpoint(socket.remote_endpoint()); });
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
  if (!state_) {
    return {};
  }
  const std::scoped_lock lock(state_->mutex);
  return state_->passed_over;
}

diagnostics any_stream::diagnostics() const {
  if (rdma() != nullptr) {
    return rdma()->diagnostics();
  }
  rdmasio::diagnostics cause = state_ ? state_->connect_failure() : rdmasio::diagnostics();
  if (tcp() != nullptr) {
    state_->with_ending([&](const detail::tcp_ending& ending) { cause = ending.last_failure(); });
  }
  return cause;
}

const rejection& any_stream::rejection() const {
  static const rdmasio::rejection none;
  return state_ ? state_->refusal : none;
}

}  // namespace rdmasio
