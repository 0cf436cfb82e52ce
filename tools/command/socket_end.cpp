#include "socket_end.hpp"

#include <boost/asio/write.hpp>

#include "output.hpp"

namespace rdmasio::command {
namespace {

using namespace std::chrono_literals;
using asio::ip::tcp;

/// Takes the error that the next read or write would report.
error_code pending_error(tcp::socket& socket) {
  int number = 0;
  socklen_t size = sizeof number;
  if (getsockopt(socket.native_handle(), SOL_SOCKET, SO_ERROR, &number, &size) != 0) number = errno;
  return {number, boost::system::system_category()};
}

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
  if (failure != asio::error::eof) check_step(failure, "read from");
  received_ += size;
  co_return size;
}

task socket_end::write(asio::const_buffer bytes) {
  const auto [failure, size] = co_await asio::async_write(socket_, bytes, with_code);
  sent_ += size;
  check_step(failure, "write to");
}

task socket_end::end_output() {
  error_code ignored;  // If the connection has failed, a read, `watch` or `close` says why.
  std::ignore = socket_.shutdown(any_stream::shutdown_send, ignored);
  co_return;
}

task socket_end::watch() {
  error_code failure;
  if (stream* const over_rdma = socket_.rdma()) {
    std::tie(failure) = co_await over_rdma->async_wait_disconnect(with_code);
  } else {
    std::tie(failure) = co_await socket_.tcp()->async_wait(tcp::socket::wait_error, with_code);
    if (!failure) failure = pending_error(*socket_.tcp());
  }
  if (failure != asio::error::operation_aborted) check_step(failure, "keep the connection to");
}

task socket_end::close() {
  const auto [failure] = co_await socket_.async_close(with_code);
  check_step(failure, "close the connection to");
  socket_.close();
}

any_stream_options options_for(const relay_settings& wanted) {
  any_stream_options options;
  options.connect_timeout = wanted.timeout;
  options.rdma.timeouts.keepalive = wanted.keepalive;
  // A reader such as a pager may take its time. Keepalive finds one that has gone.
  options.rdma.timeouts.close = 24h;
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
