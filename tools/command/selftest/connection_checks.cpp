// The handshake and the sends of a plain `connection`.
#include <infiniband/verbs.h>

#include "selftest/checks.hpp"
#include "selftest/transfers.hpp"

namespace rdmasio::command::selftest {
namespace {

/// Private data may be padded.
void expect_private_data(asio::const_buffer arrived, std::size_t size, std::size_t seed) {
  expect_bytes(asio::buffer(arrived, size), pattern(size, seed));
}

task longest_private_data(side& me) {
  if (me.is_client()) {
    me.step("connect");
    auto& link = make_client<connection>(me);
    const endpoint server = co_await me.server_endpoint();
    co_await link.async_resolve(server, use_awaitable);
    const private_data_limits limits = link.max_private_data();
    const std::string data = pattern(limits.connect, 1);
    co_await link.async_connect(server, asio::buffer(data), use_awaitable);
    expect_private_data(link.private_data(), limits.accept, 2);
    co_await send_bytes(link, "");  // An iWARP server may not be established before this.
  } else {
    me.step("accept");
    connection_request request = co_await wait_for_request<connection>(me);
    const private_data_limits limits = request.max_private_data();
    expect_private_data(request.private_data(), limits.connect, 1);
    auto& link = me.make<connection>(std::move(request));
    post_receives(link, {});
    const std::string data = pattern(limits.accept, 2);
    co_await link.async_accept(asio::buffer(data), use_awaitable);
    co_await receive_bytes(link, 0);
  }
}

task connection_sizes(side& me) {
  const std::vector<std::size_t> sizes = verbs_sizes();
  connection& link = *co_await establish<connection>(me, {}, {.count = 1, .size = sizes.back()});
  for (const std::size_t size : sizes) co_await round_trip(me, link, size);
  me.add_note(fmt::format("inline up to {} bytes", link.capabilities().max_inline));
}

task empty_receive(side& me) {
  connection& link = *co_await establish<connection>(me, {}, {.count = 1, .size = 0});
  co_await round_trip(me, link, 0);
}

/// As many slices as the device takes. Both sides reverse them, so the two regions end up the same.
task scatter_gather(side& me) {
  co_await me.require(me.capabilities().max_slices > 1, "the device has no scatter/gather lists");
  const connection_options options{
      .queues = {.send_depth = 8, .receive_depth = 8, .max_slices = me.capabilities().max_slices}};
  connection& link = *co_await establish<connection>(me, options, {.count = 0});
  me.tell(std::to_string(link.capabilities().max_slices));
  const std::uint64_t of_other = co_await me.number_from_other();
  const auto count = std::clamp<std::size_t>(of_other, 1, link.capabilities().max_slices);
  for (const std::size_t each : {std::size_t{5}, std::size_t{1500}}) {
    me.step(fmt::format("transfer {} slices of {} bytes", count, each));
    const std::string bytes = pattern(count * each, me.next_seed());
    const memory_region memory = me.is_client() ? registered_copy(link.domain(), bytes)
                                                : link.domain().allocate(bytes.size());
    const std::vector<memory_slice> slices = reversed_slices(memory, count);
    if (me.is_client()) {
      co_await me.barrier();
      co_await link.async_send(slices, use_awaitable);
    } else {
      link.post_receive(slices);
      co_await asio::post(me.executor(), use_awaitable);
      co_await me.barrier();
      co_await link.async_receive(use_awaitable);
      expect_bytes(memory.buffer(), bytes);
    }
  }
}

/// Many more sends than the send queue holds.
task full_send_queue(side& me) {
  constexpr std::uint32_t count = 200;
  const connection_options options{.queues = {.send_depth = 8, .receive_depth = count}};
  connection& link = *co_await establish<connection>(me, options, {.count = count, .size = count});
  me.step(fmt::format("transfer {} messages at once", count));
  for (std::size_t size = 0; size < count; ++size) {
    const std::string bytes = pattern(size, size);
    if (me.is_client()) {
      link.post_send(asio::buffer(bytes));
    } else {
      const std::string arrived = co_await receive_bytes(link, size);
      expect_bytes(asio::buffer(arrived), bytes);
    }
  }
  co_await link.async_flush(use_awaitable);
}

task immediate_send(side& me) {
  constexpr std::uint32_t value = 0x0102'03f4;
  co_await me.require(me.capabilities().immediate_data,
                      "the device has no sends with immediate data");
  connection& link = *co_await establish<connection>(me);
  me.step("transfer immediate data");
  const std::string bytes = pattern(100, 1);
  if (me.is_client()) {
    co_await link.async_send(asio::buffer(bytes), immediate{value}, use_awaitable);
  } else {
    const received arrived = co_await link.async_receive(use_awaitable);
    expect_bytes(arrived.data(), bytes);
    expect(arrived.immediate() == value, "the immediate data is {:#x} instead of {:#x}",
           arrived.immediate().value_or(0), value);
  }
}

/// A message that is longer than its receive buffer must not be written past it.
task receive_overrun(side& me) {
  constexpr std::size_t room = 100;
  connection& link = *co_await establish<connection>(me, {}, {.count = 0});
  me.step("transfer a message that overruns its buffer");
  if (me.is_client()) {
    co_await me.barrier();
    co_await error_of(send_bytes(link, pattern(2 * room, 1)));
  } else {
    const memory_region memory = link.domain().allocate(2 * room);
    link.post_receive(memory.slice(0, room));
    co_await asio::post(me.executor(), use_awaitable);
    co_await me.barrier();
    const error_code outcome = co_await error_of(link.async_receive(use_awaitable));
    expect(outcome.failed(), "it was received");
    expect_bytes(memory.slice(room, room).buffer(), std::string(room, '\0'));
  }
}

task connection_creation_flag(side& me) {
  me.allow_refusal();
  const connection_options options{
      .queues = {.creation_flags =
                     me.is_client() ? unsigned{IBV_QP_CREATE_PCI_WRITE_END_PADDING} : 0U}};
  connection& link = *co_await establish<connection>(me, options);
  co_await round_trip(me, link, 1000);
}

task native_address(side& me) {
  co_await me.require(me.transport() == transport::infiniband, "the port is not InfiniBand");
  me.step("find the GID");
  cm_id probe(me.executor());
  probe.bind(me.local());
  infiniband_address own{.partition_key = probe.addresses().partition_key};
  ibv_gid gid{};
  expect(ibv_query_gid(me.port().device.native_handle(), me.port().number, 0, &gid) == 0,
         "ibv_query_gid failed");
  std::ranges::copy(gid.raw, own.gid.begin());
  me.tell(endpoint(own).to_string());
  infiniband_address other = own;
  other.gid = make_endpoint(co_await me.text_from_other()).infiniband().gid;
  me.use_addresses(endpoint(own), endpoint(other));

  connection& link = *co_await establish<connection>(me);
  expect(link.remote_endpoint().family() == address_family::infiniband, "it connected over IP");
  co_await round_trip(me, link, 1000);
}

}  // namespace

check_list connection_checks() {
  return {{"connection.private_data", longest_private_data},
          {"connection.sizes", connection_sizes},
          {"connection.empty_receive", empty_receive},
          {"connection.scatter_gather", scatter_gather},
          {"connection.full_send_queue", full_send_queue},
          {"connection.immediate_send", immediate_send},
          {"connection.overrun", receive_overrun},
          {"connection.creation_flags", connection_creation_flag},
          {"connection.af_ib", native_address}};
}

}  // namespace rdmasio::command::selftest
