// Streams that do what a test says, as the RDMA peers of `proxy` and `cat`.
//
// It listens on its argument, and prints that address. Each line of input is "NAME VERB ARGUMENT",
// and gets one line in answer. Byte number i of every stream is i % 251.
#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <iostream>
#include <map>
#include <rdmasio/context.hpp>
#include <rdmasio/stream.hpp>
#include <string>
#include <string_view>

namespace {

namespace asio = boost::asio;

constexpr std::size_t period = 251;
constexpr std::size_t largest_piece = 65'536;

struct peer {
  rdmasio::stream socket;
  std::size_t written = 0;
};

std::string_view pattern(std::size_t start, std::size_t size) {
  static const std::string bytes = [] {
    std::string all;
    while (all.size() < period + largest_piece) all += static_cast<char>(all.size() % period);
    return all;
  }();
  return std::string_view(bytes).substr(start % period, std::min(size, largest_piece));
}

void write(peer& to, std::size_t size) {
  for (const std::size_t end = to.written + size; to.written != end;) {
    to.written += to.socket.write_some(asio::buffer(pattern(to.written, end - to.written)));
  }
}

/// The number of bytes, and how they ended.
std::string read_all(rdmasio::stream& socket) {
  std::string bytes(largest_piece, '\0');
  std::size_t total = 0;
  rdmasio::error_code ending;
  while (const std::size_t size = socket.read_some(asio::buffer(bytes), ending)) {
    if (!bytes.starts_with(pattern(total, size))) throw std::runtime_error("a byte is wrong");
    total += size;
  }
  if (ending != asio::error::eof && ending != asio::error::connection_reset) {
    throw boost::system::system_error(ending);
  }
  return std::to_string(total) + (ending == asio::error::eof ? " end" : " reset");
}

std::string obey(peer& one, rdmasio::stream::acceptor& listener, const std::string& verb,
                 const std::string& argument) {
  if (verb == "read_all") return read_all(one.socket);
  if (verb == "connect") one.socket.connect(rdmasio::make_endpoint(argument));
  if (verb == "accept") listener.accept(one.socket);
  if (verb == "write") write(one, std::stoul(argument));
  if (verb == "await_input") one.socket.wait(rdmasio::stream::wait_read);
  if (verb == "half_close") one.socket.shutdown(rdmasio::stream::shutdown_send);
  if (verb == "close") one.socket.close();
  if (verb == "reset") one.socket.abort();
  return "done";
}

}  // namespace

int main(int /*count*/, char** words) try {
  asio::io_context io(1);
  rdmasio::configure(io, {.waiting = rdmasio::wait_mode::event});
  rdmasio::stream::acceptor listener(io, rdmasio::make_endpoint(words[1]));
  std::cout << listener.local_endpoint() << '\n';
  std::map<std::string, peer> peers;
  for (std::string name, verb, argument; std::cin >> name >> verb >> argument;) {
    peer& one = peers.try_emplace(name, peer{rdmasio::stream(io)}).first->second;
    std::cout << obey(one, listener, verb, argument) << '\n';
  }
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
