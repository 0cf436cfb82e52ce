// The transfers of `channel` and `stream`, and shared receive queues.
#include "selftest/checks.hpp"
#include "selftest/transfers.hpp"

namespace rdmasio::command::selftest {
namespace {

constexpr std::chrono::milliseconds short_wait{50};

/// The eager limit, the budget, and the size from which a destination is registered.
std::vector<std::size_t> channel_thresholds() {
  return sizes_across(max_unregistered_size, {channel_options().eager_limit, 65'536, 262'144});
}

/// The sizes go one way, without waiting for answers, so that small ones share a work request.
template <class Socket>
task one_way(side& me, std::vector<std::size_t> sizes) {
  Socket& link = *co_await establish<Socket>(me);
  for (const std::size_t size : sizes) co_await transfer(me, link, role::server, size);
  co_await round_trip(me, link);
}

task channel_sizes(side& me) { return one_way<channel>(me, channel_thresholds()); }

task stream_sizes(side& me) {
  const stream_options defaults;
  return one_way<stream>(me, sizes_across(max_unregistered_size, {4096, defaults.send_buffer_size,
                                                                  defaults.receive_buffer_size}));
}

/// One small message at a time, so that each has a work request of its own size.
template <class Socket>
task small_round_trips(side& me) {
  Socket& link = *co_await establish<Socket>(me);
  for (std::size_t size = 1; size <= max_unregistered_size + 1; size += 8) {
    co_await round_trip(me, link, size);
  }
}

/// From registered memory into registered memory, and into the caller's plain memory.
task channel_zero_copy(side& me) {
  channel& link = *co_await establish<channel>(me);
  const std::size_t eager = channel_options().eager_limit;
  for (const std::size_t size : {eager, eager + 1, std::size_t{300'000}}) {
    me.step(fmt::format("transfer {} registered bytes", size));
    const std::string bytes = pattern(size, me.next_seed());
    if (me.is_client()) {
      const memory_slice source = registered_copy(link.domain(), bytes);
      co_await link.async_send(source, use_awaitable);
      co_await link.async_send(source, use_awaitable);
    } else {
      const memory_slice registered = link.domain().allocate(size + 1);
      co_await link.async_receive(registered, use_awaitable);
      expect_bytes(registered.buffer(), bytes + '\0');
      std::string plain(size, '\0');
      co_await link.async_receive(asio::buffer(plain), use_awaitable);
      expect_bytes(asio::buffer(plain), bytes);
    }
  }
}

template <class Socket>
task send_pieces(Socket& link, std::size_t count, std::size_t size) {
  for (std::size_t index = 0; index < count; ++index) {
    co_await send_bytes(link, pattern(size, index));
  }
}

template <class Socket>
task receive_pieces(Socket& link, std::size_t count, std::size_t size) {
  for (std::size_t index = 0; index < count; ++index) {
    const std::string arrived = co_await receive_bytes(link, size);
    expect_bytes(asio::buffer(arrived), pattern(size, index));
  }
}

/// More than the flow control allows, in both directions at once.
template <class Socket>
task duplex(side& me) {
  constexpr std::size_t count = 100;
  constexpr std::size_t size = 3001;
  Socket& link = *co_await establish<Socket>(me);
  me.step("send and receive at once");
  co_await both(send_pieces(link, count, size), receive_pieces(link, count, size));
}

/// More messages than the queue has buffers, before and after one of its members leaves.
template <class Socket>
task shared_queue(side& me) {
  constexpr shared_receive_queue queue{.buffers = 8, .depth = 256};
  co_await me.require(me.capabilities().shared_receive_queues, me.traits().why_no_shared_queues);
  typename Socket::options_type options;
  options.shared_receives = queue;
  std::vector<Socket*> members;
  while (members.size() < 3) members.push_back(co_await establish<Socket>(me, options));
  while (!members.empty()) {
    for (std::size_t round = 0; round < 4; ++round) {
      for (Socket* each : members) co_await round_trip(me, *each, 1 + (round * 2000));
    }
    co_await me.barrier();
    me.step("close a member");
    members.back()->close();
    members.pop_back();
  }
}

/// A send that is cancelled while the peer has no room for the rest of it is never seen.
task cancel_channel_send(side& me) {
  channel& link = *co_await establish<channel>(me, {.max_buffer_size = 0});
  if (me.is_client()) {
    me.step("cancel a large send");
    const std::string bytes = pattern(100'000, 0);
    co_await expect_error(link.async_send(asio::buffer(bytes), timeout(short_wait, use_awaitable)),
                          asio::error::timed_out);
  }
  co_await me.barrier();
  co_await round_trip(me, link);
}

/// A write that is cancelled while the buffers are full has moved no byte.
task cancel_stream_write(side& me) {
  stream& link = *co_await establish<stream>(me);
  const std::string bytes = pattern(1'000'000, 0);
  if (me.is_client()) {
    me.step("write until the buffers are full");
    std::size_t written = 0;
    for (error_code outcome; outcome != asio::error::timed_out;) {
      expect(written < bytes.size(), "a peer that does not read took {} bytes", written);
      std::size_t size = 0;
      std::tie(outcome, size) = co_await link.async_write_some(asio::buffer(bytes) + written,
                                                               timeout(short_wait, with_code));
      if (outcome != asio::error::timed_out) check(outcome, link, "write");
      written += size;
    }
    me.tell(std::to_string(written));
  } else {
    me.step("read what was written");
    const std::uint64_t written = co_await me.number_from_other();
    const std::string expected = bytes.substr(0, written);
    const std::string arrived = co_await receive_bytes(link, expected.size());
    expect_bytes(asio::buffer(arrived), expected);
  }
  co_await round_trip(me, link);
}

}  // namespace

check_list socket_checks() {
  return {{"connection.shared_queue", shared_queue<connection>},
          {"channel.round_trips", small_round_trips<channel>},
          {"channel.sizes", channel_sizes},
          {"channel.zero_copy", channel_zero_copy},
          {"channel.duplex", duplex<channel>},
          {"channel.shared_queue", shared_queue<channel>},
          {"channel.cancel_send", cancel_channel_send},
          {"stream.round_trips", small_round_trips<stream>},
          {"stream.sizes", stream_sizes},
          {"stream.duplex", duplex<stream>},
          {"stream.cancel_send", cancel_stream_write}};
}

}  // namespace rdmasio::command::selftest
