// The library's end of rdma-core's udaddy and mckey.

#include <boost/asio/as_tuple.hpp>
#include <numeric>
#include <stdexcept>

#include "common.hpp"

namespace {

using namespace std::chrono_literals;
using rdmasio::datagram_peer;
using rdmasio::datagram_socket;
using rdmasio::endpoint;

/// What both programs are given as -C and -S.
constexpr std::size_t message_count = 12;
constexpr std::size_t message_size = 1000;

/// What the device puts before a datagram in a receive buffer.
constexpr std::size_t header_size = 40;

using bytes = std::vector<unsigned char>;

bytes numbered(std::size_t number) {
  bytes message(message_size);
  std::iota(message.begin(), message.end(), static_cast<unsigned char>(number));
  return message;
}

asio::awaitable<void> send_all(datagram_socket& socket, datagram_peer peer,
                               std::optional<rdmasio::immediate> data = {}) {
  std::size_t total = 0;
  for (std::size_t number = 1; number <= message_count; ++number) {
    const bytes message = numbered(number);
    if (data) {
      total += co_await socket.async_send_to(asio::buffer(message), peer, *data);
    } else {
      total += co_await socket.async_send_to(asio::buffer(message), peer);
    }
  }
  std::cout << "sent " << total << " bytes\n";
}

/// Returns the sender, who must be the same throughout. Each datagram must end in `ending`.
asio::awaitable<datagram_peer> receive_all(datagram_socket& socket, bytes ending) {
  bytes message(socket.max_datagram_size());
  datagram_peer first;
  for (std::size_t i = 0; i < message_count; ++i) {
    datagram_peer sender;
    const std::size_t size = co_await socket.async_receive_from(asio::buffer(message), sender);
    if (size != message_size) {
      throw std::runtime_error("a datagram has " + std::to_string(size) + " bytes");
    }
    if (!std::ranges::equal(std::span(message).first(size).last(ending.size()), ending)) {
      throw std::runtime_error("a datagram has the wrong contents");
    }
    if (i == 0) first = sender;
    if (sender != first) throw std::runtime_error("the sender has changed");
  }
  std::cout << "received " << message_count << " datagrams of " << message_size << " bytes from "
            << first.address() << '\n';
  co_return first;
}

asio::awaitable<void> serve_udaddy(datagram_socket& socket, endpoint local) {
  const rdmasio::acceptor_options lookups{.space = rdmasio::port_space::datagram};
  rdmasio::acceptor acceptor(socket.get_executor(), local, lookups);
  sample::announce(acceptor.local_endpoint());
  socket.accept(co_await acceptor.async_next_request());
  const datagram_peer client = co_await receive_all(socket, bytes());
  co_await send_all(socket, client);
}

/// udaddy's server replies to the queue pair that the immediate data names. It sends from the one
/// buffer that it receives into, so each reply is a header and then the start of the last datagram.
asio::awaitable<void> call_udaddy(datagram_socket& socket, endpoint remote) {
  const rdmasio::lookup_result found = co_await socket.async_lookup(remote);
  const rdmasio::immediate reply_to{socket.native_queue_pair()->qp_num};
  co_await send_all(socket, found.peer, reply_to);
  bytes echoed = numbered(message_count);
  echoed.resize(message_size - header_size);
  const datagram_peer sender = co_await receive_all(socket, echoed);
  if (sender != found.peer) throw std::runtime_error("the replies are not the server's");
}

asio::awaitable<void> hear_mckey(datagram_socket& socket, endpoint local, endpoint group) {
  socket.bind(local);
  co_await socket.async_join(group);
  std::cout << "joined\n";
  co_await receive_all(socket, bytes());
}

asio::awaitable<void> tell_mckey(datagram_socket& socket, endpoint local, endpoint group) {
  socket.bind(local);
  const datagram_peer everyone = co_await socket.async_join(group, rdmasio::membership::send_only);
  co_await send_all(socket, everyone);
}

/// Plays a role, and after SIGUSR1, which says that the other end has exited, checks that no
/// datagram is left over.
template <class... Endpoints>
asio::awaitable<void> play(asio::awaitable<void> (*role)(datagram_socket&, Endpoints...),
                           std::type_identity_t<Endpoints>... where) {
  datagram_socket socket(co_await asio::this_coro::executor);
  asio::signal_set other_has_exited(socket.get_executor(), SIGUSR1);
  co_await role(socket, where...);
  co_await other_has_exited.async_wait(asio::deferred);
  datagram_peer sender;
  const auto [ec, size] = co_await socket.async_receive_from(
      asio::mutable_buffer(), sender, rdmasio::timeout(10ms, asio::as_tuple(asio::deferred)));
  if (ec != asio::error::timed_out) {
    throw std::runtime_error("one more receive did not time out: " + ec.message());
  }
}

endpoint at(const char* host) {
  constexpr std::uint16_t udaddy_port = 7174;  // It has no option for another.
  return {asio::ip::make_address(host), udaddy_port};
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view role = argc > 1 ? argv[1] : "";
  if (argc == 3 && role == "serve-udaddy") return sample::run(play(serve_udaddy, at(argv[2])));
  if (argc == 3 && role == "call-udaddy") return sample::run(play(call_udaddy, at(argv[2])));
  if (argc == 4 && (role == "hear-mckey" || role == "tell-mckey")) {
    return sample::run(
        play(role == "hear-mckey" ? hear_mckey : tell_mckey, at(argv[2]), at(argv[3])));
  }
  std::cerr << "usage: interop_datagrams serve-udaddy|call-udaddy IP\n"
               "       interop_datagrams hear-mckey|tell-mckey IP GROUP\n";
  return 2;
}
