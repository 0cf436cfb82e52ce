// What only the simulated fabric can show: who touches which memory, and when.
#include <sys/mman.h>

#include <ranges>

#include "core/unique_descriptor.hpp"
#include "rpc/scenes.hpp"
#include "simulated/scenes.hpp"

namespace rdmasio::test {
namespace {

constexpr std::size_t large = 1024 * kib;

/// A connected client, and registered memory at both ends. The method `swap` fetches a request into
/// the server's memory, and replies with it.
struct slices_scene : rpc_scene {
  slices_scene() = default;
  slices_scene(const slices_scene&) = delete;
  slices_scene& operator=(const slices_scene&) = delete;
  ~slices_scene() { end_handlers(); }

  void start_on(const simulated_device& on) {
    methods.on(
        "swap",
        [this](rpc::call& call) -> task {
          if (at_server.size() == 0) {
            at_server = call.domain().allocate(large);
          }
          before_fetch();
          const auto [fetched, size] = co_await call.async_receive(rpc::into(at_server), checked);
          if (fetched) {
            endings.push_back(fetched);
            co_return;
          }
          before_reply();
          const auto [sent] = co_await call.async_reply(at_server.slice(0, size), checked);
          endings.push_back(sent);
        },
        rpc::fetch::on_demand);
    start({}, patient, address_list(at(on.address)).to_string());
    BOOST_TEST_REQUIRE(is(wait_for(io, client->async_connect()), {}));
    from = client->domain().allocate(large);
    to = client->domain().allocate(large);
    put(from, request);
  }

  void call_swap() {
    client->async_call("swap", from, rpc::into(to),
                       asio::bind_cancellation_slot(signal.slot(), result.sized_handler()));
  }

  /// Lets some more posts through, and then holds the data path.
  static void hold_after_posts(int posts) {
    fabric::before_next_call("ibv_post_send", [posts] {
      posts == 0 ? fabric::hold_data_path() : hold_after_posts(posts - 1);
    });
  }

  const std::string request = pattern(large);
  memory_region from;
  memory_region to;
  memory_region at_server;
  std::function<void()> before_fetch = [] {};
  std::function<void()> before_reply = [] {};
  std::vector<error_code> endings;
  asio::cancellation_signal signal;
  answer result;
};

BOOST_AUTO_TEST_SUITE(calls_on_fabric)

BOOST_AUTO_TEST_CASE(large_bodies_move_between_slices_without_frames_where_there_are_windows) {
  for (const simulated_device& on : {roce0, mlx5, ib0, bnxt_re, irdma_iwarp, iwarp0, unlisted}) {
    BOOST_TEST_INFO_SCOPE(on.name);
    slices_scene scene;
    scene.start_on(on);
    scene.call_swap();
    BOOST_TEST(is(scene.result.await(scene.io).code, {}));
    BOOST_TEST((text_of(scene.to.buffer()) == scene.request));
    run_until(scene.io, [&] { return !scene.endings.empty(); });

    // The two reads count as bytes received, and what is copied also as bytes sent.
    const bool was_copied = counters_of(scene.io.get_executor()).traffic.bytes_sent >= large;
    BOOST_TEST(was_copied == (fabric::call_count("ibv_alloc_mw") == 0));
    BOOST_TEST((!was_copied || on.name != mlx5.name));
    BOOST_TEST((was_copied || on.name != iwarp0.name));
    for (const memory_region& each : {scene.from, scene.to, scene.at_server}) {
      BOOST_TEST((fabric::access_flags(each.native_handle()) & IBV_ACCESS_REMOTE_READ) == 0U);
      BOOST_TEST(fabric::bound_windows(each.native_handle()) == 0U);
    }
  }
}

BOOST_FIXTURE_TEST_CASE(a_body_is_copied_if_it_is_small_scattered_or_foreign, slices_scene) {
  start_on(mlx5);
  const auto is_copied = [&](const std::vector<memory_slice>& body) {
    const auto sent = [&] { return counters_of(io.get_executor()).traffic.bytes_sent; };
    const auto before = sent();
    answer got;
    client->async_call("swap", body, rpc::into(to), got.sized_handler());
    BOOST_TEST(is(got.await(io).code, {}));
    BOOST_TEST((text_of(asio::buffer(to.buffer(), got.size)) == request.substr(0, got.size)));
    return sent() - before >= got.size;
  };
  const auto in_parts = [&](std::size_t count) {
    std::vector<memory_slice> parts;
    parts.reserve(count);
    for (std::size_t i = 0; i < count; ++i) {
      parts.push_back(from.slice(i * 64 * kib, 64 * kib));
    }
    return parts;
  };
  BOOST_TEST(!is_copied(in_parts(4)));
  BOOST_TEST(is_copied(in_parts(5)));
  BOOST_TEST(is_copied({from.slice(0, (256 * kib) - 1)}));

  buffer_pool pool(io.get_executor(), {.buffer_size = 256 * kib});
  const memory_slice pooled =
      result_of(io, pool.async_acquire(client->domain(), asio::use_awaitable));
  asio::buffer_copy(pooled.buffer(), asio::buffer(request));
  BOOST_TEST(!is_copied({pooled}));

  const memory_region foreign = protection_domain(client->domain().device()).allocate(large);
  put(foreign, request);
  BOOST_TEST(is_copied({foreign}));
}

BOOST_FIXTURE_TEST_CASE(a_client_that_never_reads_an_offer_loses_its_connection, rpc_scene) {
  constexpr std::size_t size = std::size_t{64} << 20U;  // It earns a second close timeout.
  std::optional<error_code> replied;
  std::chrono::steady_clock::time_point offered_at;
  methods.on("get", [&](rpc::call& call) -> task {
    const memory_region value = call.domain().allocate(size);
    offered_at = std::chrono::steady_clock::now();
    std::tie(replied) = co_await call.async_reply(value, checked);
  });
  start({.rdma = {.timeouts = {.close = 200ms}}}, patient,
        address_list(at(mlx5.address)).to_string());
  asio::io_context elsewhere;
  rpc::client stalled(elsewhere, host->local_addresses(), patient);
  outcome connected;
  stalled.async_connect(connected.handler());
  run_until(io, [&] { return elsewhere.poll(), connected.calls != 0; });
  const memory_region room = stalled.domain().allocate(size);
  answer result;
  stalled.async_call("get", asio::const_buffer(), rpc::into(room), result.sized_handler());
  run_until(io, [&] { return !failures.empty(); });
  BOOST_TEST(mentions(failures[0], "did not read a reply that was offered"));
  BOOST_TEST((std::chrono::steady_clock::now() - offered_at >= 400ms));
  BOOST_TEST((replied == asio::error::operation_aborted));
  BOOST_TEST(is(result.await(elsewhere).code, rpc::error::outcome_unknown));
}

BOOST_FIXTURE_TEST_CASE(a_client_that_leaves_with_its_reply_does_not_cancel_the_handler,
                        rpc_scene) {
  std::optional<asio::cancellation_type> afterwards;
  methods.on("get", [&](rpc::call& call) -> task {
    const memory_region value = call.domain().allocate(large);
    co_await call.async_reply(value);
    co_await asio::post(call.get_executor(), asio::use_awaitable);
    afterwards = (co_await asio::this_coro::cancellation_state).cancelled();
  });
  start({}, patient, address_list(at(mlx5.address)).to_string());
  asio::io_context elsewhere;
  configure(io, {.background_progress = false});
  std::optional<rpc::client> brief(std::in_place, elsewhere, host->local_addresses(), patient);
  outcome connected;
  brief->async_connect(connected.handler());
  run_until(io, [&] { return serve(elsewhere), connected.calls != 0; });
  const memory_region room = brief->domain().allocate(large);
  answer result;
  brief->async_call("get", asio::const_buffer(), rpc::into(room), result.sized_handler());
  serve(elsewhere);
  serve(io);
  BOOST_TEST(is(result.await(elsewhere).code, {}));
  brief.reset();
  serve(elsewhere);
  run_until(io, [&] { return serve(elsewhere), host->counters().open == 0; });
  BOOST_TEST((afterwards == asio::cancellation_type::none));
}

BOOST_AUTO_TEST_CASE(a_client_that_stood_still_reads_a_goodbye_before_it_calls) {
  for (const std::string& where : {rdma_here(), std::string(tcp_here)}) {
    asio::io_context io;
    asio::io_context elsewhere;
    configure(elsewhere, {.background_progress = false});
    std::deque<rpc::server> hosts;
    for (const char* const name : {"1", "2"}) {
      hosts.emplace_back(io, where, rpc::service().on("who", [name](rpc::call& call) {
        return call.async_reply(asio::buffer(name, 1), asio::use_awaitable);
      }));
    }
    rpc::client client(
        elsewhere,
        hosts[0].local_addresses().to_string() + ',' + hosts[1].local_addresses().to_string(),
        patient);
    const auto who = [&] {
      answer got;
      client.async_call("who", asio::const_buffer(), got.handler());
      run_until(io, [&] { return serve(elsewhere), got.calls != 0; });
      return got.text;
    };
    BOOST_TEST(who() == "1");
    hosts[0].stop(1h);
    serve(io);
    BOOST_TEST(who() == "2");
  }
}

BOOST_FIXTURE_TEST_CASE(keepalive_applies_to_both_ends_over_tcp, rpc_scene) {
  const auto sockets_with_keepalive = [] {
    return std::ranges::count_if(std::views::iota(0, 256), [](int descriptor) {
      int is_on = 0;
      socklen_t size = sizeof is_on;
      return getsockopt(descriptor, SOL_SOCKET, SO_KEEPALIVE, &is_on, &size) == 0 && is_on != 0;
    });
  };
  const auto before = sockets_with_keepalive();
  start({}, patient, tcp_here);
  BOOST_TEST(is(ask("echo").code, {}));
  BOOST_TEST(sockets_with_keepalive() == before + 2);
  rpc::client without(io, host->local_addresses(), {.rdma = {.timeouts = {.keepalive = 0s}}});
  BOOST_TEST(is(test::ask(io, without, "echo").code, {}));
  BOOST_TEST(sockets_with_keepalive() == before + 3);
}

BOOST_AUTO_TEST_CASE(a_call_that_is_cancelled_at_any_post_gives_both_sides_their_memory_back) {
  std::size_t delayed = 0;
  for (const bool in_reply : {false, true}) {
    for (int posts = 0; posts < 4; ++posts) {
      BOOST_TEST_INFO_SCOPE(posts << " posts into the " << (in_reply ? "reply" : "request"));
      slices_scene scene;
      scene.start_on(mlx5);
      bool is_due = false;
      (in_reply ? scene.before_reply : scene.before_fetch) = [&] {
        is_due = true;
        slices_scene::hold_after_posts(posts);
      };
      scene.call_swap();
      run_until(scene.io, [&] { return is_due; });
      serve(scene.io);
      scene.signal.emit(asio::cancellation_type::terminal);
      serve(scene.io);
      delayed += scene.result.calls == 0 ? 1U : 0U;
      if (scene.result.calls == 0) {
        fabric::release_data_path();
      }
      scene.result.await(scene.io);
      std::ranges::fill_n(scene.from.data(), large, std::byte('x'));
      std::ranges::fill_n(scene.to.data(), large, std::byte('x'));
      fabric::before_next_call("ibv_post_send", [] {});
      fabric::release_data_path();
      run_until(scene.io, [&] { return !scene.endings.empty(); });
      serve(scene.io);
      fabric::release_data_path();
      scene.expect_undisturbed();
      BOOST_TEST((text_of(scene.to.buffer()) == std::string(large, 'x')));
      BOOST_TEST(std::ranges::equal(text_of(scene.at_server.buffer()), scene.request,
                                    [](char got, char sent) { return got == sent || got == 0; }));
    }
  }
  BOOST_TEST(delayed != 0U, "no cancellation had to wait for the device");
}

BOOST_FIXTURE_TEST_CASE(a_silent_server_cannot_keep_a_cancelled_calls_memory, slices_scene) {
  start_on(mlx5);
  bool is_due = false;
  before_fetch = [&] {
    is_due = true;
    hold_after_posts(2);
  };
  answer other;
  client->async_call("hold", asio::const_buffer(), other.handler());
  call_swap();
  run_until(io, [&] { return is_due; });
  serve(io);
  signal.emit(asio::cancellation_type::terminal);
  BOOST_TEST(is(result.await(io).code, asio::error::operation_aborted));
  BOOST_TEST(is(other.await(io).code, rpc::error::outcome_unknown));
  std::ranges::fill_n(from.data(), large, std::byte('x'));
  fabric::release_data_path();
  run_until(io, [&] { return !endings.empty(); });
  BOOST_TEST(is(endings.front(), asio::error::operation_aborted));
  BOOST_TEST((text_of(at_server.buffer()) == std::string(large, '\0')));
  BOOST_TEST(ask("echo", "again").text == "again");
}

BOOST_FIXTURE_TEST_CASE(memory_that_cannot_serve_is_refused_and_nothing_is_sent, slices_scene) {
  start_on(ib0);
  const detail::unique_descriptor file(memfd_create("gpu", MFD_CLOEXEC), "make a memfd");
  BOOST_TEST_REQUIRE(ftruncate(file.get(), 4096) == 0);
  const memory_region on_gpu =
      client->domain().register_memory(dma_buf{.fd = file.get(), .size = 4096});
  const memory_region constant = client->domain().register_memory(asio::buffer(request));
  BOOST_TEST(is(wait_for(io, client->async_call("hold", on_gpu)), error::not_supported));
  BOOST_TEST(
      is(wait_for(io, client->async_call("hold", from, rpc::into(on_gpu))), error::not_supported));
  BOOST_TEST(is(wait_for(io, client->async_call("hold", from, rpc::into(constant))),
                error::invalid_option));
  BOOST_TEST(is(wait_for(io, client->async_call("swap", constant, rpc::into(to))), {}));
  BOOST_TEST((text_of(to.buffer()) == request && started.empty()));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
