// What each vendor's provider needs of transfers and memory. The fabric records a request that
// would do harm there as a violation, which fails the test.
#include <sys/mman.h>
#include <sys/wait.h>

#include <set>

#include "core/unique_descriptor.hpp"
#include "memory/fixtures.hpp"
#include "sockets/sockets.hpp"
#include "support/captured_log.hpp"

namespace rdmasio::test {
namespace {

memory_region open_memory(const connection& end, std::size_t size = slot_size) {
  return end.domain().allocate(size, {.access = full_access(end)});
}

/// On the simulated fabric a memfd stands in for a dma-buf.
memory_region device_memory(const connection& end) {
  const detail::unique_descriptor file(memfd_create("gpu", MFD_CLOEXEC), "make a memfd");
  BOOST_REQUIRE(ftruncate(file.get(), slot_size) == 0);
  return end.domain().register_memory(dma_buf{.fd = file.get(), .size = slot_size});
}

bool holds_in_a_child(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child == 0) _exit(check() ? 0 : 1);
  int status = -1;
  BOOST_REQUIRE(waitpid(child, &status, 0) == child);
  return status == 0;
}

bool is_mapped_in_a_child(const memory_region& memory) {
  return holds_in_a_child([&] { return msync(memory.data(), memory.size(), MS_ASYNC) == 0; });
}

BOOST_FIXTURE_TEST_SUITE(adapter_transfers, with_context)

BOOST_AUTO_TEST_CASE(every_small_size_arrives_and_as_much_goes_inline_as_is_safe) {
  const std::map<std::string_view, std::uint32_t> inline_sizes{
      {ib0.name, 256},    {ib1.name, 256},        {mlx5.name, 256}, {mlx5_without_ece.name, 256},
      {bnxt_re.name, 96}, {irdma_roce.name, 101}, {hns.name, 32},   {irdma_iwarp.name, 101},
      {cxgb4.name, 256},  {erdma.name, 96},       {mana.name, 0},   {unlisted.name, 0}};
  for (const simulated_device& on : adapters) {
    BOOST_TEST_INFO_SCOPE(on.name);
    link ends(io, on.options());
    BOOST_TEST(ends.client.capabilities().max_inline == inline_sizes.at(on.name));
    joined<stream> streams(io, {}, at(on.address));
    for (unsigned size = 1; size <= max_unregistered_size; ++size) {
      const std::string bytes = pattern(size, size);
      ends.client.post_send(asio::buffer(bytes));
      BOOST_REQUIRE(next_message(io, ends.server) == bytes);
      post_receives(ends.server, 1);
      BOOST_REQUIRE(is(give_all(io, streams.client, bytes), {}));
      BOOST_REQUIRE(take_all(io, streams.server, size).bytes == bytes);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_smaller_inline_size_is_found_once_and_logged) {
  plug_in_again(bnxt_re);
  const captured_log log(io);
  const link first(io, bnxt_re.options());
  BOOST_TEST(log.has("info inline_size_reduced device=bnxt_re0 bytes=96 send_depth=127"));
  const std::size_t tries = fabric::call_count("rdma_create_qp_ex");
  const link second(io, bnxt_re.options());
  BOOST_TEST(fabric::call_count("rdma_create_qp_ex") - tries == 2U);
}

BOOST_AUTO_TEST_CASE(a_refusal_without_errno_is_not_blamed_on_a_stale_one) {
  for (std::size_t nth = 1; nth < 20; ++nth) {
    fabric::fail_call("rdma_create_qp_ex", nth, fabric::errno_untouched);
  }
  connection client(io);
  BOOST_TEST(
      is(wait_for(io, client.async_resolve(at(bnxt_re.address, 1))), error::exceeds_device_limit));
  BOOST_TEST(mentions(client.diagnostics(), "gives no reason"));
}

BOOST_AUTO_TEST_CASE(empty_requests_can_follow_full_ones) {
  for (const simulated_device& on : adapters) {
    BOOST_TEST_INFO_SCOPE(on.name);
    link ends(io, {.receives = 1, .address = at(on.address)});
    const memory_region theirs = open_memory(ends.server);
    const memory_region ours = open_memory(ends.client);
    ends.server.post_receive(theirs.slice(0, 0));
    ends.client.post_send(put(ours, "full"));
    ends.client.post_write(ours, theirs.remote());
    ends.client.post_send(asio::const_buffer());
    ends.client.post_write(ours.slice(0, 0), theirs.remote());
    ends.client.post_read(ours.slice(0, 0), theirs.remote());
    BOOST_TEST(is(wait_for(io, ends.client.async_disconnect()), {}));
    BOOST_TEST(next_message(io, ends.server) == "full");
    BOOST_TEST(next_message(io, ends.server) == "");
  }
}

BOOST_AUTO_TEST_CASE(chelsio_gets_no_lone_write_and_16_byte_send_in_one_post) {
  link ends(io, cxgb4.options());
  const memory_region theirs = open_memory(ends.server);
  const std::string sixteen = pattern(16);
  asio::post(io, [&] {
    ends.client.post_send(asio::buffer("first", 5));  // It goes at once, and the rest together.
    ends.client.post_write(asio::buffer("small", 5), theirs.remote());
    ends.client.post_send(asio::buffer(sixteen));
  });
  BOOST_TEST(next_message(io, ends.server) == "first");
  BOOST_TEST(next_message(io, ends.server) == sixteen);
  BOOST_TEST(text_of(theirs.slice(0, 5).buffer()) == "small");
}

BOOST_AUTO_TEST_CASE(a_write_waits_for_a_read_where_the_fence_is_not_honoured) {
  for (const simulated_device& on : {cxgb4, unlisted, mlx5}) {
    BOOST_TEST_INFO_SCOPE(on.name);
    link ends(io, on.options());
    const memory_region theirs = open_memory(ends.server);
    const memory_region ours = open_memory(ends.client);
    put(theirs, "old");
    const std::uint64_t before = fabric::traffic().posted_sends;
    fabric::hold_data_path();
    ends.client.post_read(ours, theirs.remote());
    ends.client.post_write(asio::buffer("new", 3), theirs.remote());
    serve(io);
    BOOST_TEST(fabric::traffic().posted_sends - before == (on.name == mlx5.name ? 2U : 1U));
    fabric::release_data_path();
    BOOST_TEST(is(wait_for(io, ends.client.async_flush()), {}));
    BOOST_TEST(text_of(ours.slice(0, 3).buffer()) == "old");
    BOOST_TEST(text_of(theirs.slice(0, 3).buffer()) == "new");
  }
}

BOOST_AUTO_TEST_CASE(a_channels_credits_pass_its_reads_and_its_messages_do_not) {
  joined<channel> ends(io, {}, at(mlx5.address));
  const memory_region theirs = ends.server.domain().allocate(8, {.access = remote_access::read});
  const memory_region ours = ends.client.domain().allocate(8);
  BOOST_TEST(is(wait_for(io, ends.client.async_read(ours, theirs.remote())), {}));
  const std::uint64_t sends_before = ends.client.counters().sends;
  for (int round = 0; round < 30; ++round) {
    BOOST_REQUIRE(is(give_all(io, ends.server, "x"), {}));
    BOOST_REQUIRE(take_all(io, ends.client, 1).bytes == "x");
  }
  BOOST_TEST(ends.client.counters().sends > sends_before);
  BOOST_TEST(fabric::traffic().fenced_sends == 0U);
  BOOST_TEST(carries_both_ways(io, ends.client, ends.server));
  BOOST_TEST(fabric::traffic().fenced_sends == 1U);
}

BOOST_AUTO_TEST_CASE(mana_takes_deep_queues_of_reads_and_receives) {
  constexpr std::uint32_t depth = 300;
  const connection_options deep{.queues = {.send_depth = depth, .receive_depth = depth}};
  link ends(io, {.client = deep, .server = deep, .receives = 0, .address = at(mana.address)});
  const memory_region theirs = open_memory(ends.server);
  const memory_region ours = open_memory(ends.client);
  put(theirs, pattern(depth));
  asio::post(io, [&] {
    post_receives(ends.server, depth);
    for (std::size_t i = 0; i < depth; ++i) {
      ends.client.post_read(ours.slice(i, 1), theirs.slice(i, 1).remote());
    }
  });
  serve(io);
  BOOST_TEST(is(wait_for(io, ends.client.async_flush()), {}));
  BOOST_TEST(text_of(ours.slice(0, depth).buffer()) == pattern(depth));
  BOOST_TEST(carries_data(io, ends));
}

BOOST_AUTO_TEST_CASE(a_grant_works_whatever_a_device_claims_of_windows) {
  for (const simulated_device& on : adapters) {
    BOOST_TEST_INFO_SCOPE(on.name);
    link ends(io, on.options());
    BOOST_TEST(ends.server.capabilities().memory_windows ==
               (fabric::profile_of(on.name).windows == fabric::window_support::working));
    const memory_region memory = ends.server.domain().allocate(slot_size);
    const memory_window window = ends.server.grant(memory, remote_access::write);
    BOOST_TEST(is(wait_for(io, ends.server.async_flush()), {}));
    ends.client.post_write(asio::buffer("granted", 7), window.remote());
    BOOST_TEST(carries_data(io, ends));
    BOOST_TEST(text_of(memory.slice(0, 7).buffer()) == "granted");
  }
}

BOOST_AUTO_TEST_CASE(intels_iwarp_has_immediate_data_on_writes_alone) {
  link ends(io, irdma_iwarp.options());
  const capabilities has = ends.client.capabilities();
  BOOST_TEST((has.immediate_writes && !has.immediate_data));
  const memory_region theirs = open_memory(ends.server);
  BOOST_TEST(is(wait_for(io, ends.client.async_send(asio::buffer("x"), immediate{1})),
                error::not_supported));
  ends.client.post_write(asio::buffer("x"), theirs.remote(), immediate{7});
  BOOST_TEST(values_of<received>(io, ends.server.async_receive()).second.immediate().value_or(0) ==
             7U);
}

BOOST_AUTO_TEST_CASE(atomics_that_would_give_wrong_sums_are_refused) {
  link ends(io, bnxt_re.options());
  const memory_region theirs = open_memory(ends.server);
  BOOST_TEST(
      is(wait_for(io, ends.client.async_fetch_add(theirs.remote(), 1)), error::not_supported));
  BOOST_TEST(mentions(ends.client.diagnostics(), "before rdma-core 47"));
}

BOOST_AUTO_TEST_CASE(device_memory_is_lent_only_if_the_provider_will_not_copy_into_it) {
  {
    link ends(io, mlx5.options());
    const diagnostics refusal =
        failure_of([&] { ends.server.post_receive(device_memory(ends.server)); });
    BOOST_TEST(is(refusal.code, error::not_supported));
    BOOST_TEST(mentions(refusal, "MLX5_SCATTER_TO_CQE=0"));
  }
  setenv("MLX5_SCATTER_TO_CQE", "0", 1);
  plug_in_again(mlx5);
  link ends(io, {.receives = 0, .address = at(mlx5.address)});
  ends.server.post_receive(device_memory(ends.server));
  ends.client.post_send(asio::buffer("small", 5));
  BOOST_TEST(values_of<received>(io, ends.server.async_receive()).second.size() == 5U);
  unsetenv("MLX5_SCATTER_TO_CQE");
  fabric::remove_device(mlx5.name);
}

BOOST_AUTO_TEST_CASE(the_library_copies_nothing_from_a_pointer_to_device_memory) {
  link ends(io, mlx5.options());
  std::string gpu = "early";
  const memory_region memory =
      ends.client.domain().register_memory(asio::buffer(gpu), {.device_memory = true});
  fabric::hold_data_path();
  ends.client.post_send(memory);
  serve(io);
  gpu.replace(0, 5, "later");
  fabric::release_data_path();
  BOOST_TEST(next_message(io, ends.server) == "later");

  joined<channel> channels(io, {}, at(mlx5.address));
  BOOST_TEST(is(wait_for(io, channels.client.async_send(memory)), error::not_supported));
  BOOST_TEST(is(wait_for(io, channels.client.async_receive(memory)), error::not_supported));
  BOOST_TEST(mentions(
      failure_of([&] { std::ignore = ends.client.domain().allocate(1, {.device_memory = true}); }),
      "only to your own memory"));
}

BOOST_AUTO_TEST_CASE(only_memory_that_is_read_after_a_completion_has_relaxed_ordering) {
  const joined<stream> streams(io, {}, at(mlx5.address));
  const joined<channel> channels(io, {}, at(mlx5.address));
  const std::vector<unsigned> regions = fabric::access_flags_of_all_regions();
  BOOST_TEST(regions.size() >= 6U);
  for (const unsigned flags : regions) {
    const bool is_stream_ring = (flags & IBV_ACCESS_REMOTE_WRITE) != 0;
    BOOST_TEST(((flags & IBV_ACCESS_RELAXED_ORDERING) != 0) == !is_stream_ring);
  }
}

BOOST_AUTO_TEST_CASE(contexts_take_different_completion_vectors) {
  std::set<int> vectors;
  std::array<asio::io_context, 4> contexts;
  for (asio::io_context& each : contexts) {
    const link ends(each, mlx5.options());
    vectors.insert(fabric::completion_vector(ends.client.native_queue_pair()->send_cq));
  }
  BOOST_TEST(vectors.size() == contexts.size());
}

BOOST_AUTO_TEST_CASE(a_fork_leaves_new_memory_to_the_parent_unless_the_kernel_copies_it) {
  BOOST_TEST(is_mapped_in_a_child(domain_at(io, at(mlx5.address)).allocate(slot_size)));
  fabric::share_pinned_pages_at_fork();
  plug_in_again(mlx5);
  BOOST_TEST(!is_mapped_in_a_child(domain_at(io, at(mlx5.address)).allocate(slot_size)));
  {
    buffer_pool pool(io);
    memory_slice inherited = pool.try_acquire(domain_at(io, at(mlx5.address)));
    BOOST_TEST_REQUIRE(inherited.size() != 0U);
    BOOST_TEST(holds_in_a_child([&] {
      inherited = {};  // The pool must not clear it.
      return true;
    }));
  }
  fabric::remove_device(mlx5.name);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
