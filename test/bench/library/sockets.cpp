#include "library/sockets.hpp"

#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>
#include <vector>

namespace rdmasio::bench {
namespace {

namespace asio = boost::asio;
using task = asio::awaitable<void>;

// Each way of moving messages has `bytes` to send from, and says where a received one lies.

struct over_stream {
  auto async_put(std::size_t size) {
    return asio::async_write(link, asio::buffer(bytes, size), asio::deferred);
  }
  auto async_get(std::size_t size) {
    return asio::async_read(link, asio::buffer(bytes, size), asio::deferred);
  }
  [[nodiscard]] std::span<const std::byte> arrived(std::size_t size) const {
    return {bytes.data(), size};
  }

  stream& link;
  std::vector<std::byte> bytes;
};

struct over_channel {
  auto async_put(std::size_t size) { return link.async_send(asio::buffer(bytes, size)); }
  auto async_get(std::size_t /*size*/) { return link.async_receive(); }
  static std::span<const std::byte> arrived(const message& next) {
    return {static_cast<const std::byte*>(next.data().data()), next.size()};
  }

  channel& link;
  std::vector<std::byte> bytes;
};

struct over_channel_into_buffer {
  auto async_put(std::size_t size) { return link.async_send(asio::buffer(bytes, size)); }
  auto async_get(std::size_t /*size*/) { return link.async_receive(asio::buffer(bytes)); }
  [[nodiscard]] std::span<const std::byte> arrived(std::size_t size) const {
    return {bytes.data(), size};
  }

  channel& link;
  std::vector<std::byte> bytes;
};

struct over_channel_registered {
  auto async_put(std::size_t size) { return link.async_send(bytes.slice(0, size)); }
  auto async_get(std::size_t /*size*/) { return link.async_receive(bytes); }
  [[nodiscard]] std::span<const std::byte> arrived(std::size_t size) const {
    return {bytes.data(), size};
  }

  channel& link;
  memory_region bytes;
};

template <class Way>
task play_client(Way& way, const workload& work, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    stamp_message({way.bytes.data(), work.size}, i);
    co_await way.async_put(work.size);
    if (work.kind == exchange::ping_pong) {
      check_message(way.arrived(co_await way.async_get(message_size)), i);
    }
  }
  if (work.kind == exchange::flow) {
    check_message(way.arrived(co_await way.async_get(message_size)), 0);
  }
}

template <class Way>
task play_server(Way& way, const workload& work, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    check_message(way.arrived(co_await way.async_get(work.size)), i, work.size);
    if (work.kind == exchange::ping_pong || i + 1 == count) {
      stamp_message({way.bytes.data(), message_size}, work.kind == exchange::flow ? 0 : i);
      co_await way.async_put(message_size);
    }
  }
}

template <class Way>
task play(Way& way, const command_line& command) {
  const auto run_phase = command.side == role::server ? play_server<Way> : play_client<Way>;
  co_await run_phase(way, command.work, command.work.warm_up.count + command.work.growth);
  task measured = run_phase(way, command.work, command.work.measured.count);
  const meter running;
  co_await std::move(measured);
  const measurement result = running.stop();
  if (command.side == role::server) {
    co_await way.link.async_wait_disconnect();
  } else {
    co_await way.link.async_close();
  }
  report(command, result);
}

template <class Socket>
task establish(Socket& link, const command_line& command) {
  require_socket_workload(command.work);
  const endpoint where(asio::ip::make_address(command.address), command.port);
  if (command.side == role::server) {
    typename Socket::acceptor listener(link.get_executor(), where);
    announce_listening();
    co_await listener.async_accept(link);
  } else {
    co_await link.async_connect(where);
  }
}

}  // namespace

task compete(stream& link, const command_line& command) {
  co_await establish(link, command);
  over_stream way{link, std::vector<std::byte>(command.work.size)};
  co_await play(way, command);
}

task compete(channel& link, const command_line& command) {
  co_await establish(link, command);
  over_channel way{link, std::vector<std::byte>(command.work.size)};
  co_await play(way, command);
}

task compete_between_buffers(channel& link, const command_line& command) {
  co_await establish(link, command);
  over_channel_into_buffer way{link, std::vector<std::byte>(command.work.size)};
  co_await play(way, command);
}

task compete_between_slices(channel& link, const command_line& command) {
  co_await establish(link, command);
  over_channel_registered way{link, link.domain().allocate(command.work.size)};
  co_await play(way, command);
}

}  // namespace rdmasio::bench
