#include "socket_end.hpp"

#include <boost/asio/write.hpp>

#include "output.hpp"
#include "socket_state.hpp"

namespace rdmasio::command {
namespace {

using asio::ip::tcp;

std::string name_of(const any_stream& socket) {
  const scheme over = socket.scheme().value_or(scheme::rdma);
  error_code has_left;
  const endpoint peer = socket.remote_endpoint(has_left);
  return has_left ? fmt::format("a peer over {}", to_string(over))
                  : address_list(peer, over).to_string();
}

}  // namespace

socket_end::socket_end(any_stream connected)
    : socket_(std::move(connected)), name_(name_of(socket_)) {
  if (tcp::socket* const over_tcp = socket_.tcp()) {
    over_tcp->set_option(tcp::socket::linger(true, 0));
    socket_.non_blocking(true);
  }
}

socket_end::~socket_end() { socket_.abort(); }

std::string socket_end::traffic() const {
  return fmt::format("{} bytes from and {} to {}", received_, sent_, name_);
}

void socket_end::check_step(const error_code& code, std::string_view step) const {
  if (code) check(code, socket_, fmt::format("{} {}", step, name_));
}

asio::awaitable<std::size_t> socket_end::read_some(asio::mutable_buffer into) {
  const auto [failure, size] = co_await socket_.async_read_some(into, with_code);
  if (failure) check_step(cut_by_ || failure == asio::error::eof ? cut_by_ : failure, "read from");
  received_ += size;
  co_return size;
}

task socket_end::write(asio::const_buffer bytes) {
  if (socket_.tcp() != nullptr) co_return co_await write_over_tcp(bytes);
  const auto [failure, size] = co_await asio::async_write(socket_, bytes, with_code);
  sent_ += size;
  check_step(failure, "write to");
}

/// Not `async_write`, whose failure could be reported after the false end that it leaves for a
/// read.
task socket_end::write_over_tcp(asio::const_buffer bytes) {
  while (bytes.size() != 0) {
    error_code failure;
    const std::size_t size = socket_.write_some(bytes, failure);
    sent_ += size;
    bytes += size;
    if (failure == asio::error::would_block) {
      std::tie(failure) = co_await socket_.async_wait(any_stream::wait_write, with_code);
    } else if (failure && failure != asio::error::broken_pipe) {
      // `broken_pipe` is a reset that came after the peer's end, or that a read has reported.
      cut_by_ = failure;
    }
    check_step(cut_by_ ? cut_by_ : failure, "write to");
  }
}

task socket_end::end_output() {
  has_ended_output_ = true;
  error_code ignored;  // If the connection has failed, a read or `close` says why.
  std::ignore = socket_.shutdown(any_stream::shutdown_send, ignored);
  co_return;
}

task socket_end::watch() {
  if (stream* const over_rdma = socket_.rdma()) {
    co_await over_rdma->async_wait(stream::wait_error, use_awaitable);
  } else {
    co_await await_hang_up(*socket_.tcp());
  }
}

task socket_end::watch_for_close() {
  if (socket_.rdma() == nullptr) co_return co_await wait_for_ever();
  co_await socket_.rdma()->async_wait_disconnect(with_code);
}

std::uint64_t socket_end::progress() {
  if (socket_.rdma() != nullptr) return delivery_progress(*socket_.rdma());
  return socket_.is_open() ? sent_ - unacknowledged(*socket_.tcp()) : 0;
}

task socket_end::close() {
  const auto [failure] = co_await socket_.async_close(with_code);
  check_step(failure, "close the connection to");
  socket_.close();
}

task socket_end::deliver_rest() {
  if (socket_.tcp() != nullptr) {
    if (!cut_by_) co_await await_delivery(*socket_.tcp());
  } else if (has_ended_output_ && sent_ != 0) {
    // A whole reply matters more than the reset, and only a close proves its delivery.
    co_await socket_.async_close(with_code);
  } else {
    co_await await_delivery(*socket_.rdma());
  }
}

any_stream_options options_for(const relay_settings& wanted,
                               std::chrono::milliseconds close_timeout) {
  any_stream_options options;
  options.connect_timeout = wanted.timeout;
  options.rdma.timeouts.keepalive = wanted.keepalive;
  options.rdma.timeouts.close = close_timeout;
  return options;
}

asio::awaitable<any_stream> connect(address_list addresses, any_stream_options options) {
  any_stream socket(co_await asio::this_coro::executor, options);
  const auto [failure] = co_await socket.async_connect(addresses, with_code);
  if (failure) {
    diagnostics cause = socket.diagnostics();
    cause.code = failure;
    const rejection& refusal = socket.rejection();
    if (const std::string_view reason = unpadded(refusal.data()); !reason.empty()) {
      cause.detail += fmt::format("; it says \"{}\"", printable(reason));
    }
    throw diagnosed_error(std::move(cause));
  }
  co_return socket;
}

any_stream::acceptor listen(const asio::any_io_executor& executor, const address_list& addresses,
                            const any_stream_options& options) {
  any_stream::acceptor acceptor(executor, addresses, {.socket = options});
  for (const diagnostics& each : acceptor.passed_over()) note("passed over: {}", each.message());
  note("listening on {}", acceptor.local_addresses().to_string());
  return acceptor;
}

}  // namespace rdmasio::command
