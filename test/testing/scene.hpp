// A server and helpers for the tests of rdmasio::testing.
#pragma once

#include <boost/asio.hpp>
#include <boost/test/unit_test.hpp>
#include <rdmasio/rdmasio.hpp>
#include <rdmasio/testing.hpp>

namespace rdmasio::test {

namespace asio = boost::asio;
using namespace std::chrono_literals;

struct checked_fabric {
  checked_fabric() = default;
  checked_fabric(const checked_fabric&) = delete;
  checked_fabric& operator=(const checked_fabric&) = delete;
  ~checked_fabric() { BOOST_TEST(testing::finish() == ""); }
};

inline std::vector<testing::profile> all_profiles() {
  std::vector<testing::profile> all;
  for (int i = 0; i <= static_cast<int>(testing::profile::microsoft); ++i) {
    all.push_back(static_cast<testing::profile>(i));
  }
  return all;
}

inline asio::awaitable<void> echo(stream& client) {
  std::vector<char> data(65536);
  for (;;) {
    const std::size_t size = co_await client.async_read_some(asio::buffer(data));
    co_await asio::async_write(client, asio::buffer(data, size), asio::deferred);
  }
}

/// An echo server on a thread of its own, and a client that makes blocking calls.
struct echo_scene {
  explicit echo_scene(testing::profile on, const stream_options& options = {})
      : where(testing::address_of(on, 7471)), host({.count = 1}, where, echo), client(io, options) {
    client.connect(where);
    BOOST_TEST(!round_trip());
  }

  error_code round_trip(std::size_t size = 1) {
    const std::string sent(size, 'x');
    std::string back(size, '-');
    error_code outcome;
    if (asio::write(client, asio::buffer(sent), outcome); !outcome) {
      asio::read(client, asio::buffer(back), outcome);
    }
    BOOST_TEST((outcome || back == sent));
    return outcome;
  }

  error_code reconnect() {
    client = stream(io);
    error_code outcome;
    std::ignore = client.connect(where, outcome);
    return outcome;
  }

  endpoint where;
  server<stream> host;
  asio::io_context io;
  stream client;
};

}  // namespace rdmasio::test
