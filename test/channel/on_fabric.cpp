// A busy channel, where only the simulated fabric can arrange it.
#include <sys/mman.h>
#include <unistd.h>

#include <deque>

#include "channel/ends.hpp"
#include "core/unique_descriptor.hpp"
#include "sockets/sockets.hpp"

namespace rdmasio::test {
namespace {

/// A channel whose server has granted `target`.
struct granting : joined<channel> {
  granting(asio::io_context& io, const simulated_device& on) : granting(io, io, on) {}
  granting(asio::io_context& io, asio::io_context& server_io, const simulated_device& on,
           const channel_options& options = {})
      : joined(io, server_io, options, at(on.address)) {}

  memory_region source = client.domain().allocate(mebibyte);
  memory_region target = server.domain().allocate(mebibyte);
  memory_window window = server.grant(target, remote_access::read | remote_access::write);
};

BOOST_FIXTURE_TEST_SUITE(busy_channel, with_context)

BOOST_AUTO_TEST_CASE(a_deep_queue_of_writes_is_posted_a_window_at_a_time) {
  for (const simulated_device& on : {roce0, iwarp0, mana}) {
    granting ends(io, on);
    std::vector<outcome> writes(200);
    fabric::hold_data_path();
    for (outcome& each : writes) {
      ends.client.async_write(ends.source, ends.window.remote(), each.handler());
    }
    std::uint64_t most = 0;
    for (std::uint64_t before = 0; writes.back().calls == 0; fabric::hold_data_path()) {
      serve(io);
      most = std::max(most, ends.client.counters().bytes_sent - before);
      before = ends.client.counters().bytes_sent;
      fabric::release_data_path();
    }
    fabric::release_data_path();
    BOOST_TEST(is(result_of(io, writes), {}));
    BOOST_TEST(most <= 5 * mebibyte, on.name << ": the window and one segment");
  }
}

BOOST_AUTO_TEST_CASE(on_iwarp_the_target_of_writes_hears_from_the_writer_after_each_mebibyte) {
  for (const auto& [on, frames] : {std::pair(roce0, 0U), std::pair(iwarp0, 3U)}) {
    granting ends(io, on);
    round_trip(io, ends.client, ends.server);
    serve(io);
    const std::uint64_t before = ends.server.counters().receives;
    std::vector<outcome> writes(3);
    for (outcome& each : writes) {
      ends.client.async_write(ends.source, ends.window.remote(), each.handler());
    }
    BOOST_TEST(is(result_of(io, writes), {}));
    serve(io);
    BOOST_TEST(ends.server.counters().receives - before == frames, on.name);
  }
}

BOOST_AUTO_TEST_CASE(a_backlog_of_messages_shuts_out_neither_a_batch_nor_a_flush) {
  for (const simulated_device& on : {roce0, iwarp0}) {
    granting ends(io, io, on, sharing);
    const std::string text = pattern(8000);
    std::vector<outcome> sends(6000);
    for (outcome& each : sends) {
      ends.client.async_send(asio::buffer(text), each.handler());
      ends.server.async_receive(asio::detached);
    }
    const auto step_until = [this](const outcome& awaited) {
      for (; awaited.calls == 0; fabric::release_data_path()) {
        fabric::hold_data_path();
        serve(io);
      }
    };
    step_until(sends.at(1000));
    const std::array pieces{piece{ends.source, ends.window.remote()}};
    outcome flushed;
    ends.client.async_write_batch(pieces, asio::detached);
    ends.client.async_flush(flushed.handler());
    step_until(flushed);
    BOOST_TEST(sends.back().calls == 0, on.name);
    BOOST_TEST(is(result_of(io, sends), {}));
  }
}

BOOST_AUTO_TEST_CASE(a_batch_of_writes_waits_for_earlier_reads_and_a_message_does_not) {
  granting ends(io, mlx5);
  const std::array pieces{piece{ends.source.slice(0, 4096), ends.window.remote()}};
  std::array<outcome, 3> all;
  fabric::hold_data_path();
  ends.client.async_read_batch(pieces, all[0].handler());
  ends.client.async_write_batch(pieces, all[1].handler());
  ends.client.async_send(asio::buffer("beside"), all[2].handler());
  serve(io);
  const counters posted = ends.client.counters();
  BOOST_TEST((posted.reads == 1 && posted.writes == 0 && posted.bytes_sent == 7));
  fabric::release_data_path();
  BOOST_TEST(is(result_of(io, all), {}));
}

BOOST_AUTO_TEST_CASE(a_run_of_small_writes_does_not_shut_out_an_earlier_message) {
  for (const simulated_device& on : {roce0, iwarp0}) {
    granting ends(io, on);
    std::vector<outcome> writes(20'000);
    outcome received;
    ends.server.async_receive(received.handler());
    fabric::hold_data_path();
    for (outcome& each : writes) {
      ends.client.async_write(asio::buffer("8 bytes"), ends.window.remote(), each.handler());
      if (&each == &writes.at(1000)) ends.client.async_send(asio::buffer("x"), asio::detached);
    }
    for (; received.calls == 0; fabric::release_data_path()) {
      fabric::hold_data_path();
      serve(io);
    }
    BOOST_TEST(writes.at(5000).calls == 0, on.name);
    BOOST_TEST(is(result_of(io, writes), {}));
  }
}

BOOST_AUTO_TEST_CASE(a_cancelled_transfer_waits_for_its_posted_part_and_spares_the_connection) {
  granting ends(io, mlx5);
  asio::cancellation_signal stop;
  outcome read;
  fabric::hold_data_path();
  ends.client.async_read(ends.source, ends.window.remote(),
                         asio::bind_cancellation_slot(stop.slot(), read.handler()));
  serve(io);
  stop.emit(asio::cancellation_type::terminal);
  serve(io);
  BOOST_TEST(read.calls == 0);
  fabric::release_data_path();
  BOOST_TEST(is(result_of(io, read), asio::error::operation_aborted));
  BOOST_TEST(ends.client.counters().bytes_received < mebibyte / 2);
  round_trip(io, ends.client, ends.server);
}

BOOST_AUTO_TEST_CASE(a_timeout_ends_the_connection_only_if_the_device_never_lets_go) {
  granting ends(io, roce0);
  fabric::hold_data_path();
  const std::array pieces{piece{ends.source, ends.window.remote()}};
  BOOST_TEST(is(wait_for(io, ends.client.async_write_batch(pieces, timeout(2ms))),
                asio::error::timed_out));
  BOOST_TEST(mentions(ends.client.diagnostics(), "the device held its memory"));
  BOOST_TEST(!ends.client.is_connected());
}

// Chelsio ignores the fence on a write, so the write waits in the library until the read is done.
BOOST_AUTO_TEST_CASE(a_close_waits_for_a_write_from_borrowed_memory_that_is_not_posted_yet) {
  granting ends(io, io, cxgb4, {.timeouts = {.close = 50ms}});
  std::string borrowed(4096, 'b');
  const memory_region own = ends.client.domain().register_memory(asio::buffer(borrowed));
  ends.client.async_send(asio::buffer("sent", 4), asio::detached);
  serve(io);
  fabric::hold_data_path();
  ends.client.async_read(ends.source.slice(0, 4096), ends.window.remote(), asio::detached);
  ends.client.async_write(own, ends.window.remote(), asio::detached);
  serve(io);
  ends.client.close();  // Nothing moves, so this ends with the close timeout.
  std::ranges::fill(borrowed, 'x');
  fabric::release_data_path();
  std::ignore = wait_for(io, ends.server.async_wait_disconnect());
  BOOST_TEST(text_of(ends.target.buffer()).find('x') == std::string::npos);
}

BOOST_AUTO_TEST_CASE(a_revocation_that_is_given_up_closes_the_range_at_once) {
  granting ends(io, mlx5);
  round_trip(io, ends.client, ends.server);
  const std::size_t windows = fabric::live_objects().mws;
  fabric::hold_data_path();
  BOOST_TEST(is(wait_for(io, ends.server.async_revoke(std::move(ends.window), timeout(2ms))),
                asio::error::timed_out));
  BOOST_TEST(fabric::live_objects().mws == windows - 1);
  fabric::release_data_path();
  round_trip(io, ends.client, ends.server);
}

BOOST_AUTO_TEST_CASE(only_on_iwarp_does_a_flush_need_an_answer) {
  for (const simulated_device& on : {roce0, iwarp0, cxgb4}) {
    asio::io_context stopped;
    configure(stopped, {.background_progress = false});
    granting ends(io, stopped, on);
    outcome flushed;
    BOOST_TEST(is(wait_for(io, ends.client.async_write(ends.source, ends.window.remote())), {}));
    ends.client.async_flush(flushed.handler());
    serve(io);
    BOOST_TEST((flushed.calls != 0) == (on.name == roce0.name), on.name);
    serve(stopped);
    BOOST_TEST(is(result_of(io, flushed), {}));
    ends.client.abort();
    ends.server.abort();
  }
}

// A memfd stands in for a dma-buf.
BOOST_AUTO_TEST_CASE(gpu_memory_is_granted_and_used_in_a_batch) {
  joined<channel> ends(io, {}, at(ib0.address));
  const std::string text = pattern(4 * 4096UL);
  const auto on_gpu = [&](const channel& end, const detail::unique_descriptor& file) {
    BOOST_REQUIRE(ftruncate(file.get(), 5 * 4096L) == 0);
    const detail::unique_descriptor closed_early(dup(file.get()), "copy a descriptor");
    return end.domain().register_memory(
        dma_buf{.fd = closed_early.get(), .offset = 100, .size = text.size()});
  };
  const detail::unique_descriptor ours(memfd_create("gpu", MFD_CLOEXEC), "make a memfd");
  const detail::unique_descriptor theirs(memfd_create("gpu", MFD_CLOEXEC), "make a memfd");
  const memory_region source = on_gpu(ends.client, ours);
  const memory_region cache = on_gpu(ends.server, theirs);
  BOOST_REQUIRE(pwrite(ours.get(), text.data(), text.size(), 100) == std::ssize(text));

  memory_window open = ends.server.grant(cache.slice(5000, 8000), remote_access::write);
  const remote_buffer remote = open.remote();
  const std::array pieces{piece{source.slice(0, 16), remote.slice(7984, 16)},
                          piece{source.slice(4096, 7984), remote}};
  BOOST_TEST(is(wait_for(io, ends.client.async_write_batch(pieces, asio::buffer("in", 2))), {}));
  BOOST_TEST(next_text(io, ends.server) == "in");
  const error_code revoked = wait_for(io, ends.server.async_revoke(std::move(open)));
  BOOST_TEST(is(revoked, {}));
  std::string landed(8002, 'x');
  BOOST_REQUIRE(pread(theirs.get(), landed.data(), landed.size(), 5099) == std::ssize(landed));
  BOOST_TEST((landed == '\0' + text.substr(4096, 7984) + text.substr(0, 16) + '\0'));

  std::string pointer(64, '\0');
  const memory_region peer_memory =
      ends.server.domain().register_memory(asio::buffer(pointer), {.device_memory = true});
  open = ends.server.grant(peer_memory, remote_access::write);
  BOOST_TEST(is(wait_for(io, ends.client.async_write(source.slice(0, 64), open.remote())), {}));
  BOOST_TEST(pointer == text.substr(0, 64));
}

BOOST_AUTO_TEST_CASE(clients_that_have_stopped_do_not_delay_a_healthy_one_when_memory_is_short) {
  asio::io_context stopped;
  configure(stopped, {.background_progress = false});
  std::deque<joined<channel>> gone;
  while (gone.size() < 8) {
    gone.emplace_back(io, stopped);
  }
  joined<channel> healthy(io);
  fabric::limit_locked_memory(fabric::locked_memory());
  // Each of these takes a frame and a credit, and little of the budget.
  const std::string text = pattern(1000);
  for (int i = 0; i < 20; ++i) {
    for (joined<channel>& each : gone) {
      each.client.async_send(asio::buffer(text), asio::detached);
    }
    serve(io);
  }
  const std::uint64_t before = healthy.client.counters().sends;
  healthy.client.async_send(asio::buffer(text), asio::detached);
  BOOST_TEST(next_text(io, healthy.server) == text);
  BOOST_TEST(healthy.client.counters().sends == before + 1, "it had a buffer");
  for (joined<channel>& each : gone) {
    each.client.abort();
    each.server.abort();
  }
}

BOOST_AUTO_TEST_CASE(a_frame_of_small_sends_completes_although_the_credits_have_run_out) {
  asio::io_context stopped;
  configure(stopped, {.background_progress = false});
  joined<channel> ends(io, stopped);
  for (int i = 0; i < 100; ++i) {
    BOOST_REQUIRE(is(wait_for(io, ends.client.async_send(asio::buffer("0123456789", 10))), {}));
  }
  BOOST_TEST(ends.client.counters().sends < 12U);
  for (int i = 0; i < 100; ++i) {
    serve(io);
    serve(stopped);
    BOOST_REQUIRE(next_text(stopped, ends.server) == "0123456789");
  }
  ends.client.abort();
}

BOOST_AUTO_TEST_CASE(a_channel_sends_although_dead_peers_hold_every_shared_buffer) {
  const std::string text = pattern(20'000);
  joined<channel> healthy(io);
  channel::acceptor listener(io, at(roce0.address));
  channel far(io, {.local = at(roce1.address)});
  channel near(io);
  listener.async_accept(near, asio::detached);
  BOOST_REQUIRE(is(wait_for(io, far.async_connect(listener.local_endpoint())), {}));
  round_trip(io, far, near);
  fabric::limit_locked_memory(fabric::locked_memory());
  fabric::silence(roce1.address);
  for (int i = 0; i < 3; ++i) {
    near.async_send(asio::buffer(text), asio::detached);
  }
  serve(io);
  const std::uint64_t before = healthy.client.counters().sends;
  healthy.client.async_send(asio::buffer(text), asio::detached);
  BOOST_TEST((next_text(io, healthy.server) == text));
  BOOST_TEST(healthy.client.counters().sends > before + 50, "it had no buffer");
  near.abort();
  far.abort();
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
