// Datagrams and multicast. Any datagram may be lost, so the client repeats each until it is echoed.
#include <infiniband/verbs.h>

#include "selftest/checks.hpp"
#include "selftest/transfers.hpp"

namespace rdmasio::command::selftest {
namespace {

constexpr std::size_t largest_mtu = 4096;

datagram_socket& bind_socket(side& me, const datagram_options& options = {}) {
  me.step("bind");
  return me.make<datagram_socket>(me.executor(), me.local(), options);
}

asio::awaitable<connection_request> wait_for_lookup(side& me) {
  const acceptor_options lookups{.space = port_space::datagram};
  return me.next_request(me.make<acceptor>(me.executor(), me.local(), lookups));
}

/// The size of a datagram is also the seed of its pattern.
asio::awaitable<std::size_t> receive_datagram(datagram_socket& socket, datagram_peer& sender) {
  std::string bytes(largest_mtu, '\0');
  const std::size_t size =
      co_await socket.async_receive_from(asio::buffer(bytes), sender, use_awaitable);
  expect_bytes(asio::buffer(bytes, size), pattern(size, size));
  co_return size;
}

task send_datagram(datagram_socket& socket, datagram_peer to, std::size_t size) {
  const std::string bytes = pattern(size, size);
  co_await socket.async_send_to(asio::buffer(bytes), to, use_awaitable);
}

task repeat_datagram(datagram_socket& socket, datagram_peer to, std::size_t size) {
  for (;;) {
    co_await send_datagram(socket, to, size);
    co_await pause_for(std::chrono::milliseconds(200));
  }
}

/// Answers each sender with a datagram that is `added` bytes longer than its own.
task echo_datagrams(datagram_socket& socket, std::size_t added) {
  for (datagram_peer sender;;) {
    const std::size_t size = co_await receive_datagram(socket, sender);
    co_await send_datagram(socket, sender, size + added);
  }
}

task wait_for_datagram(datagram_socket& socket, std::size_t size) {
  datagram_peer sender;
  for (bool has_come = false; !has_come;) {
    has_come = co_await receive_datagram(socket, sender) == size;
  }
}

task expect_no_loopback(datagram_socket& socket, std::size_t own_size) {
  datagram_peer sender;
  const std::size_t size = co_await receive_datagram(socket, sender);
  expect(size != own_size, "the sender received its own datagram");
}

task datagram_sizes(side& me) {
  co_await me.require(me.capabilities().datagrams, "the device has no datagrams");
  datagram_socket& socket = bind_socket(me);
  me.step("look up");
  if (me.is_client()) {
    const std::uint64_t of_server = co_await me.number_from_other();
    const endpoint server = co_await me.server_endpoint();
    const lookup_result found = co_await socket.async_lookup(server, {}, use_awaitable);
    const auto most = std::min<std::size_t>(socket.max_datagram_size(), of_server);
    for (const std::size_t size : sizes_across(1, {32, 64, 96, 128, 256, most})) {
      if (size > most) continue;
      me.step(fmt::format("get an echo of {} bytes", size));
      co_await either(wait_for_datagram(socket, size), repeat_datagram(socket, found.peer, size));
    }
    co_await me.barrier();
  } else {
    me.tell(std::to_string(socket.max_datagram_size()));
    socket.accept(co_await wait_for_lookup(me));
    me.step("echo datagrams");
    co_await either(echo_datagrams(socket, 0), me.barrier());
  }
}

task reject_lookup(side& me) {
  co_await me.require(me.capabilities().datagrams, "the device has no datagrams");
  const std::string reason = pattern(100, 1);
  if (me.is_client()) {
    datagram_socket& socket = bind_socket(me);
    me.step("look up a server that rejects");
    const endpoint server = co_await me.server_endpoint();
    const auto [outcome, found] = co_await socket.async_lookup(server, {}, with_code);
    if (outcome != error::rejected) check(outcome, socket, "look up");
    expect_bytes(asio::buffer(unpadded(found.rejection.data())), reason);
  } else {
    me.step("reject");
    connection_request request = co_await wait_for_lookup(me);
    request.reject(asio::buffer(reason));
  }
}

task require_multicast(side& me) {
  co_await me.require(me.capabilities().multicast, "the device has no multicast");
  const bool has_groups =
      me.transport() != transport::roce || me.local().family() == address_family::ipv4;
  co_await me.require(has_groups, "RoCE joins only IPv4 groups");
}

/// Both sides join a group of local scope. The server names it after a port that it holds, so that
/// other selftests are unlikely to use the same.
asio::awaitable<datagram_peer> join_group(side& me, datagram_socket& socket) {
  me.step("join a group");
  std::uint16_t number = 0;
  if (me.is_client()) {
    number = (co_await me.server_endpoint()).port();
  } else {
    auto& placeholder = me.make<cm_id>(me.executor(), port_space::datagram);
    placeholder.bind(me.local());
    number = placeholder.local_endpoint().port();
    me.tell(std::to_string(number));
  }
  const endpoint group =
      make_endpoint(me.local().family() == address_family::ipv4
                        ? fmt::format("239.255.{}.{}:0", number / 256 % 128, number % 256)
                        : fmt::format("[ff12::7480:{:x}]:0", number));
  const datagram_peer members =
      co_await socket.async_join(group, membership::send_and_receive, use_awaitable);
  co_await me.barrier();
  co_return members;
}

task multicast(side& me) {
  constexpr std::size_t size = 200;
  co_await require_multicast(me);
  datagram_socket& socket = bind_socket(me);
  const datagram_peer group = co_await join_group(me, socket);
  me.step("transfer a datagram to the group");
  if (me.is_client()) {
    co_await either(repeat_datagram(socket, group, size), me.barrier());
  } else {
    co_await wait_for_datagram(socket, size);
    co_await me.barrier();
  }
}

/// The server echoes to the sender alone, so the client's own datagram would come before the echo.
task block_multicast_loopback(side& me) {
  constexpr std::size_t size = 200;
  co_await require_multicast(me);
  me.allow_refusal();
  const datagram_options options{
      .creation_flags = me.is_client() ? unsigned{IBV_QP_CREATE_BLOCK_SELF_MCAST_LB} : 0U};
  datagram_socket& socket = bind_socket(me, options);
  const datagram_peer group = co_await join_group(me, socket);
  me.step("transfer a datagram to the group, with loopback blocked");
  if (me.is_client()) {
    co_await either(expect_no_loopback(socket, size), repeat_datagram(socket, group, size));
    co_await me.barrier();
  } else {
    co_await either(echo_datagrams(socket, 1), me.barrier());
  }
}

}  // namespace

check_list datagram_checks() {
  return {{"datagram.sizes", datagram_sizes},
          {"datagram.reject", reject_lookup},
          {"datagram.multicast", multicast},
          {"datagram.creation_flags", block_multicast_loopback}};
}

}  // namespace rdmasio::command::selftest
