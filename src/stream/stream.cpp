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
  detail::check_socket_options(options.timeouts, options.parameters);
}

stream_core& as_stream(detail::socket_core& core) { return static_cast<stream_core&>(core); }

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
  return new stream_core(engine, options_);
}

[[gnu::flatten]] void stream::start(detail::operation_for<std::size_t>& op,
                                    std::span<const boost::asio::mutable_buffer> buffers) {
  stream_core& self = as_stream(core());
  self.start(op, [&] { self.start_some(op, buffers); });
}

[[gnu::flatten]] void stream::start(detail::operation_for<std::size_t>& op,
                                    std::span<const boost::asio::const_buffer> buffers) {
  stream_core& self = as_stream(core());
  self.start(op, [&] { self.start_some(op, buffers); });
}

void stream::shutdown(shutdown_type what) {
  stream_core& self = as_stream(core());
  self.locked([&] { self.shut_down_stream(what); });
}

void stream::shutdown(shutdown_type what, error_code& ec) {
  detail::with_error_code(ec, [&] { shutdown(what); });
}

std::size_t stream::available() const {
  stream_core& self = as_stream(core());
  return self.locked([&] { return self.available(); });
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
  stream_core& self = as_stream(core());
  self.locked([&] { self.set_expiry(limit); });
}

bool detail::is_read_to_end(const stream& socket) {
  stream_core& self = as_stream(socket.core());
  return self.locked([&] { return self.is_read_to_end(); });
}

}  // namespace rdmasio
