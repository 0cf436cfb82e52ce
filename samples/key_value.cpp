// A key-value store on `channel`. Requests and small values travel as messages. For a large value
// the server opens a window, and the client reads it while the server's processor does nothing.

#include <boost/asio/as_tuple.hpp>
#include <iterator>
#include <map>

#include "common.hpp"

namespace {

// The first byte of every message.
enum class verb : char {
  put = 'p',     // Then the key. The value follows as a message of its own.
  get = 'g',     // Then the key.
  done = 'd',    // The value is stored, or has been read.
  value = 'v',   // Then the value.
  window = 'w',  // Then where to read the value.
  missing = 'm',
};

constexpr std::size_t largest_in_message = 4096;
const rdmasio::channel_options options{.max_message_size = std::size_t{64} << 20U};

struct parsed {
  explicit parsed(const rdmasio::message& from) : rest(from.data() + 1) {
    if (from.size() == 0) throw std::runtime_error("the peer sent an empty message");
    what = *static_cast<const verb*>(from.data().data());
  }

  [[nodiscard]] std::string text() const {
    return {static_cast<const char*>(rest.data()), rest.size()};
  }

  verb what{};
  asio::const_buffer rest;
};

asio::awaitable<void> say(rdmasio::channel& peer, verb what, asio::const_buffer rest = {}) {
  const std::array pieces{asio::const_buffer(&what, 1), rest};
  co_await peer.async_send(pieces);
}

/// A reader keeps its value alive, whatever is put under the key meanwhile.
using store = std::map<std::string, std::shared_ptr<const rdmasio::message>>;

asio::awaitable<void> answer_get(rdmasio::channel& client,
                                 std::shared_ptr<const rdmasio::message> value) {
  if (value->size() <= largest_in_message) {
    co_return co_await say(client, verb::value, value->data());
  }
  // Registered for each reader, since clients may come through different devices.
  const rdmasio::memory_region memory =
      co_await client.domain().async_register(client.get_executor(), value->data());
  const rdmasio::memory_window open = client.grant(memory, rdmasio::remote_access::read);
  const auto where = open.remote().encode();
  co_await say(client, verb::window, asio::buffer(where));
  co_await client.async_receive();  // The window closes when the client is done.
}

asio::awaitable<void> serve(rdmasio::channel client, store& values) {
  for (;;) {
    const auto [ec, next] = co_await client.async_receive(asio::as_tuple(asio::deferred));
    if (ec == asio::error::eof) co_return;
    if (ec) throw rdmasio::diagnosed_error(sample::explain(client, ec));
    const parsed request(next);
    const std::string key = request.text();
    if (request.what == verb::put) {
      rdmasio::message value = co_await client.async_receive();
      values[key] = std::make_shared<const rdmasio::message>(std::move(value));
      co_await say(client, verb::done);
    } else if (request.what != verb::get) {
      throw std::runtime_error("the client sent an unknown request");
    } else if (const auto found = values.find(key); found != values.end()) {
      co_await answer_get(client, found->second);
    } else {
      co_await say(client, verb::missing);
    }
  }
}

asio::awaitable<void> run_server(std::string address, store& values) {
  const auto executor = co_await asio::this_coro::executor;
  const rdmasio::endpoint local = co_await sample::resolve(address);
  rdmasio::channel_options for_many = options;
  for_many.shared_receives.emplace();
  rdmasio::channel::acceptor acceptor(executor, local, for_many);
  sample::announce(acceptor.local_endpoint());
  for (;;) {
    rdmasio::channel client = co_await acceptor.async_accept();
    asio::co_spawn(executor, serve(std::move(client), values), sample::print_failure);
  }
}

asio::awaitable<void> put(rdmasio::channel& server, std::string key) {
  const std::string value(std::istreambuf_iterator<char>(std::cin), {});
  co_await say(server, verb::put, asio::buffer(key));
  co_await server.async_send(asio::buffer(value));
  co_await server.async_receive();
}

void print(asio::const_buffer bytes) {
  std::cout.write(static_cast<const char*>(bytes.data()),
                  static_cast<std::streamsize>(bytes.size()));
}

asio::awaitable<void> get(rdmasio::channel& server, std::string key) {
  co_await say(server, verb::get, asio::buffer(key));
  const rdmasio::message next = co_await server.async_receive();
  const parsed reply(next);
  if (reply.what == verb::value) {
    print(reply.rest);
  } else if (reply.what == verb::window) {
    const auto source = rdmasio::remote_buffer::decode(reply.rest);
    const rdmasio::memory_region piece = server.domain().allocate(std::size_t{1} << 20U);
    for (std::uint64_t offset = 0; offset < source.size; offset += piece.size()) {
      const std::size_t size = std::min<std::uint64_t>(piece.size(), source.size - offset);
      co_await server.async_read(piece.slice(0, size), source.slice(offset, size));
      print(piece.slice(0, size).buffer());
    }
    co_await say(server, verb::done);
  } else {
    co_await server.async_close();
    throw std::runtime_error("there is no value under '" + key + "'");
  }
}

asio::awaitable<void> run_client(std::string address, verb what, std::string key) {
  rdmasio::channel server(co_await asio::this_coro::executor, options);
  const rdmasio::endpoint where = co_await sample::resolve(address);
  co_await server.async_connect(where);
  if (what == verb::put) {
    co_await put(server, key);
  } else {
    co_await get(server, key);
  }
  co_await server.async_close();
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 2 && words[0] == "serve") {
    store values;
    return sample::run_until_signal(run_server(words[1], values));
  }
  if (words.size() == 3 && (words[0] == "put" || words[0] == "get")) {
    return sample::run(run_client(words[1], words[0] == "put" ? verb::put : verb::get, words[2]));
  }
  return sample::usage(
      "key_value serve ADDRESS\n"
      "       key_value put ADDRESS KEY <VALUE\n"
      "       key_value get ADDRESS KEY >VALUE");
}
