#include "standard_end.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <boost/asio/write.hpp>
#include <system_error>
#include <vector>

#include "output.hpp"
#include "stop_signals.hpp"

namespace rdmasio::command {
namespace {

using local_socket = asio::local::stream_protocol::socket;

int copy_to_end(int from, int to) {
  std::vector<char> bytes(std::size_t{64} * 1024);
  for (;;) {
    const ssize_t size = read(from, bytes.data(), bytes.size());
    if (size == 0) return 0;
    if (size > 0) {
      const int failure = write_fully(to, {bytes.data(), static_cast<std::size_t>(size)});
      if (failure != 0) return failure;
    } else if (errno == EAGAIN) {
      pollfd more{.fd = from, .events = POLLIN, .revents = 0};
      poll(&more, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
}

int copy_input(int socket) { return copy_to_end(STDIN_FILENO, socket); }

int copy_output(int socket) {
  if (const int failure = copy_to_end(socket, STDOUT_FILENO)) return failure;
  shutdown(STDOUT_FILENO, SHUT_WR);  // If it is a socket, standard input may keep it open.
  // Some file systems report a failed write only to a close. The number must stay taken.
  const int failure = close(dup(STDOUT_FILENO)) == 0 ? 0 : errno;
  const int nothing = open("/dev/null", O_WRONLY | O_CLOEXEC);
  dup2(nothing, STDOUT_FILENO);
  close(nothing);
  return failure;
}

}  // namespace

void standard_end::copier::start(int (*work)(int)) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "make a socket pair");
  }
  socket.assign(asio::local::stream_protocol(), ends[0]);
  start_thread("copy standard input or output", [work, own = ends[1], result = failure] {
    *result = work(own);
    ::close(own);
  }).detach();
}

standard_end::standard_end(const asio::any_io_executor& executor, bool has_input)
    : input_(executor), output_(executor) {
  if (has_input) input_.start(copy_input);
  output_.start(copy_output);
}

asio::awaitable<std::size_t> standard_end::read_some(asio::mutable_buffer into) {
  if (!input_.socket.is_open()) co_return 0;
  const auto [failure, size] = co_await input_.socket.async_read_some(into, with_code);
  if (!failure) co_return size;
  if (!input_.socket.is_open()) co_return 0;
  const int number = failure == asio::error::eof ? input_.failure->load() : failure.value();
  if (number != 0) throw std::system_error(number, std::generic_category(), "read standard input");
  co_return 0;
}

task standard_end::write(asio::const_buffer bytes) {
  const auto [failure, size] = co_await asio::async_write(output_.socket, bytes, with_code);
  written_ += size;
  if (failure) fail_to_print(*output_.failure != 0 ? output_.failure->load() : failure.value());
}

task standard_end::await_output() {
  co_await output_.socket.async_wait(local_socket::wait_read, use_awaitable);
  if (*output_.failure != 0) fail_to_print(*output_.failure);
}

task standard_end::end_output() {
  error_code has_stopped;
  std::ignore = output_.socket.shutdown(local_socket::shutdown_send, has_stopped);
  co_await await_output();
  if (written_ != 0 && isatty(STDIN_FILENO) != 0) input_.socket.close();
}

}  // namespace rdmasio::command
