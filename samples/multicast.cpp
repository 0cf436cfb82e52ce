// Multicast: every listener in a group gets what a sender says, unless the datagram is lost.

#include <boost/asio/ip/address.hpp>

#include "common.hpp"

namespace {

asio::awaitable<void> run_listener(std::string address, rdmasio::endpoint group) {
  const rdmasio::endpoint local = co_await sample::resolve(address);
  rdmasio::datagram_socket socket(co_await asio::this_coro::executor, local);
  co_await socket.async_join(group);
  std::cout << "joined " << group.address() << '\n';

  std::vector<char> bytes(socket.max_datagram_size());
  for (rdmasio::datagram_peer sender;;) {
    const std::size_t size = co_await socket.async_receive_from(asio::buffer(bytes), sender);
    std::cout << sender.address() << " says: " << sample::printable(asio::buffer(bytes, size))
              << '\n';
  }
}

asio::awaitable<void> run_sender(std::string address, rdmasio::endpoint group, std::string text) {
  const rdmasio::endpoint local = co_await sample::resolve(address);
  rdmasio::datagram_socket socket(co_await asio::this_coro::executor, local);
  // Sending also takes a join, but this kind receives none of the group's traffic.
  const rdmasio::datagram_peer everyone =
      co_await socket.async_join(group, rdmasio::membership::send_only);
  const std::size_t size = co_await socket.async_send_to(asio::buffer(text), everyone);
  std::cout << "sent " << size << " bytes\n";
}

/// Empty unless `text` is a multicast address.
std::optional<rdmasio::endpoint> group_at(const std::string& text) {
  rdmasio::error_code ec;
  const asio::ip::address address = asio::ip::make_address(text, ec);
  if (ec || !address.is_multicast()) return std::nullopt;
  return rdmasio::endpoint(address, 0);
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> args(argv + 1, argv + argc);
  const auto group = args.size() > 2 ? group_at(args[2]) : std::nullopt;
  if (group && args.size() == 3 && args[0] == "listen") {
    return sample::run_until_signal(run_listener(args[1], *group));
  }
  if (group && args.size() == 4 && args[0] == "send") {
    return sample::run(run_sender(args[1], *group, args[3]));
  }
  return sample::usage(
      "multicast listen ADDRESS GROUP\n"
      "       multicast send ADDRESS GROUP TEXT\n"
      "GROUP is a multicast address, such as 239.1.2.3.\n"
      "ADDRESS picks a local InfiniBand or RoCE device, and its port is ignored.");
}
