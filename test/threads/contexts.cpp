#include <atomic>
#include <future>
#include <thread>

#include "support/link.hpp"

namespace rdmasio::test {
namespace {

using asio::experimental::awaitable_operators::operator&&;

constexpr unsigned rounds = 100;

// Boost.Test's checks are for one thread, so these count what was right.
task ask(connection& client, std::atomic<unsigned>& right) {
  for (unsigned i = 0; i < rounds; ++i) {
    const std::string question = pattern(40, i);
    co_await client.async_send(asio::buffer(question));
    std::tuple<error_code, received> answer;
    do {
      answer = co_await client.async_receive(timeout(200us, checked));
    } while (std::get<0>(answer) == asio::error::timed_out);
    right += text_of(std::get<1>(answer).data()) == question ? 1U : 0U;
    client.post_receive(std::get<1>(answer).slice());
  }
  co_await client.async_disconnect();
}

task echo(connection& server) {
  for (unsigned i = 0; i < rounds; ++i) {
    const received message = co_await server.async_receive();
    co_await server.async_send(message.data());
    server.post_receive(message.slice());
  }
  co_await server.async_wait_disconnect();
}

task converse(asio::any_io_executor asking, asio::any_io_executor answering,
              std::atomic<unsigned>& right) {
  connection client(asking);
  connection server(answering);
  co_await join(client, server);
  co_await (asio::co_spawn(asking, ask(client, right), asio::use_awaitable) &&
            asio::co_spawn(answering, echo(server), asio::use_awaitable));
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(contexts, with_context)

BOOST_AUTO_TEST_CASE(distinct_objects_share_a_context_that_four_threads_run) {
  std::atomic<unsigned> right = 0;
  std::vector<std::future<void>> conversations;
  for (int i = 0; i < 4; ++i) {
    const asio::any_io_executor executor =
        i % 2 == 0 ? asio::any_io_executor(io.get_executor()) : asio::make_strand(io);
    conversations.push_back(asio::co_spawn(asio::make_strand(io),
                                           converse(executor, executor, right), asio::use_future));
  }
  {
    std::array<std::jthread, 4> threads;
    for (std::jthread& thread : threads) {
      thread = std::jthread([this] { io.run(); });
    }
  }
  for (auto& conversation : conversations) {
    conversation.get();
  }
  BOOST_TEST(right == 4 * rounds);
}

BOOST_AUTO_TEST_CASE(two_contexts_share_a_device) {
  std::atomic<unsigned> right = 0;
  asio::io_context other;
  {
    std::jthread thread;
    const auto work = asio::make_work_guard(other);
    thread = std::jthread([&other] { other.run(); });
    run(io, converse(io.get_executor(), other.get_executor(), right));
  }
  BOOST_TEST(right == rounds);
}

BOOST_AUTO_TEST_CASE(a_thread_pool_can_be_joined_with_idle_connections_open) {
  std::atomic<unsigned> right = 0;
  asio::thread_pool pool(2);
  connection client(pool);
  connection server(pool);
  const acceptor listener(pool, site::here().local);
  asio::co_spawn(asio::make_strand(pool), join(client, server), asio::use_future).get();
  asio::co_spawn(asio::make_strand(pool), converse(pool.get_executor(), pool.get_executor(), right),
                 asio::use_future)
      .get();
  pool.join();
  BOOST_TEST(right == rounds);
  BOOST_TEST(client.is_connected());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
