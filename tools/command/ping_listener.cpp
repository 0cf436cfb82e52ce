#include "ping_listener.hpp"

#include <charconv>

#include "addresses.hpp"
#include "background_notes.hpp"
#include "client_count.hpp"
#include "settings.hpp"

namespace rdmasio::command {
namespace {

constexpr std::size_t most_clients = 64;

/// Nothing else finds a client that has lost power.
constexpr auto longest_silence = 2 * ping_settings::longest_interval;

/// Zero unless this is a ping client with a size that is allowed.
std::size_t size_asked_for(std::string_view data) {
  if (!data.starts_with(ping_greeting)) return 0;
  data.remove_prefix(ping_greeting.size());
  std::size_t size = 0;
  const char* const end = std::from_chars(data.begin(), data.end(), size).ptr;
  return end == data.end() && size <= ping_settings::largest_size ? size : 0;
}

task echo(connection& client, std::size_t size) {
  // While one is being sent back, the next message needs the other.
  const memory_region memory = client.domain().allocate(2 * size);
  client.post_receive(memory.slice(0, size));
  client.post_receive(memory.slice(size, size));
  co_await client.async_accept(asio::buffer(ping_greeting), use_awaitable);
  for (;;) {
    const auto [failure, message] =
        co_await client.async_receive(timeout(longest_silence, with_code));
    if (failure == asio::error::eof) co_return;
    check(failure, client, "wait for a ping");
    co_await client.async_send(message.slice().slice(0, message.data().size()), use_awaitable);
    client.post_receive(message.slice());
  }
}

task serve(connection_request request, std::size_t size, client_count::place /*held*/) {
  connection client(std::move(request));
  co_await echo(client, size);
}

task accept_clients(std::string address, client_count& places) {
  const auto executor = co_await asio::this_coro::executor;
  configure(executor, {.logger = warning_logger()});  // The library refuses some clients itself.
  acceptor listener(executor);
  co_await listen(listener, address);
  for (;;) {
    auto [failure, request] = co_await listener.async_next_request(with_code);
    check(failure, listener, "wait for a client");
    const std::size_t size = size_asked_for(unpadded(request.private_data()));
    if (size == 0) {
      turn_away(request, "only 'rdmasio ping' is answered here");
    } else if (places.is_full(most_clients)) {
      turn_away(request, "too many clients");
    } else {
      const std::string name = request.remote_endpoint().to_string();
      note("answering {}", name);
      spawn(executor, serve(std::move(request), size, places.take()), name);
    }
  }
}

}  // namespace

void answer_pings(const std::string& address) {
  client_count places;
  const background_notes notes;
  run(accept_clients(address, places)).throw_failure();
}

}  // namespace rdmasio::command
