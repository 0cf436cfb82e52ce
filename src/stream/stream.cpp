#include <rdmasio/stream.hpp>

#include "cm/request_core.hpp"
#include "stream/stream_core.hpp"

namespace rdmasio {
namespace {

using detail::stream_core;

void check_options(const stream_options& options) {
  constexpr std::size_t least = 64;
  constexpr std::size_t most = std::size_t{256} << 20U;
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

void stream::start(detail::operation_for<std::size_t>& op,
                   std::span<const boost::asio::mutable_buffer> buffers) {
  stream_core& self = as_stream(core_ ? static_cast<detail::socket_core&>(*core_) : core());
  buffers.size() == 1 ? self.start(op, buffers.front()) : self.start(op, buffers);
}

void stream::start(detail::operation_for<std::size_t>& op,
                   std::span<const boost::asio::const_buffer> buffers) {
  stream_core& self = as_stream(core_ ? static_cast<detail::socket_core&>(*core_) : core());
  buffers.size() == 1 ? self.start(op, buffers.front()) : self.start(op, buffers);
}

void stream::shutdown(shutdown_type what) {
  detail::socket_core& self = core();
  self.locked([&] { as_stream(self).shut_down(what); });
}

void stream::shutdown(shutdown_type what, error_code& ec) {
  detail::with_error_code(ec, [&] { shutdown(what); });
}

std::size_t stream::available() const {
  detail::socket_core& self = core();
  return self.locked([&] { return as_stream(self).available(); });
}

std::size_t stream::available(error_code& ec) const {
  return detail::with_error_code(ec, [this] { return available(); });
}

void stream::expires_at(std::chrono::steady_clock::time_point when) {
  const auto now = std::chrono::steady_clock::now();
  expires_after(std::max(when, now) - now);
}

void stream::set_expiry(std::optional<std::chrono::steady_clock::duration> limit) {
  // The next connect would replace a core that has been closed, and the expiry with it.
  if (limit && core().locked([this] { return core().is_spent(); })) {
    close();
  }
  detail::socket_core& self = core();
  self.locked([&] { as_stream(self).set_expiry(limit); });
}

bool detail::is_read_to_end(const stream& socket) {
  detail::socket_core& self = socket.core();
  return self.locked([&] { return as_stream(self).is_read_to_end(); });
}

}  // namespace rdmasio
