// Compares `device_traits` with the device. Each check is named after a trait, and runs only where
// the library relies on it: to try what a provider is known to get wrong could harm the machine.
#include "selftest/checks.hpp"
#include "selftest/raw_queue_pair.hpp"
#include "selftest/transfers.hpp"

namespace rdmasio::command::selftest {
namespace {

using work = raw_queue_pair::work;

task require_assumed(side& me, bool is_assumed) {
  return me.require(is_assumed, "the library does not rely on this");
}

/// The client has `raw`. The server has `link`, and the `target` that the client may reach for.
struct raw_connection {
  raw_queue_pair* raw = nullptr;
  connection* link = nullptr;
  memory_region memory{};
  remote_buffer target{};
};

/// The client has sent first, as iWARP requires, which has used up one of the `buffers`.
asio::awaitable<raw_connection> establish_raw(side& me, connection_options options = {},
                                              receive_buffers buffers = {}) {
  raw_connection made;
  if (me.is_client()) {
    made.raw = &me.make<raw_queue_pair>(me.executor());
    co_await made.raw->connect(me);
    made.target.address = co_await me.number_from_other();
    made.target.key = static_cast<std::uint32_t>(co_await me.number_from_other());
    made.raw->post(std::array{work{.size = 1}});
    co_await made.raw->next_success();
  } else {
    made.link = co_await establish<connection>(me, options, buffers);
    made.memory = made.link->domain().allocate(raw_queue_pair::memory_size,
                                               remote_access::read | remote_access::write);
    me.make<memory_region>(made.memory);
    me.tell(std::to_string(made.memory.remote().address));
    me.tell(std::to_string(made.memory.remote().key));
    co_await made.link->async_receive(use_awaitable);
  }
  co_await me.barrier();
  co_return made;
}

task completion_proves_delivery(side& me) {
  co_await require_assumed(me, me.traits().completion_proves_delivery);
  raw_connection ends = co_await establish_raw(me);
  if (!me.is_client()) co_return;
  me.step("write beyond the peer's region");
  ends.target.address += raw_queue_pair::memory_size;
  ends.raw->post(std::array{work{.opcode = IBV_WR_RDMA_WRITE, .size = 8, .target = ends.target}});
  const ibv_wc done = co_await ends.raw->next_completion();
  expect(done.status != IBV_WC_SUCCESS, "it completed as a success");
}

task retries_when_not_ready(side& me) {
  co_await require_assumed(me, me.traits().retries_when_not_ready);
  connection& link = *co_await establish<connection>(me, {}, {.count = 0});
  me.step("transfer a message before its receive is posted");
  const std::string bytes = pattern(100, 1);
  if (me.is_client()) {
    link.post_send(asio::buffer(bytes));
    co_await expect_error(link.async_flush(timeout(std::chrono::milliseconds(50), use_awaitable)),
                          asio::error::timed_out);
    co_await me.barrier();
    co_await link.async_flush(use_awaitable);
  } else {
    co_await me.barrier();
    post_receives(link, {});
    const std::string arrived = co_await receive_bytes(link, bytes.size());
    expect_bytes(asio::buffer(arrived), bytes);
  }
}

task close_spares_queues(side& me) {
  co_await require_assumed(me, me.traits().close_spares_queues);
  const raw_connection ends = co_await establish_raw(me);
  me.step("disconnect from the server's side");
  if (me.is_client()) {
    co_await ends.raw->wait_for_disconnect();
    expect(ends.raw->state() == IBV_QPS_RTS, "the client's queue pair has left the RTS state");
  } else {
    co_await ends.link->async_disconnect(use_awaitable);
  }
}

task any_side_speaks_first(side& me) {
  co_await require_assumed(me, me.traits().any_side_speaks_first);
  connection& link = *co_await establish<connection>(me);
  co_await transfer(me, link, role::server, 100);
}

task chains_empty_requests(side& me) {
  co_await require_assumed(me, me.traits().chains_empty_requests);
  const raw_connection ends = co_await establish_raw(me);
  me.step("post 100 bytes and an empty send together");
  if (me.is_client()) ends.raw->post(std::array{work{.size = 100}, work{.size = 0}});
  for (const std::size_t size : {std::size_t{100}, std::size_t{0}}) {
    if (me.is_client()) {
      co_await ends.raw->next_success();
    } else {
      const received arrived = co_await ends.link->async_receive(use_awaitable);
      expect(arrived.size() == size, "{} bytes came instead of {}", arrived.size(), size);
    }
  }
}

/// The write sends what the read has fetched, from the same memory, so it must not start early.
task fence_is_honoured(side& me) {
  constexpr std::size_t half = raw_queue_pair::memory_size / 2;
  co_await require_assumed(me, me.traits().fence_is_honoured);
  const raw_connection ends = co_await establish_raw(me);
  const std::string bytes = pattern(half, 1);
  if (!me.is_client()) asio::buffer_copy(ends.memory.buffer(), asio::buffer(bytes));
  co_await me.barrier();
  me.step("read, and write the same bytes back behind a fence");
  if (me.is_client()) {
    remote_buffer second_half = ends.target;
    second_half.address += half;
    ends.raw->post(std::array{work{IBV_WR_RDMA_READ, 0, half, ends.target},
                              work{IBV_WR_RDMA_WRITE, IBV_SEND_FENCE, half, second_half},
                              work{.size = 1}});
    co_await ends.raw->next_success();
  } else {
    co_await ends.link->async_receive(use_awaitable);
    expect_bytes(ends.memory.slice(half, half).buffer(), bytes);
  }
}

task completes_in_order(side& me) {
  co_await require_assumed(me, me.traits().completes_in_order);
  const raw_connection ends = co_await establish_raw(me);
  if (!me.is_client()) co_return;
  me.step("post a large read and a small send");
  ends.raw->post(std::array{
      work{IBV_WR_RDMA_READ, IBV_SEND_SIGNALED, raw_queue_pair::memory_size, ends.target},
      work{.size = 1}});
  const ibv_wc first = co_await ends.raw->next_success();
  expect(first.wr_id == 1, "the send completed before the read");
  co_await ends.raw->next_success();
}

/// Of three unsignalled requests the second fails, as the server has no buffer and allows no retry.
task flush_is_exact(side& me) {
  co_await require_assumed(me, me.traits().flush_is_exact);
  const connection_options impatient{.parameters = {.not_ready_retries = 0}};
  const raw_connection ends = co_await establish_raw(me, impatient, {.count = 1});
  if (!me.is_client()) co_return;
  me.step("fail the second of three unsignalled requests");
  const work write{IBV_WR_RDMA_WRITE, 0, 8, ends.target};
  ends.raw->post(std::array{write, work{.flags = 0, .size = 8}, write});
  for (std::uint64_t number = 2; number <= 3; ++number) {
    const ibv_wc done = co_await ends.raw->next_completion();
    expect(done.wr_id == number && done.status != IBV_WC_SUCCESS,
           "request {} ended with \"{}\" where request {} should have failed", done.wr_id,
           ibv_wc_status_str(done.status), number);
  }
}

task poll_copies_messages(side& me) {
  co_await require_assumed(me, !me.traits().poll_copies_messages);
  const raw_connection ends = co_await establish_raw(me);
  const std::string bytes = pattern(16, 1);
  if (me.is_client()) ends.raw->post_receive();
  co_await me.barrier();
  me.step("wait for a small message to reach its buffer without a poll");
  if (me.is_client()) {
    while (!text_of(ends.raw->memory().buffer()).starts_with(bytes)) {
      co_await pause_for(std::chrono::milliseconds(1));
    }
    co_await ends.raw->next_success();
  } else {
    co_await send_bytes(*ends.link, bytes);
  }
}

/// One connection is flushed while the completions of another wait in the same queue.
task shares_completion_queues(side& me) {
  constexpr std::size_t count = 16;
  co_await require_assumed(me, me.traits().shares_completion_queues);
  connection& closed = *co_await establish<connection>(me);
  connection& busy = *co_await establish<connection>(me, {}, {.count = count});
  co_await round_trip(me, closed);
  co_await me.barrier();
  me.step("close one connection while another transfers");
  if (me.is_client()) {
    for (std::size_t index = 0; index < count; ++index) {
      busy.post_send(asio::buffer(pattern(100, index)));
    }
    closed.close();
    co_await busy.async_flush(use_awaitable);
  } else {
    for (std::size_t index = 0; index < count; ++index) {
      const std::string arrived = co_await receive_bytes(busy, 100);
      expect_bytes(asio::buffer(arrived), pattern(100, index));
    }
  }
}

task reset_means_no_listener(side& me) {
  co_await require_assumed(me, me.traits().reset_means_no_listener);
  me.step("reject without data, which must not look like a closed port");
  if (me.is_client()) {
    auto& link = make_client<connection>(me);
    const endpoint server = co_await me.server_endpoint();
    co_await expect_error(link.async_connect(server, use_awaitable), error::rejected);
  } else {
    connection_request request = co_await wait_for_request<connection>(me);
    request.reject();
  }
}

/// The server serves reads and makes none. A client that mixes up the two depths cannot read.
task depths_in_reply(side& me) {
  co_await require_assumed(me, me.traits().depths_in_reply != detail::reply_depths::unreliable);
  connection_options options;
  if (!me.is_client()) options.parameters.outgoing_reads = 0;
  connection& link = *co_await establish<connection>(me, options);
  me.step("compare the read depths");
  expect(!me.is_client() || link.capabilities().reads, "the reply has them the other way round");
  co_await round_trip(me, link);
}

/// Only InfiniBand and RoCE may pad private data, and only with zeros.
task private_data_excess(side& me) {
  const std::string bytes = pattern(20, 1);
  const auto expect_exact = [&](asio::const_buffer arrived) {
    const bool is_padded = me.transport() != transport::iwarp;
    expect_bytes(is_padded ? asio::buffer(unpadded(arrived)) : arrived, bytes);
  };
  me.step("exchange 20 bytes of private data");
  if (me.is_client()) {
    auto& link = make_client<connection>(me);
    const endpoint server = co_await me.server_endpoint();
    co_await expect_error(link.async_connect(server, asio::buffer(bytes), use_awaitable),
                          error::rejected);
    expect_exact(link.rejection().data());
  } else {
    connection_request request = co_await wait_for_request<connection>(me);
    expect_exact(request.private_data());
    request.reject(asio::buffer(bytes));
  }
}

}  // namespace

check_list assumption_checks() {
  return {{"assumed.completion_proves_delivery", completion_proves_delivery},
          {"assumed.retries_when_not_ready", retries_when_not_ready},
          {"assumed.close_spares_queues", close_spares_queues},
          {"assumed.any_side_speaks_first", any_side_speaks_first},
          {"assumed.chains_empty_requests", chains_empty_requests},
          {"assumed.fence_is_honoured", fence_is_honoured},
          {"assumed.completes_in_order", completes_in_order},
          {"assumed.flush_is_exact", flush_is_exact},
          {"assumed.poll_copies_messages", poll_copies_messages},
          {"assumed.shares_completion_queues", shares_completion_queues},
          {"assumed.reset_means_no_listener", reset_means_no_listener},
          {"assumed.depths_in_reply", depths_in_reply},
          {"assumed.private_data_excess", private_data_excess}};
}

}  // namespace rdmasio::command::selftest
