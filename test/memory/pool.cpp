#include <array>
#include <atomic>
#include <bit>
#include <optional>
#include <thread>

#include "memory/fixtures.hpp"
#include "verbs/internals.hpp"

namespace rdmasio::test {
namespace {

/// A pool of one buffer, which is out.
struct exhausted : with_domain {
  buffer_pool pool{io, {.buffer_size = 100, .max_buffers = 1}};
  memory_slice only = pool.try_acquire(domain);
};

/// Every buffer is given back by a thread of `elsewhere`, while `rounds` acquires compete for it.
task borrow_repeatedly(buffer_pool& pool, protection_domain domain, asio::thread_pool& elsewhere,
                       int rounds, std::atomic<int>& intact) {
  for (int round = 0; round < rounds; ++round) {
    memory_slice buffer = co_await pool.async_acquire(domain);
    std::string text = pattern(64, static_cast<unsigned>(round));
    put(buffer, text);
    asio::post(elsewhere, [&intact, buffer = std::move(buffer), text = std::move(text)] {
      intact += text_of(buffer.buffer()) == text ? 1 : 0;
    });
  }
}

BOOST_FIXTURE_TEST_SUITE(pools, with_domain)

BOOST_AUTO_TEST_CASE(buffers_are_aligned_and_apart_up_to_the_cap) {
  buffer_pool pool(io, {.buffer_size = 5000, .max_buffers = 100});
  const std::vector<memory_slice> all = drain(pool, domain);
  BOOST_TEST(all.size() == 100U);
  for (unsigned i = 0; i < all.size(); ++i) {
    BOOST_TEST((all[i].size() == 5000 && std::bit_cast<std::uintptr_t>(all[i].data()) % 4096 == 0));
    put(all[i], pattern(5000, i));
  }
  for (unsigned i = 0; i < all.size(); ++i) {
    BOOST_TEST((text_of(all[i].buffer()) == pattern(5000, i)));
  }
  BOOST_TEST(
      is(failure_of([&] { std::ignore = all[0].remote(); }).code, error::remote_access_denied));
}

BOOST_FIXTURE_TEST_CASE(buffers_carry_transfers_and_stay_out_until_these_end, linked) {
  buffer_pool pool(
      io, {.buffer_size = 3000, .max_buffers = 2, .memory = {.access = remote_access::read}});
  const protection_domain domain = client.domain();
  const memory_slice source = put(pool.try_acquire(domain), pattern(3000));
  BOOST_TEST((sent_over(io, *this, source) == pattern(3000)));
  memory_slice copy = pool.try_acquire(domain);
  BOOST_TEST(is(wait_for(io, server.async_read(copy, source.remote())), {}));
  BOOST_TEST((text_of(copy.buffer()) == pattern(3000)));

  server.post_receive(std::exchange(copy, {}).slice(10, 10));
  pending_memory next;
  pool.async_acquire(domain, next.handler());
  BOOST_TEST(next.is_waiting(io));
  server.close();  // Drops the slice under the engine's lock.
  BOOST_TEST(is(next.wait(io), {}));
}

BOOST_FIXTURE_TEST_CASE(waiters_are_served_in_order_and_nobody_overtakes_them, exhausted) {
  std::array<pending_memory, 3> waiters;
  pool.async_acquire(domain, waiters[0].handler());
  pool.async_acquire(domain, waiters[1].handler());
  const std::byte* const address = std::exchange(only, {}).data();
  BOOST_TEST(pool.try_acquire(domain).size() == 0U);
  pool.async_acquire(domain, waiters[2].handler());
  for (pending_memory& each : waiters) {
    BOOST_TEST((is(each.wait(io), {}) && each.memory.data() == address));
    BOOST_TEST((&each == &waiters.back() || waiters.back().is_waiting(io)));
    each.memory = {};
  }
}

BOOST_FIXTURE_TEST_CASE(no_cancellation_loses_a_buffer, exhausted) {
  using type = asio::cancellation_type;
  for (const type each : {type::terminal, type::partial, type::total}) {
    asio::cancellation_signal signal;
    pending_memory cancelled;
    pending_memory behind;
    pool.async_acquire(domain, asio::bind_cancellation_slot(signal.slot(), cancelled.handler()));
    pool.async_acquire(domain, behind.handler());
    only = {};
    signal.emit(each);
    BOOST_TEST(is(cancelled.wait(io), asio::error::operation_aborted));
    BOOST_TEST(is(behind.wait(io), {}));
    behind.memory = {};

    pending_memory too_late;
    pool.async_acquire(domain, asio::bind_cancellation_slot(signal.slot(), too_late.handler()));
    signal.emit(each);
    BOOST_TEST((is(too_late.wait(io), {}) && too_late.memory.size() == 100U));
    only = too_late.memory;
  }
  pending_memory timed;
  pool.async_acquire(domain, timeout(1ms, timed.handler()));
  BOOST_TEST(is(timed.wait(io), asio::error::timed_out));
}

BOOST_FIXTURE_TEST_CASE(waits_follow_a_move_and_end_with_cancel_or_the_pool, exhausted) {
  std::array<pending_memory, 2> waiters;
  pool.async_acquire(domain, waiters[0].handler());
  std::optional moved(std::move(pool));
  moved->cancel();
  moved->async_acquire(domain, waiters[1].handler());
  only = {};  // Its news reaches the loop after the pool has gone.
  moved.reset();
  for (const pending_memory& each : waiters) {
    BOOST_TEST(is(each.wait(io), asio::error::operation_aborted));
  }
}

BOOST_FIXTURE_TEST_CASE(a_buffer_outlives_its_pool_and_context, linked) {
  std::vector<memory_slice> kept;
  pending_memory never;
  {
    std::optional<asio::io_context> doomed(std::in_place);
    buffer_pool pool(*doomed, {.buffer_size = 2000, .max_buffers = 2});
    kept = drain(pool, client.domain());
    pool.async_acquire(client.domain(), never.handler());
    kept.pop_back();
    doomed.reset();
  }
  BOOST_TEST((sent_over(io, *this, put(kept.at(0), pattern(2000))) == pattern(2000)));
  BOOST_TEST(never.calls == 0);
  std::jthread([&] { kept.clear(); }).join();
}

BOOST_AUTO_TEST_CASE(buffers_come_back_from_other_threads_to_any_executor) {
  asio::thread_pool workers(2);
  asio::thread_pool elsewhere(2);
  std::atomic<int> intact = 0;
  for (const asio::any_io_executor& executor :
       std::array<asio::any_io_executor, 2>{io.get_executor(), asio::make_strand(workers)}) {
    buffer_pool pool(executor, {.buffer_size = 64, .max_buffers = 2});
    std::atomic<int> finished = 0;
    for (int i = 0; i < 4; ++i) {
      asio::co_spawn(executor, borrow_repeatedly(pool, domain, elsewhere, 100, intact),
                     [&](const std::exception_ptr& /*failure*/) { ++finished; });
    }
    run_until(io, [&] { return finished == 4; });
  }
  elsewhere.join();
  BOOST_TEST(intact == 800);
}

BOOST_FIXTURE_TEST_CASE(each_domain_has_its_own_buffers_and_cap, exhausted) {
  pending_memory starved;
  pool.async_acquire(domain, starved.handler());
  const protection_domain other(domain.device());
  BOOST_TEST(acquire(io, pool, other).data() != only.data());
  BOOST_TEST(starved.is_waiting(io));
}

BOOST_AUTO_TEST_CASE(a_buffer_comes_back_zeroed_unless_that_is_turned_off) {
  for (const buffer_pool_options& options :
       {buffer_pool_options{.max_buffers = 1}, {.max_buffers = 1, .clears_buffers = false}}) {
    buffer_pool pool(io, options);
    const std::string secret = pattern(options.buffer_size);
    put(pool.try_acquire(domain), secret);
    BOOST_TEST((text_of(pool.try_acquire(domain).buffer()) ==
                (options.clears_buffers ? std::string(secret.size(), '\0') : secret)));
  }
}

BOOST_AUTO_TEST_CASE(a_domain_that_only_pools_still_have_is_released) {
  std::array pools{buffer_pool(io), buffer_pool(io, {.buffer_size = 100})};
  const std::byte* const lasting = pools[0].try_acquire(domain).data();
  std::vector<std::weak_ptr<void>> gone;
  memory_slice kept;
  for (int i = 0; i < 50; ++i) {
    const protection_domain brief(domain.device());
    gone.emplace_back(detail::internals::state_of(brief));
    for (buffer_pool& each : pools) {
      kept = each.try_acquire(brief);
    }
  }
  const auto alive = [&] { return std::ranges::count(gone, false, &std::weak_ptr<void>::expired); };
  BOOST_TEST(alive() <= 3, "though the context has not run");
  run_until(io, [&] { return alive() == 1; });
  BOOST_TEST(!gone.back().expired());
  kept = {};
  run_until(io, [&] { return alive() == 0; });
  BOOST_TEST(pools[0].try_acquire(domain).data() == lasting);
}

BOOST_AUTO_TEST_CASE(large_buffers_come_from_the_background) {
  buffer_pool pool(io, {.buffer_size = mebibyte, .max_buffers = 2});
  BOOST_TEST(pool.try_acquire(domain).size() == 0U);
  memory_slice first;
  run_until(io,
            [&] { return first.size() != 0 || (first = pool.try_acquire(domain)).size() != 0; });
  BOOST_TEST(acquire(io, pool, domain).size() == mebibyte);
}

BOOST_AUTO_TEST_CASE(mistakes_are_named) {
  for (const buffer_pool_options options :
       {buffer_pool_options{.buffer_size = 0}, buffer_pool_options{.max_buffers = 0},
        buffer_pool_options{.buffer_size = SIZE_MAX}}) {
    BOOST_TEST(is(failure_of([&] { buffer_pool(io, options); }).code, error::invalid_option));
  }
  buffer_pool pool(io, {.buffer_size = SIZE_MAX / 4});
  error_code ec;
  BOOST_TEST((pool.try_acquire({}, ec).size() == 0U && is(ec, error::wrong_state)));
  BOOST_TEST(is(wait_for(io, pool.async_acquire({})), error::wrong_state));
  BOOST_TEST(is(wait_for(io, pool.async_acquire(domain)), asio::error::no_memory));
  BOOST_TEST(mentions(pool.diagnostics(), "4611686018427387904 bytes"));
  run_until(
      io, [&] { return ec == asio::error::no_memory || pool.try_acquire(domain, ec).size() != 0; });
  BOOST_TEST(is(ec, asio::error::no_memory));
}

BOOST_AUTO_TEST_CASE(missing_huge_pages_name_the_sysctl) {
  buffer_pool pool(io, {.buffer_size = mebibyte << 24U, .memory = {.huge_pages = true}});
  BOOST_TEST(wait_for(io, pool.async_acquire(domain)).failed());
  BOOST_TEST(mentions(pool.diagnostics(), "huge pages"));
  BOOST_TEST(mentions(pool.diagnostics(), "vm.nr_hugepages"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
