#include <atomic>
#include <future>
#include <optional>
#include <thread>

#include "channel/frame_receiver.hpp"
#include "fabric/allocation_count.hpp"
#include "memory/fixtures.hpp"
#include "sockets/sockets.hpp"
#include "verbs/region_state.hpp"

namespace rdmasio::test {
namespace {

/// Stops the next registration until `finish`.
class stalled_registration {
 public:
  stalled_registration() {
    fabric::before_next_call("ibv_reg_mr", [this, go = go_.get_future().share()] {
      has_begun_ = true;
      go.wait();
    });
  }

  void await(asio::io_context& io) const {
    run_until(io, [this] { return has_begun_.load(); });
  }
  void finish() { go_.set_value(); }

 private:
  std::atomic<bool> has_begun_ = false;
  std::promise<void> go_;
};

/// Acquires the pool's only buffer again and again, always before giving it back.
struct relay {
  void operator()(error_code /*code*/, const memory_slice& buffer) const {
    if (buffer.size() != 0 && --left != 0) {
      pool.async_acquire(domain, *this);
    }
  }

  buffer_pool& pool;
  const protection_domain& domain;
  int& left;
};

BOOST_FIXTURE_TEST_SUITE(on_fabric, with_domain)

BOOST_AUTO_TEST_CASE(capabilities_and_flags_follow_the_device) {
  for (const simulated_device& on : {roce0, iwarp0, ib0}) {
    const protection_domain in = domain_at(io, at(on.address));
    const capabilities has = in.device().capabilities();
    BOOST_TEST(has.shared_receive_queues);
    BOOST_TEST(has.memory_windows == (on.name != iwarp0.name));
    BOOST_TEST(has.on_demand_paging == (on.name == ib0.name));
    buffer_pool pool(io);
    BOOST_TEST((detail::bindable_region(pool.try_acquire(in)) != nullptr) == has.memory_windows);
  }
  const protection_domain in = domain_at(io, at(ib0.address));
  const memory_region paged = in.allocate(1, {.on_demand = true, .relaxed_ordering = true});
  BOOST_TEST(fabric::access_flags(paged.native_handle()) ==
             unsigned{IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_ON_DEMAND | IBV_ACCESS_RELAXED_ORDERING});
  const memory_region constant = in.register_memory(asio::buffer("constant"));
  BOOST_TEST(fabric::access_flags(constant.native_handle()) == 0U);
  BOOST_TEST((!detail::bindable_region(paged) && !detail::bindable_region(constant)));
  BOOST_TEST(mentions(failure_of([&] { std::ignore = in.register_memory(dma_buf{.size = 8}); }),
                      "descriptor -1 must be a dma-buf with 8 bytes"));
}

BOOST_AUTO_TEST_CASE(a_registration_neither_blocks_the_loop_nor_ends_early) {
  std::string own = pattern(100);
  stalled_registration stall;
  asio::cancellation_signal signal;
  pending_memory result;
  domain.async_register(io, asio::buffer(own), {},
                        asio::bind_cancellation_slot(signal.slot(), result.handler()));
  stall.await(io);
  signal.emit(asio::cancellation_type::terminal);
  BOOST_TEST(result.is_waiting(io));
  stall.finish();
  BOOST_TEST((is(result.wait(io), {}) && result.memory.size() == 100U));
}

BOOST_AUTO_TEST_CASE(a_dying_context_keeps_a_handler_until_its_memory_is_released) {
  const std::size_t before = fabric::call_count("ibv_dereg_mr");
  std::size_t released_at_death = 0;
  stalled_registration stall;
  std::jthread finisher;
  {
    asio::io_context doomed;
    const std::shared_ptr<int> own(new int, [&](const int* memory) {
      released_at_death = fabric::call_count("ibv_dereg_mr") - before;
      delete memory;
    });
    domain.async_register(doomed, {own.get(), sizeof *own}, {},
                          [own](error_code /*code*/, const memory_region& /*region*/) {});
    stall.await(doomed);
    finisher = std::jthread([&] { stall.finish(); });
  }
  BOOST_TEST(released_at_death == 1U);
}

BOOST_AUTO_TEST_CASE(a_pool_grows_by_doubling_and_may_go_meanwhile) {
  std::optional<buffer_pool> pool(std::in_place, io, buffer_pool_options{});
  const std::size_t before = fabric::call_count("ibv_reg_mr");
  std::vector<memory_slice> out(8);
  std::ranges::generate(out, [&] { return acquire(io, *pool, domain); });
  BOOST_TEST(fabric::call_count("ibv_reg_mr") - before == 4U);

  stalled_registration stall;
  pending_memory ninth;
  pool->async_acquire(domain, ninth.handler());
  stall.await(io);
  out.resize(7);
  BOOST_TEST(is(ninth.wait(io), {}));
  ninth.memory = {};
  out.resize(1);
  pool.reset();
  BOOST_TEST(fabric::live_objects().mrs == 1U);
  stall.finish();
  run_until(io, [&] { return fabric::call_count("ibv_reg_mr") - before == 5U; });
}

BOOST_AUTO_TEST_CASE(a_pool_that_is_short_of_memory_waits_and_later_grows_again) {
  buffer_pool pool(io, {.buffer_size = 4096});
  fabric::limit_locked_memory(0);
  BOOST_TEST(wait_for(io, pool.async_acquire(domain)).failed());
  fabric::limit_locked_memory(11 * 4096UL);
  std::vector<memory_slice> out = drain(pool, domain);
  BOOST_TEST(out.size() == 11U);
  pending_memory next;
  pool.async_acquire(domain, next.handler());
  BOOST_TEST(next.is_waiting(io));
  out.pop_back();
  BOOST_TEST(is(next.wait(io), {}));
  fabric::limit_locked_memory(mebibyte);
  run_until(io, [&] { return pool.try_acquire(domain).size() != 0; });
}

BOOST_AUTO_TEST_CASE(a_caller_that_waits_for_memory_goes_on_when_that_is_back) {
  buffer_pool pool(io);
  const memory_slice out = pool.try_acquire(domain);
  fabric::limit_locked_memory(fabric::locked_memory());
  const std::size_t before = fabric::call_count("ibv_reg_mr");
  pending_memory next;
  pool.async_acquire(domain, next.handler());
  const std::size_t each_try = fabric::call_count("ibv_reg_mr") - before;
  run_until(io, [&] { return fabric::call_count("ibv_reg_mr") > before + each_try; });
  BOOST_TEST(next.is_waiting(io));
  fabric::limit_locked_memory(mebibyte);
  BOOST_TEST(is(next.wait(io), {}));
}

BOOST_AUTO_TEST_CASE(nothing_of_a_domain_outlasts_its_last_connection) {
  buffer_pool pool(io);
  const fabric::object_counts before = fabric::live_objects();
  const endpoint where = at(mlx5.address);
  {
    joined<stream> streams(io, {}, where);
    joined<channel> channels(io, {.shared_receives = shared_receive_queue()}, where);
    BOOST_TEST(carries_both_ways(io, channels.client, channels.server));
    std::ignore = pool.try_acquire(channels.server.domain());
  }
  run_until(io, [&] {
    const fabric::object_counts now = fabric::live_objects();
    return now.pds + now.mrs + now.mws + now.srqs + now.cqs == before.pds;
  });
  BOOST_TEST(fabric::locked_memory() == 0U);
}

BOOST_AUTO_TEST_CASE(another_failure_to_grow_is_reported_once) {
  buffer_pool pool(io);
  const memory_slice first = pool.try_acquire(domain);
  fabric::fail_call("ibv_reg_mr", 1, EIO);
  BOOST_TEST(wait_for(io, pool.async_acquire(domain)).value() == EIO);
  BOOST_TEST(pool.try_acquire(domain).size() == first.size());
}

BOOST_AUTO_TEST_CASE(a_removed_device_fails_its_waiters_and_no_others) {
  buffer_pool pool(io, {.max_buffers = 1});
  const protection_domain doomed = domain_at(io, at(roce1.address));
  memory_slice out = pool.try_acquire(doomed);
  pending_memory waiter;
  pool.async_acquire(doomed, waiter.handler());
  fabric::remove_device(roce1.name);
  devices();
  BOOST_TEST((fabric::live_objects().mrs == 0U && !detail::bindable_region(out)));
  out = {};
  BOOST_TEST(is(waiter.wait(io), error::device_removed));
  BOOST_TEST(is(wait_for(io, pool.async_acquire(doomed)), error::device_removed));
  BOOST_TEST(pool.try_acquire(domain).size() != 0U);
}

BOOST_AUTO_TEST_CASE(a_warm_pool_does_not_allocate) {
  buffer_pool pool(io, {.max_buffers = 1});
  const auto allocations_in = [&](int rounds) {
    const std::size_t before = fabric::allocation_count();
    std::ignore = pool.try_acquire(domain);
    pool.async_acquire(domain, relay{pool, domain, rounds});
    io.restart();
    io.run();
    const std::size_t made = fabric::allocation_count() - before;
    BOOST_TEST(rounds == 0);
    return made;
  };
  BOOST_TEST(allocations_in(10) != 0U);
  BOOST_TEST(allocations_in(1000) == 0U);
}

BOOST_AUTO_TEST_SUITE_END()

#ifndef __SANITIZE_ADDRESS__  // Nothing is recycled then.
BOOST_AUTO_TEST_CASE(a_thread_that_has_had_one_frame_has_memory_for_all_that_a_channel_holds) {
  constexpr std::size_t size = sizeof(detail::frame_part);
  const auto allocations_for_a_burst = [] {
    std::array<void*, std::size_t{2} * detail::frame_receiver::first_window> blocks{};
    detail::thread_blocks.give_back(detail::thread_blocks.take(size), size);
    const std::size_t before = fabric::allocation_count();
    std::ranges::generate(blocks, [] { return detail::thread_blocks.take(size); });
    std::ranges::for_each(blocks, [](void* each) { detail::thread_blocks.give_back(each, size); });
    return fabric::allocation_count() - before;
  };
  BOOST_TEST(std::async(std::launch::async, allocations_for_a_burst).get() == 0U);
}
#endif

BOOST_FIXTURE_TEST_CASE(a_window_above_two_gibibytes_is_refused_and_harms_nothing, with_context) {
  constexpr std::size_t largest = std::size_t{1} << 31U;
  link ends(io, {.address = at(ib0.address)});
  const memory_region memory = ends.server.domain().allocate(largest + 1);
  const diagnostics refusal =
      failure_of([&] { std::ignore = ends.server.grant(memory, remote_access::read); });
  BOOST_TEST(is(refusal.code, error::exceeds_device_limit));
  const memory_window open = ends.server.grant(memory.slice(1, largest), remote_access::read);
  BOOST_TEST(is(wait_for(io, ends.server.async_flush()), {}));
  BOOST_TEST(open.remote().size == largest);
}

}  // namespace
}  // namespace rdmasio::test
