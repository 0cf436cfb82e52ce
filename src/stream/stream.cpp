#include <rdmasio/stream.hpp>

#include "cm/request_core.hpp"
#include "core/blocking_operation.hpp"
#include "stream/stream_core.hpp"
#include "transport/socket_options.hpp"

namespace rdmasio {
namespace {

using detail::stream_core;

void check_options(const stream_options& options) {
  constexpr std::size_t least = 64;
  constexpr std::size_t most = detail::stream_link::largest_buffer;
  const auto [smaller, larger] = std::minmax(options.send_buffer_size, options.receive_buffer_size);
  if (smaller < least || larger > most) {
    detail::fail(
        error::invalid_option, "make a stream", {},
        fmt::format("send_buffer_size is {} and receive_buffer_size {}; each can be {} to {}",
                    options.send_buffer_size, options.receive_buffer_size, least, most));
  }
  if (std::max(options.max_send_buffer_size, options.max_receive_buffer_size) > most) {
    detail::fail(
        error::invalid_option, "make a stream", {},
        fmt::format(
            "max_send_buffer_size is {} and max_receive_buffer_size {}; each can be at most {}",
            options.max_send_buffer_size, options.max_receive_buffer_size, most));
  }
  detail::check_socket_options(options.timeouts, options.parameters);
}

stream_core& as_stream(detail::socket_core& core) {
  return static_cast<stream_core&>(core.protocol());
}

/// Takes the lock and calls `use`, unless the socket is closed.
template <class Use>
auto if_open(detail::socket_core& core, std::string_view step, Use use) {
  return core.locked([&] {
    if (!core.is_open()) {
      core.refuse_unusable(step);
    }
    return use(core);
  });
}

/// A client is accepted ahead after one to two of these.
constexpr std::chrono::milliseconds accept_patience{50};

}  // namespace

stream::stream(const executor_argument& executor, const stream_options& options)
    : connected_socket(executor.get()), options_(options) {
  check_options(options);
}

stream::stream(connection_request&& request, const stream_options& options)
    : stream(detail::request_core::executor_of(request), std::move(request), options) {}

stream::stream(const executor_argument& executor, connection_request&& request,
               const stream_options& options)
    : stream(executor, options) {
  adopt(request);
}

const detail::handshake_codec& stream::codec() noexcept { return detail::stream_codec(); }

detail::socket_core* stream::make_core(detail::io_engine& engine) const {
  return stream_core::make_socket(engine, options_).release();
}

void stream::open(const protocol_type& protocol) {
  detail::socket_core& self = unspent_core();
  self.locked([&] {
    if (!self.is_unopened()) {
      detail::fail(boost::asio::error::already_open, "open a stream");
    }
    self.settings().opened_as = endpoint(protocol, 0).family();
  });
}

void stream::open_if_closed(const endpoint& server) {
  detail::socket_core& self = unspent_core();
  self.locked([&] {
    if (self.is_unopened()) {
      self.settings().opened_as = server.family();
    }
  });
}

void stream::reopen() {
  const auto expiry = core().locked([this] { return as_stream(core()).expiry(); });
  close();
  open();
  set_expiry(expiry);
}

void stream::bind(const endpoint& local) {
  const std::string step = "bind to " + local.to_string();
  if_open(core(), step, [&](detail::socket_core& self) {
    if (self.has_peer() || self.settings().is_bound) {
      detail::fail(boost::asio::error::invalid_argument, step, {}, "it is bound already");
    }
    detail::managed_id(self.engine(), port_space::reliable).bind(local);
    self.options_for_next_connect()->local = local;
    self.settings().is_bound = true;
  });
}

void stream::connect_to(const endpoint& server, error_code* ec) {
  detail::socket_core& self = unspent_core();
  detail::blocking_wait<> call;
  call.run(
      self.engine(), self, [&] { self.connect(call, server, {}); }, accept_patience,
      [&] { detail::request_core::accept_ahead_for(self.engine(), self.id()); });
  call.report(ec);
}

void stream::start(sized_operation& op, read_buffers buffers) {
  stream_core& self = as_stream(core_ ? static_cast<detail::socket_core&>(*core_) : core());
  buffers.size() == 1 ? self.start(op, buffers.front()) : self.start(op, buffers);
}

void stream::start(sized_operation& op, write_buffers buffers) {
  stream_core& self = as_stream(core_ ? static_cast<detail::socket_core&>(*core_) : core());
  buffers.size() == 1 ? self.start(op, buffers.front()) : self.start(op, buffers);
}

void stream::start(sized_operation& op, read_buffers buffers, message_flags flags) {
  as_stream(core()).start(op, buffers, flags);
}

void stream::start(sized_operation& op, write_buffers buffers, message_flags flags) {
  as_stream(core()).start(op, buffers, flags);
}

void stream::start_wait(detail::operation& op, wait_type what) {
  as_stream(core()).start_wait(op, what);
}

std::size_t stream::transfer(read_buffers buffers, message_flags flags, error_code* ec) {
  return as_stream(core()).block({.what = wait_read, .into = buffers, .flags = flags}, ec);
}

std::size_t stream::transfer(write_buffers buffers, message_flags flags, error_code* ec) {
  return as_stream(core()).block({.what = wait_write, .from = buffers, .flags = flags}, ec);
}

void stream::wait_for(wait_type what, error_code* ec) {
  as_stream(core()).block({.what = what, .only_waits = true}, ec);
}

void stream::shutdown(shutdown_type what) {
  detail::socket_core& self = core();
  self.locked([&] { as_stream(self).shut_down(what); });
}

std::size_t stream::available() const {
  detail::socket_core& self = core();
  return self.locked([&] { return as_stream(self).available(); });
}

bool stream::at_mark() const {
  return if_open(core(), "look for the mark", [](detail::socket_core& /*self*/) { return false; });
}

void stream::set_expiry(std::optional<std::chrono::steady_clock::time_point> when) {
  // The next connect would replace a core that has been closed, and the expiry with it.
  detail::socket_core& self = when ? unspent_core() : core();
  self.locked([&] { as_stream(self).set_expiry(when); });
}

void stream::set_erased(const detail::socket_option& option) {
  if_open(core(), "set an option", [&](auto& self) { detail::set_option(self, option); });
}

void stream::get_erased(detail::socket_option& option) const {
  if_open(core(), "get an option", [&](auto& self) { detail::get_option(self, option); });
}

void stream::set_non_blocking(bool mode) {
  if_open(core(), "change the blocking mode",
          [mode](auto& self) { self.settings().is_non_blocking = mode; });
}

bool stream::is_non_blocking() const {
  return core_ && core().locked([this] { return core().settings().is_non_blocking; });
}

}  // namespace rdmasio
