// Whichever allocation fails, at either end, every call ends once, and the next call works.
#include <future>

#include "fabric/allocation_count.hpp"
#include "rpc/scenes.hpp"
#include "service/despite_failure.hpp"

namespace rdmasio::test {
namespace {

enum class side : std::uint8_t { client, server };

/// The server has its own thread, so it needs none of Asio's strands, which do not survive a failed
/// allocation. Returns whether there were as many allocations as `nth`.
bool calls_survive_failure(const std::string& where, side end, std::size_t nth) {
  BOOST_TEST_INFO_SCOPE(where << ", allocation " << nth << " at the "
                              << (end == side::client ? "client" : "server"));
  rpc::service methods;
  methods.on("echo", echo_request).on("refuse", [](rpc::call& call) -> task {
    co_return call.fail(7, "a text that is too long for a string's own bytes");
  });
  const rpc::server host({.count = 1}, where, methods, {.on_failure = [](const auto& /*each*/) {}});
  asio::io_context io;
  rpc::client client(io, host.local_addresses(), patient);
  BOOST_TEST_REQUIRE(is(ask(io, client, "echo").code, {}));
  const auto fail_allocation = [&](std::size_t next) {
    if (end == side::client) {
      return fabric::fail_allocation(next);
    }
    std::promise<std::size_t> left;
    std::future<std::size_t> result = left.get_future();
    asio::post(host.get_executor(), [next, left = std::move(left)]() mutable {
      left.set_value(fabric::fail_allocation(next));
    });
    return result.get();
  };

  const std::array requests{pattern(64), pattern(200 * kib), pattern(20 * kib)};
  std::array<error_code, 4> codes;
  std::array<message, 4> replies;
  std::array<int, 4> completions{};
  fail_allocation(nth);
  for (std::size_t i = 0; i < codes.size(); ++i) {
    const bool has_started = despite_failure([&, i] {
      client.async_call(i < requests.size() ? "echo" : "refuse",
                        asio::buffer(requests.at(i % requests.size())),
                        [&, i](error_code code, message reply) {
                          codes.at(i) = code;
                          replies.at(i) = std::move(reply);
                          ++completions.at(i);
                        });
    });
    if (!has_started) {
      codes.at(i) = asio::error::no_memory;
      ++completions.at(i);
    }
  }
  while (!despite_failure(
      [&] { run_until(io, [&] { return std::ranges::count(completions, 0) == 0; }); })) {
  }
  const bool has_failed = fail_allocation(0) == 0;

  for (std::size_t i = 0; i < codes.size(); ++i) {
    const error_code& code = codes.at(i);
    const bool is_answer = i < requests.size()
                               ? !code && text_of(replies.at(i).data()) == requests.at(i)
                               : code == rpc::application_error(7);
    const bool is_shortage = code == asio::error::no_memory || code == rpc::error::overloaded ||
                             code == rpc::error::handler_failed || code == rpc::error::not_sent ||
                             code == rpc::error::outcome_unknown;
    BOOST_TEST((is_answer || (has_failed && is_shortage)), "call " << i << ": " << code.message());
  }
  // The first may still meet the end of the old connection.
  BOOST_TEST((ask(io, client, "echo", "next").text == "next" ||
              ask(io, client, "echo", "next").text == "next"));
  BOOST_TEST(std::ranges::count(completions, 1) == std::ssize(completions));
  return has_failed;
}

}  // namespace

BOOST_AUTO_TEST_CASE(calls_survive_the_failure_of_each_allocation) {
  for (const std::string& where : {rdma_here(), std::string(tcp_here)}) {
    for (const side end : {side::client, side::server}) {
      std::size_t nth = 1;
      while (calls_survive_failure(where, end, nth)) {
        ++nth;
      }
      BOOST_TEST(nth > 3U);
    }
  }
}

}  // namespace rdmasio::test
