// Fetches scattered pages of a cache, as one moves a KV cache between hosts. For each request the
// client grants the memory that the pages go to. The server writes them as one batch, whose notice
// says that they are in place. Both sides have a deadline, and a request that misses one ends
// alone.

#include <boost/asio/as_tuple.hpp>
#include <boost/endian/conversion.hpp>
#include <cstring>
#include <random>

#include "common.hpp"

namespace {

using namespace std::chrono_literals;
using clock_type = std::chrono::steady_clock;

constexpr std::size_t page_size = std::size_t{16} * 1024;
constexpr std::size_t pages_in_cache = 128;
constexpr std::size_t pages_in_request = 32;
constexpr auto server_deadline = 10s;
constexpr auto with_code = asio::as_tuple(asio::deferred);

/// Only bytes, so that it can be sent as it is.
struct request {
  std::array<unsigned char, 4> id;
  std::array<std::byte, rdmasio::remote_buffer::encoded_size> target;
  std::array<std::uint8_t, pages_in_request> pages;
};

/// Every byte of a page is its number, so the client can check what it gets.
rdmasio::memory_region make_cache(const rdmasio::protection_domain& domain) {
  const rdmasio::memory_region cache = domain.allocate(pages_in_cache * page_size);
  for (std::size_t page = 0; page < pages_in_cache; ++page) {
    std::memset(cache.data() + (page * page_size), static_cast<int>(page), page_size);
  }
  return cache;
}

asio::awaitable<void> serve(rdmasio::channel client) {
  const rdmasio::memory_region cache = make_cache(client.domain());
  for (request asked{};;) {
    const auto [ended, size] =
        co_await client.async_receive(asio::buffer(&asked, sizeof asked), with_code);
    if (ended == asio::error::eof) co_return;
    if (ended) throw rdmasio::diagnosed_error(sample::explain(client, ended));
    if (size != sizeof asked) throw std::runtime_error("the client sent a short request");

    const auto target = rdmasio::remote_buffer::decode(asio::buffer(asked.target));
    std::vector<rdmasio::piece> pieces;
    pieces.reserve(asked.pages.size());
    for (const std::size_t page : asked.pages) {
      pieces.push_back({cache.slice(page * page_size, page_size),
                        target.slice(pieces.size() * page_size, page_size)});
    }
    const auto [ec, done] = co_await client.async_write_batch(
        pieces, asio::buffer(asked.id), rdmasio::timeout(server_deadline, with_code));
    if (ec) std::cout << "a request ended after " << done << " pages: " << ec.message() << '\n';
  }
}

asio::awaitable<void> run_server(std::string address) {
  const auto executor = co_await asio::this_coro::executor;
  const rdmasio::endpoint local = co_await sample::resolve(address);
  rdmasio::channel::acceptor acceptor(executor, local);
  sample::announce(acceptor.local_endpoint());
  for (;;) {
    rdmasio::channel client = co_await acceptor.async_accept();
    asio::co_spawn(executor, serve(std::move(client)), sample::print_failure);
  }
}

/// Returns whether the notice for `id` came in time. One for a request that was given up is
/// skipped.
asio::awaitable<bool> await_notice(rdmasio::channel& server, std::array<unsigned char, 4> id,
                                   clock_type::time_point deadline) {
  for (std::array<unsigned char, 4> landed{};;) {
    const auto [ec, size] = co_await server.async_receive(
        asio::buffer(landed), rdmasio::timeout(deadline - clock_type::now(), with_code));
    if (ec == asio::error::timed_out && server.is_connected()) co_return false;
    if (ec) throw boost::system::system_error(ec);
    if (size == id.size() && landed == id) co_return clock_type::now() <= deadline;
  }
}

void check(const rdmasio::memory_region& memory, const request& asked) {
  for (std::size_t i = 0; i < memory.size(); ++i) {
    if (memory.data()[i] != std::byte{asked.pages.at(i / page_size)}) {
      throw std::runtime_error("a page is wrong");
    }
  }
}

asio::awaitable<void> run_client(std::string address, std::vector<unsigned> deadlines) {
  rdmasio::channel server(co_await asio::this_coro::executor);
  const rdmasio::endpoint where = co_await sample::resolve(address);
  co_await server.async_connect(where);
  const rdmasio::memory_region memory = server.domain().allocate(pages_in_request * page_size);
  std::mt19937 random(std::random_device{}());
  for (std::uint32_t id = 0; id < deadlines.size(); ++id) {
    const auto deadline = clock_type::now() + std::chrono::microseconds(deadlines[id]);
    rdmasio::memory_window open = server.grant(memory, rdmasio::remote_access::write);
    request asked{.id = {}, .target = open.remote().encode(), .pages = {}};
    boost::endian::store_big_u32(asked.id.data(), id);
    std::ranges::generate(asked.pages, [&] { return random() % pages_in_cache; });
    co_await server.async_send(asio::buffer(&asked, sizeof asked));

    const bool has_landed = co_await await_notice(server, asked.id, deadline);
    if (has_landed) {
      check(memory, asked);
    } else {
      // The server may be writing. Once this returns it has stopped, and the memory is free again.
      co_await server.async_revoke(std::move(open));
    }
    std::cout << "request " << id << (has_landed ? ": landed\n" : ": given up\n");
  }
  co_await server.async_close();
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 2 && words[0] == "serve") {
    return sample::run_until_signal(run_server(words[1]));
  }
  std::vector<unsigned> deadlines;
  for (std::size_t i = 2; i < words.size(); ++i) {
    deadlines.push_back(sample::positive_number(words[i]).value_or(0));
  }
  if (words.size() > 2 && words[0] == "fetch" && std::ranges::count(deadlines, 0U) == 0) {
    return sample::run(run_client(words[1], deadlines));
  }
  return sample::usage(
      "page_transfer serve ADDRESS\n"
      "       page_transfer fetch ADDRESS MICROSECONDS...    one request for each deadline");
}
