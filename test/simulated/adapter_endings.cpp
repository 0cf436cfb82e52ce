// How connections end on each vendor's adapter, and what that does to a shared receive queue.
#include <csignal>

#include "sockets/sockets.hpp"
#include "support/captured_log.hpp"

namespace rdmasio::test {
namespace {

link_options sharing(const simulated_device& on) {
  return {.server = {.shared_receives = shared_receive_queue{.buffers = 4}},
          .address = at(on.address)};
}

bool carries_many(asio::io_context& io, link& ends) {
  for (int round = 0; round < 12; ++round) {
    if (!carries_data(io, ends)) return false;
  }
  return true;
}

/// Counts the SIGPIPEs that reach the program. By default the first would kill it.
struct sigpipe_count {
  sigpipe_count() { delivered = 0; }
  sigpipe_count(const sigpipe_count&) = delete;
  sigpipe_count& operator=(const sigpipe_count&) = delete;
  ~sigpipe_count() { std::signal(SIGPIPE, before); }

  static inline std::atomic<int> delivered = 0;
  sighandler_t before = std::signal(SIGPIPE, [](int /*signal*/) { ++delivered; });
};

void mask_sigpipe(int how) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGPIPE);
  pthread_sigmask(how, &set, nullptr);
}

/// Soft-iWARP writes to its TCP socket inside these calls, without `MSG_NOSIGNAL`.
void raise_sigpipe_in(std::string_view call, std::atomic<int>& raised) {
  fabric::before_next_call(call, [&raised] {
    std::raise(SIGPIPE);
    ++raised;
  });
}

BOOST_FIXTURE_TEST_SUITE(adapter_endings, with_context)

BOOST_AUTO_TEST_CASE(soft_iwarps_sigpipe_does_not_reach_the_program) {
  const sigpipe_count signals;
  std::atomic<int> raised = 0;
  raise_sigpipe_in("rdma_connect", raised);
  raise_sigpipe_in("rdma_accept", raised);
  link ends(io, iwarp0.options());
  raise_sigpipe_in("ibv_post_send", raised);
  BOOST_TEST(carries_data(io, ends));

  // The first is the client's own, and the second the server's answer.
  fabric::before_next_call("rdma_disconnect", [&] { raise_sigpipe_in("rdma_disconnect", raised); });
  for (const char* call : {"rdma_disconnect", "ibv_modify_qp", "rdma_destroy_id", "rdma_reject"}) {
    raise_sigpipe_in(call, raised);
  }
  BOOST_TEST(is(wait_for(io, ends.client.async_disconnect()), {}));
  acceptor listener(io, at(iwarp0.address));
  connection refused(io);
  refused.async_connect(listener.local_endpoint(), asio::detached);
  next_request(io, listener).reject();
  run_until(io, [&] { return raised == 8; });
  BOOST_TEST(signals.delivered == 0);

  std::raise(SIGPIPE);
  BOOST_TEST(signals.delivered == 1);
}

BOOST_AUTO_TEST_CASE(a_thread_that_blocks_sigpipe_keeps_its_own_and_gets_no_other) {
  const sigpipe_count signals;
  link ends(io, iwarp0.options());
  for (const int own : {0, 1}) {
    std::atomic<int> raised = 0;
    mask_sigpipe(SIG_BLOCK);
    if (own != 0) {
      std::raise(SIGPIPE);
    }
    raise_sigpipe_in("ibv_post_send", raised);
    BOOST_TEST(carries_data(io, ends));
    BOOST_TEST(raised == 1);
    BOOST_TEST(signals.delivered == 0);
    mask_sigpipe(SIG_UNBLOCK);
    BOOST_TEST(signals.delivered == own);
  }
}

BOOST_AUTO_TEST_CASE(closing_to_a_dead_host_destroys_nothing_on_the_loop) {
  for (const simulated_device& on : {cxgb4, irdma_iwarp}) {
    link ends(io, on.options());
    fabric::silence(on.address);
    ends.client.close();
    ends.server.close();
    run_until(io, [] { return fabric::live_objects().qps == 0; });
  }
  BOOST_TEST(fabric::call_count("ibv_destroy_qp") == 4U);
  BOOST_TEST(fabric::loop_call_count("ibv_destroy_qp") == 0U);
}

BOOST_AUTO_TEST_CASE(a_reset_that_can_discard_sends_is_logged) {
  const captured_log log(io);
  link ends(io, cxgb4.options());
  ends.client.post_send(asio::buffer("ping", 4));
  BOOST_TEST(is(wait_for(io, ends.client.async_flush()), {}));
  ends.client.close();
  serve(io);
  BOOST_TEST(log.has("warning connection_lost"));
  BOOST_TEST(log.has("cause=undelivered"));
}

BOOST_AUTO_TEST_CASE(a_pair_is_destroyed_on_the_loop_where_that_would_race_with_a_poll) {
  for (const simulated_device& on : adapters) {
    if (!fabric::profile_of(on.name).destroy_races_poll) continue;
    joined<stream> ends(io, {}, at(on.address));
    ends.client.abort();
    ends.server.abort();
  }
  BOOST_TEST(fabric::loop_call_count("ibv_destroy_qp") == 4U);
}

BOOST_AUTO_TEST_CASE(lent_memory_comes_back_only_after_its_pair_is_destroyed) {
  link ends(io, mlx5.options());
  ends.server.close();
  BOOST_TEST(fabric::loop_call_count("ibv_destroy_qp") == 1U);

  joined<channel> channels(io, {}, at(mlx5.address));
  const memory_region theirs = channels.server.domain().allocate(8, remote_access::read);
  const std::size_t before = fabric::loop_call_count("ibv_destroy_qp");
  fabric::hold_data_path();
  channels.client.async_read(channels.client.domain().allocate(8), theirs.remote(), asio::detached);
  channels.client.abort();
  BOOST_TEST(fabric::loop_call_count("ibv_destroy_qp") == before + 1);
  fabric::release_data_path();
}

BOOST_AUTO_TEST_CASE(lending_after_the_peers_last_message_ends_with_eof) {
  for (const simulated_device& on : adapters) {
    BOOST_TEST_INFO_SCOPE(on.name);
    link ends(io, {.receives = 1, .address = at(on.address)});
    BOOST_TEST(carries_data(io, ends));
    fabric::hold_cm_events(RDMA_CM_EVENT_DISCONNECTED);
    const std::size_t before = fabric::call_count("rdma_disconnect");
    ends.client.async_disconnect(asio::detached);
    run_until(io, [&] { return fabric::call_count("rdma_disconnect") > before; });
    post_receives(ends.server, 1);
    serve(io);
    fabric::release_cm_events(RDMA_CM_EVENT_DISCONNECTED);
    BOOST_TEST(is(wait_for(io, ends.server.async_receive()), asio::error::eof));
  }
}

BOOST_AUTO_TEST_CASE(a_reply_that_the_client_took_is_not_reported_undelivered) {
  for (const simulated_device& on : adapters) {
    BOOST_TEST_INFO_SCOPE(on.name);
    link ends(io, on.options());
    BOOST_TEST(carries_data(io, ends));
    ends.server.post_send(asio::buffer("reply", 5));
    BOOST_TEST(next_message(io, ends.client) == "reply");
    BOOST_TEST(is(wait_for(io, ends.client.async_disconnect()), {}));
    BOOST_TEST(is(wait_for(io, ends.server.async_wait_disconnect()), {}));
    BOOST_TEST(is(wait_for(io, ends.server.async_flush()), {}));
  }
}

BOOST_AUTO_TEST_CASE(on_iwarp_a_disconnect_succeeds_only_with_proof) {
  for (const simulated_device& on : {iwarp0, cxgb4, irdma_iwarp, erdma}) {
    BOOST_TEST_INFO_SCOPE(on.name);
    for (const bool reads_last : {false, true}) {
      link ends(io, on.options());
      BOOST_TEST(carries_data(io, ends));
      const memory_region theirs = ends.server.domain().allocate(8, remote_access::read);
      if (reads_last) {
        const memory_region own = ends.client.domain().allocate(8);
        BOOST_TEST(is(wait_for(io, ends.client.async_read(own, theirs.remote())), {}));
      }
      BOOST_TEST(is(wait_for(io, ends.server.async_disconnect()), {}));  // It has sent nothing.
      BOOST_TEST(is(wait_for(io, ends.client.async_wait_disconnect()), {}));
      BOOST_TEST(is(wait_for(io, ends.client.async_disconnect()),
                    reads_last ? error_code() : error::undelivered));
    }

    link_options without_reads = on.options();
    without_reads.client.parameters.outgoing_reads = 0;
    link ends(io, without_reads);
    BOOST_TEST(carries_data(io, ends));
    BOOST_TEST(is(wait_for(io, ends.client.async_disconnect()), error::undelivered));
    BOOST_TEST(mentions(ends.client.diagnostics(), "no read was answered"));
  }
}

BOOST_AUTO_TEST_CASE(only_on_soft_iwarp_does_a_failed_send_stand_for_the_peers_close) {
  for (const simulated_device& on : {iwarp0, cxgb4, irdma_iwarp, erdma}) {
    BOOST_TEST_INFO_SCOPE(on.name);
    link ends(io, on.options());
    fabric::fail_next_request(IBV_WC_LOC_QP_OP_ERR);
    ends.client.post_send(asio::buffer("ping", 4));
    const bool is_soft = on.name == iwarp0.name;
    BOOST_TEST(is(wait_for(io, ends.client.async_receive()),
                  is_soft ? error_code(asio::error::eof) : error::device_failure));
    BOOST_TEST(mentions(ends.client.diagnostics(), is_soft
                                                       ? "the peer disconnected"
                                                       : ibv_wc_status_str(IBV_WC_LOC_QP_OP_ERR)));
  }
}

BOOST_AUTO_TEST_CASE(so_does_a_post_that_it_refuses_while_the_queue_pair_changes_state) {
  link ends(io, iwarp0.options());
  ends.client.post_send(asio::buffer("ping", 4));
  fabric::fail_call("ibv_post_send", 1, ENOTCONN);
  BOOST_TEST(is(wait_for(io, ends.client.async_disconnect()), error::undelivered));
  BOOST_TEST(fabric::failed_call().has_value());
  BOOST_TEST(mentions(ends.client.diagnostics(), "the peer disconnected"));
}

BOOST_AUTO_TEST_CASE(on_iwarp_a_flush_that_comes_before_the_event_reads_as_the_peers_close) {
  for (const simulated_device& on : {iwarp0, cxgb4, irdma_iwarp, erdma}) {
    BOOST_TEST_INFO_SCOPE(on.name);
    link ends(io, on.options());
    fabric::hold_cm_events(RDMA_CM_EVENT_DISCONNECTED);
    ends.client.async_disconnect(asio::detached);
    BOOST_TEST(is(wait_for(io, ends.server.async_receive()), asio::error::eof));
    BOOST_TEST(ends.server.diagnostics().detail == "the peer disconnected");
    fabric::release_cm_events(RDMA_CM_EVENT_DISCONNECTED);
  }
}

BOOST_AUTO_TEST_CASE(a_disconnect_waits_for_a_receiver_that_is_slow_but_steady) {
  constexpr auto limit = 400ms;
  constexpr int count = 16;
  link ends(io, {.client = {.timeouts = {.disconnect = limit}}, .receives = 0});
  const memory_region source = ends.client.domain().allocate(slot_size);
  for (int i = 0; i < count; ++i) {
    ends.client.post_send(source);
    serve(io);
  }
  outcome disconnected;
  ends.client.async_disconnect(disconnected.handler());
  asio::steady_timer pause(io);
  for (int i = 0; i < count; ++i) {
    pause.expires_after(limit / 8);
    BOOST_TEST(is(wait_for(io, pause.async_wait(asio::deferred)), {}));
    post_receives(ends.server, 1);
  }
  BOOST_TEST(is(result_of(io, disconnected), {}));
}

BOOST_AUTO_TEST_CASE(a_closed_channel_keeps_its_own_memory_until_its_messages_have_arrived) {
  for (const simulated_device& on : adapters) {
    BOOST_TEST_INFO_SCOPE(on.name);
    joined<channel> ends(io, {}, at(on.address));
    const memory_region theirs = ends.server.domain().allocate(slot_size, remote_access::write);
    fabric::hold_data_path();
    BOOST_TEST(is(give_all(io, ends.client, "before "), {}));
    outcome written;
    ends.client.async_write(ends.client.domain().allocate(slot_size), theirs.remote(),
                            written.handler());
    BOOST_TEST(is(give_all(io, ends.client, "after"), {}));
    ends.client.close();
    serve(io);
    BOOST_TEST(written.calls == 0);
    fabric::release_data_path();
    BOOST_TEST(yields(io, ends.server, "before after", asio::error::eof));
    BOOST_TEST(is(result_of(io, written), {}));
  }
}

BOOST_AUTO_TEST_CASE(closing_a_channel_waits_for_borrowed_memory_only_if_a_message_is_at_stake) {
  std::string borrowed(slot_size, 'b');
  for (const bool has_sent : {false, true}) {
    joined<channel> ends(io, {.timeouts = {.close = has_sent ? 50ms : 1h}}, at(ib0.address));
    const memory_region theirs = ends.server.domain().allocate(slot_size, remote_access::read);
    fabric::hold_data_path();
    if (has_sent) {
      BOOST_TEST(is(give_all(io, ends.client, "at stake"), {}));
    }
    outcome read;
    ends.client.async_read(ends.client.domain().register_memory(asio::buffer(borrowed)),
                           theirs.remote(), read.handler());
    serve(io);
    const auto start = std::chrono::steady_clock::now();
    ends.client.close();
    BOOST_TEST((!has_sent || std::chrono::steady_clock::now() - start >= 50ms));
    fabric::release_data_path();
    BOOST_TEST(is(result_of(io, read), asio::error::operation_aborted));
    BOOST_TEST((borrowed == std::string(slot_size, 'b')));
  }
}

BOOST_AUTO_TEST_CASE(peers_that_are_cut_off_in_mid_message_cost_a_shared_queue_nothing) {
  link bystander(io, sharing(mlx5));
  for (int round = 0; round < 10; ++round) {
    {
      const link victim(io, sharing(mlx5));
      BOOST_REQUIRE(victim.server.native_queue_pair()->srq ==
                    bystander.server.native_queue_pair()->srq);
      fabric::begin_endless_message(victim.server.native_queue_pair());
    }
    run_until(io, [] { return fabric::live_objects().qps == 2; });
    BOOST_TEST(carries_many(io, bystander));
  }
}

BOOST_AUTO_TEST_CASE(a_shared_queue_that_refuses_a_buffer_keeps_its_members_and_takes_no_more) {
  link member(io, sharing(mlx5));
  fabric::fail_call("ibv_post_srq_recv", 1, ENOMEM);
  BOOST_TEST(carries_many(io, member));
  BOOST_TEST(fabric::failed_call().has_value());
  link newcomer(io, sharing(mlx5));
  BOOST_TEST(newcomer.server.native_queue_pair()->srq != member.server.native_queue_pair()->srq);
  BOOST_TEST(carries_many(io, newcomer));
}

BOOST_AUTO_TEST_CASE(where_a_members_end_would_do_harm_nothing_is_shared) {
  for (const simulated_device& on : {bnxt_re, cxgb4}) {
    BOOST_TEST_INFO_SCOPE(on.name);
    connection refused(io, sharing(on).server);
    BOOST_TEST(is(wait_for(io, refused.async_resolve(at(on.address, 1))), error::not_supported));
    BOOST_TEST(mentions(refused.diagnostics(), "member"));

    joined<channel> ends(io, {.shared_receives = shared_receive_queue{}}, at(on.address));
    BOOST_TEST(!ends.client.capabilities().shared_receive_queues);
    BOOST_TEST(fabric::live_objects().srqs == 0U);
    BOOST_TEST(carries_both_ways(io, ends.client, ends.server));
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
