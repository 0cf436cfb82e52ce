// The process whose exit is tested.
//   differential_writer tcp|rdma ADDRESS SIZE HOW
// It writes SIZE bytes, prints a line, and leaves in the way that HOW names.
#include <cstdlib>
#include <iostream>
#include <thread>

#include "differential/sockets.hpp"

namespace rdmasio::test {
namespace {

/// Has the context run the handlers of `socket` back to back, for ever.
template <class Socket>
void keep_busy(Socket& socket) {
  socket.async_write_some(asio::const_buffer(),
                          [&socket](error_code, std::size_t) { keep_busy(socket); });
}

/// Leaves while another thread is blocked in a read, whose failure would end the process.
template <class Socket, class Endpoint>
[[noreturn]] void write_without_context(const Endpoint& server, const std::string& text) {
  asio::io_context io;
  Socket socket(io);
  socket.connect(server);
  std::thread([&socket] { read_exactly(socket, 1); }).detach();
  write_all(socket, text);
  std::cout << error_code().message() << std::endl;  // NOLINT(performance-avoid-endl): as below.
  std::exit(0);  // NOLINT(concurrency-mt-unsafe): that is what is tested.
}

template <class Socket>
void write_and_leave(const decltype(socket_kind<Socket>::any_port())& server, std::size_t size,
                     const std::string& how) {
  if (how == "blocking") {
    write_without_context<Socket>(server, pattern(size));
  }
  static asio::io_context lasting;
  asio::io_context local;
  asio::io_context& io = how == "static" ? lasting : local;
  const auto socket = std::make_shared<Socket>(io);
  const std::string text = pattern(size);
  const auto leave = [&](error_code code, std::size_t /*size*/) {
    std::cout << code.message() << std::endl;  // NOLINT(performance-avoid-endl): the test waits.
    if (how == "exit") {
      std::exit(0);  // NOLINT(concurrency-mt-unsafe): that is what is tested.
    } else if (how == "other_thread") {
      keep_busy(*socket);
      std::thread([] { std::exit(0); }).detach();  // NOLINT(concurrency-mt-unsafe): likewise.
      return;
    } else if (how == "handler" || how == "static") {
      static char byte = 0;
      socket->async_read_some(asio::buffer(&byte, 1), [socket](error_code, std::size_t) {});
    } else if (how == "close") {
      socket->close();
    }
    io.stop();
  };
  socket->async_connect(
      server, [&](error_code /*shows*/) { asio::async_write(*socket, asio::buffer(text), leave); });
  const auto work = asio::make_work_guard(io);
  io.run();
}

}  // namespace
}  // namespace rdmasio::test

int main(int argc, char** argv) try {
  using namespace rdmasio::test;
  const std::vector<std::string> words(argv + 1, argv + argc);
  const rdmasio::endpoint server = rdmasio::make_endpoint(words.at(1));
  const std::size_t size = std::stoul(words.at(2));
  if (words.at(0) == "tcp") {
    write_and_leave<tcp_socket>({server.address(), server.port()}, size, words.at(3));
  } else {
    write_and_leave<rdmasio::stream>(server, size, words.at(3));
  }
  return 0;
} catch (const std::exception& failure) {
  std::cerr << "differential_writer: " << failure.what() << '\n';
  return 1;
}
