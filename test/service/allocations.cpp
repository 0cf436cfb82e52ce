// When an allocation fails, no checkout or connect may be left waiting, and no place stay taken.
#include "fabric/allocation_count.hpp"
#include "service/despite_failure.hpp"
#include "service/dialler.hpp"
#include "service/scenes.hpp"
#include "service/session.hpp"

namespace rdmasio::test {
namespace {

struct borrower {
  void start(connection_pool<any_stream>& pool) {
    const bool has_started = despite_failure([&] {
      pool.async_checkout([this](error_code result, lease<any_stream> got) {
        code = result;
        held = std::move(got);
        ++calls;
      });
    });
    calls += has_started ? 0 : 1;
  }

  lease<any_stream> held;
  error_code code;
  int calls = 0;
};

/// The first checkout finds a connection that has died unused, and the second waits for the first.
/// No connect starts, because Asio's strands do not survive a failed allocation. Returns whether
/// there were as many allocations as `nth`.
bool pool_survives_failure(std::size_t nth) {
  BOOST_TEST_INFO_SCOPE("allocation " << nth);
  asio::io_context io;
  asio::ip::tcp::acceptor listener(io, {asio::ip::address_v4::loopback(), 0});
  any_stream* newest = nullptr;
  connection_pool_options<any_stream> options{.limits = unhurried};
  options.limits.min_size = options.limits.max_size = 2;
  options.limits.first_backoff = options.limits.longest_backoff = 1h;
  options.limits.check_interval = 1h;
  options.connect = [&](any_stream& socket, const address_list& to) {
    newest = &socket;
    return socket.async_connect(to, asio::use_awaitable);
  };
  connection_pool<any_stream> pool(io, {listener.local_endpoint(), scheme::tcp}, options);
  run_until(io, [&] { return pool.counters().idle == 2; });
  newest->shutdown(any_stream::shutdown_both);
  const auto run_despite_failure = [&](const std::function<bool()>& condition) {
    while (!despite_failure([&] { run_until(io, condition); })) {
    }
  };

  std::array<borrower, 2> borrowers;
  fabric::fail_allocation(nth);
  for (borrower& each : borrowers) {
    each.start(pool);
  }
  for (borrower& each : borrowers) {
    run_despite_failure([&each] { return each.calls != 0; });
    each.held.give_back();
  }
  const bool has_failed = fabric::fail_allocation(0) == 0;

  for (const borrower& each : borrowers) {
    BOOST_TEST(each.calls == 1);
    BOOST_TEST((!each.code || each.code == asio::error::no_memory));
  }
  BOOST_TEST(is(wait_for(io, pool.async_checkout()), {}));
  return has_failed;
}

/// There is no memory for the frame of its coroutine.
struct frameless final : detail::dial_target, detail::served_socket {
  explicit frameless(bool& aborted) : is_aborted(aborted) {}

  task connect(scheme /*over*/, endpoint /*where*/) override { throw std::bad_alloc(); }
  task serve() override { throw std::bad_alloc(); }
  detail::connection_label count_in(detail::socket_account& /*account*/) override { return {}; }
  void abort() override { is_aborted = true; }
  bool close_in_order(std::function<void(error_code)> /*done*/) override { return false; }
  bool may_have_reported(const error_code& /*code*/) override { return false; }
  [[nodiscard]] diagnostics explanation() const override { return {}; }
  [[nodiscard]] rejection last_rejection() const override { return {}; }

  bool& is_aborted;
};

}  // namespace

BOOST_AUTO_TEST_CASE(a_connect_and_a_session_whose_handler_is_lost_still_end) {
  asio::io_context io;
  bool is_aborted = false;
  std::vector<error_code> failures;
  bool is_done = false;
  std::make_shared<detail::dialler>(
      io.get_executor(), std::make_shared<frameless>(is_aborted),
      detail::dial_plan{
          .addresses = tcp_here,
          .step_limit = 1h,
          .before_step = [](const auto& /*step*/) { return detail::step_verdict::go; },
          .on_failure = [&](const auto& each) { failures.push_back(each.cause.code); },
          .on_done = [&](const auto* reached) { is_done = reached == nullptr; }})
      ->start();
  detail::socket_account account(io.get_executor());
  asio::post(io, [&] {
    const auto on_end = [&](const auto& how) { failures.push_back(how.failure.code); };
    std::make_shared<detail::session>(io.get_executor(), detail::connection_label(), on_end)
        ->run([&](auto&&...) { return std::make_unique<frameless>(is_aborted); }, account,
              asio::ip::tcp::socket(io));
  });
  while (!despite_failure([&] { io.run(); })) {
  }
  BOOST_TEST((is_done && is_aborted));
  BOOST_TEST(failures == std::vector<error_code>(2, asio::error::no_memory));
}

BOOST_AUTO_TEST_CASE(a_pool_survives_the_failure_of_each_allocation) {
  std::size_t nth = 1;
  while (pool_survives_failure(nth)) {
    ++nth;
  }
  BOOST_TEST(nth > 10U);
}

}  // namespace rdmasio::test
