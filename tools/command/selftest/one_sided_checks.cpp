// Reads, writes, atomics and grants. The server owns the memory, and the client reaches for it.
#include <cstring>

#include "selftest/checks.hpp"
#include "selftest/transfers.hpp"

namespace rdmasio::command::selftest {
namespace {

struct extent {
  std::size_t offset;
  std::size_t size;
};

/// One extent of each size. The byte after each is left out, and must stay as it is.
std::vector<extent> extents_of_every_size() {
  std::vector<extent> extents;
  std::size_t offset = 1;
  for (const std::size_t size : verbs_sizes()) {
    extents.push_back({offset, size});
    offset += size + 1;
  }
  return extents;
}

enum class direction : std::uint8_t { write, read };

/// Moves every extent from a region that holds a pattern to one that holds zeros.
task move_extents(side& me, direction way, memory_options options) {
  const std::vector<extent> extents = extents_of_every_size();
  const std::string bytes =
      pattern(extents.back().offset + extents.back().size + 1, me.next_seed());
  const bool is_write = way == direction::write;
  const bool is_source = me.is_client() == is_write;
  options.access = is_write ? remote_access::write : remote_access::read;
  connection& link = *co_await establish<connection>(me);
  const std::string contents = is_source ? bytes : std::string(bytes.size(), '\0');
  const shared_memory memory = co_await share_region(me, link, contents, options);

  if (me.is_client()) {
    me.step(is_write ? "write every size" : "read every size");
    for (const auto [offset, size] : extents) {
      const memory_slice here = memory.own.slice(offset, size);
      const remote_buffer there = memory.remote.slice(offset, size);
      is_write ? link.post_write(here, there) : link.post_read(here, there);
    }
    co_await link.async_flush(use_awaitable);
  }
  co_await round_trip(me, link);
  if (is_source) co_return;
  for (const auto [offset, size] : extents) {
    const std::string expected = bytes.substr(offset, size) + '\0';
    const asio::const_buffer actual = memory.own.slice(offset, size + 1).buffer();
    if (text_of(actual) == expected) continue;
    me.step(fmt::format("check a {} of {} bytes, and the byte after it",
                        is_write ? "write" : "read", size));
    expect_bytes(actual, expected);
  }
}

task writes(side& me) { return move_extents(me, direction::write, {}); }

task reads(side& me) {
  co_await me.require(me.capabilities().reads, "the device has no reads");
  co_await move_extents(me, direction::read, {});
}

task scattered_read(side& me) {
  constexpr std::size_t each = 1500;
  const std::uint32_t most = me.capabilities().max_read_slices;
  co_await me.require(most > 1, "the device reads into one slice only");
  const connection_options options{
      .queues = {.send_depth = 8, .receive_depth = 8, .max_slices = most}};
  connection& link = *co_await establish<connection>(me, options);
  const std::string bytes = pattern(most * each, 1);
  const shared_memory memory =
      co_await share_region(me, link, bytes, {.access = remote_access::read});
  if (!me.is_client()) co_return co_await me.barrier();
  const auto count = std::min<std::size_t>(most, memory.remote.size / each);
  me.step(fmt::format("read into {} slices", count));
  const memory_region destination = link.domain().allocate(count * each);
  const std::vector<memory_slice> slices = reversed_slices(destination, count);
  co_await link.async_read(slices, memory.remote, use_awaitable);
  for (std::size_t index = 0; index < count; ++index) {
    expect_bytes(slices[index].buffer(), bytes.substr(index * each, each));
  }
  co_await me.barrier();
}

task relaxed_ordering(side& me) {
  return move_extents(me, direction::write, {.relaxed_ordering = true});
}

task on_demand_paging(side& me) {
  co_await me.require(me.capabilities().on_demand_paging, "the device has no on-demand paging");
  connection& link = *co_await establish<connection>(me);
  const std::string bytes = pattern(100'000, 1);
  // Pages that were never touched, so that the device has to fault them in.
  const memory_options options{.access = remote_access::read | remote_access::write,
                               .on_demand = true};
  const memory_region untouched = link.domain().allocate(bytes.size(), options);
  const remote_buffer target = co_await share(me, link, untouched.remote());
  if (me.is_client()) {
    me.step("write, and read back");
    const memory_slice source = registered_copy(link.domain(), bytes, {.on_demand = true});
    co_await link.async_write(source, target, use_awaitable);
    co_await link.async_read(memory_slice(untouched), target, use_awaitable);
  }
  co_await round_trip(me, link);
  me.step("check the memory");
  expect_bytes(untouched.buffer(), bytes);
}

/// A write that follows a read must not change what the read returns.
task read_then_write(side& me) {
  co_await me.require(me.capabilities().reads, "the device has no reads");
  connection& link = *co_await establish<connection>(me);
  const std::string before = pattern(100'000, 1);
  const std::string after = pattern(100, 2);
  const std::size_t tail = before.size() - after.size();
  const std::string contents = me.is_client() ? std::string(before.size(), '\0') : before;
  const memory_options open{.access = remote_access::read | remote_access::write};
  const shared_memory memory = co_await share_region(me, link, contents, open);
  if (me.is_client()) {
    me.step("read, and write to the same bytes");
    link.post_read(memory.own, memory.remote);
    link.post_write(asio::buffer(after), memory.remote.slice(tail, after.size()));
    co_await link.async_flush(use_awaitable);
  }
  co_await round_trip(me, link);
  me.step("check the memory");
  expect_bytes(memory.own.buffer(), me.is_client() ? before : before.substr(0, tail) + after);
}

task immediate_write(side& me) {
  constexpr std::uint32_t value = 0x0506'07f8;
  co_await me.require(me.capabilities().immediate_writes,
                      "the device has no writes with immediate data");
  connection& link = *co_await establish<connection>(me);
  const std::string bytes = pattern(5000, 1);
  const std::string contents = me.is_client() ? bytes : std::string(bytes.size(), '\0');
  const shared_memory memory =
      co_await share_region(me, link, contents, {.access = remote_access::write});
  me.step("write with immediate data");
  if (me.is_client()) {
    co_await link.async_write(memory_slice(memory.own), memory.remote, immediate{value},
                              use_awaitable);
  } else {
    const received arrived = co_await link.async_receive(use_awaitable);
    expect(arrived.is_write() && arrived.immediate() == value,
           "the immediate data is {:#x} instead of {:#x}, or did not come with a write",
           arrived.immediate().value_or(0), value);
    expect_bytes(memory.own.buffer(), bytes);
  }
}

task atomics(side& me) {
  constexpr std::uint64_t added = 0x0102'0304'ffff'fff0;
  constexpr std::uint64_t swapped = 0x1122'3344'5566'7788;
  const auto expect_value = [](std::uint64_t actual, std::uint64_t expected) {
    expect(actual == expected, "the value is {:#x} instead of {:#x}", actual, expected);
  };
  co_await me.require(me.capabilities().atomics, me.traits().why_no_atomics);
  connection& link = *co_await establish<connection>(me);
  const std::string zero(sizeof swapped, '\0');
  const memory_options open{.access = remote_access::atomic};
  const shared_memory memory = co_await share_region(me, link, zero, open);
  if (me.is_client()) {
    const remote_buffer target = memory.remote;
    me.step("fetch and add");
    expect_value(co_await link.async_fetch_add(target, added, use_awaitable), 0);
    expect_value(co_await link.async_fetch_add(target, added, use_awaitable), added);
    me.step("compare and swap");
    expect_value(co_await link.async_compare_swap(target, 1, 2, use_awaitable), 2 * added);
    expect_value(co_await link.async_compare_swap(target, 2 * added, swapped, use_awaitable),
                 2 * added);
  }
  co_await round_trip(me, link);
  if (me.is_client()) co_return;
  me.step("check the memory");
  std::uint64_t held = 0;
  std::memcpy(&held, memory.own.data(), sizeof held);
  expect_value(held, swapped);
}

/// The client writes to `target`. The connection must end, with the server's `memory` still zero.
template <class Socket>
task expect_write_denied(side& me, Socket& link, memory_slice memory, remote_buffer target) {
  me.step("write where that is not allowed");
  if (me.is_client()) {
    const std::string bytes = pattern(16, 1);
    co_await error_of(link.async_write(asio::buffer(bytes), target, use_awaitable));
    co_await error_of(send_bytes(link, "after"));
  } else {
    const error_code outcome = co_await error_of(receive_bytes(link, 0));
    expect_bytes(memory.buffer(), std::string(memory.size(), '\0'));
    expect(outcome.failed(), "the connection survived");
  }
}

task read_only_region(side& me) {
  connection& link = *co_await establish<connection>(me);
  const std::string zeros(4096, '\0');
  const memory_options open{.access = remote_access::read};
  const shared_memory memory = co_await share_region(me, link, zeros, open);
  co_await expect_write_denied(me, link, memory.own, memory.remote);
}

/// The server grants a part in the middle of a region of zeros.
struct granted_memory {
  static constexpr extent range{.offset = 1001, .size = 5000};

  memory_region own;
  memory_window window;
  remote_buffer remote;
};

template <class Socket>
asio::awaitable<granted_memory> share_grant(side& me, Socket& link, remote_access access) {
  co_await round_trip(me, link);
  me.step("grant");
  granted_memory memory{link.domain().allocate(8192), {}, {}};
  if (!me.is_client()) {
    const auto [offset, size] = granted_memory::range;
    memory.window = link.grant(memory.own.slice(offset, size), access);
    memory.remote = memory.window.remote();
  }
  memory.remote = co_await share(me, link, memory.remote);
  co_return memory;
}

/// The client writes the range, and reads it back to the same place in its own region.
template <class Socket>
task use_grant(side& me) {
  co_await me.require(me.capabilities().reads, "the device has no reads");
  Socket& link = *co_await establish<Socket>(me);
  const granted_memory memory =
      co_await share_grant(me, link, remote_access::read | remote_access::write);
  const auto [offset, size] = granted_memory::range;
  const std::string bytes = pattern(size, 1);
  if (me.is_client()) {
    me.step("write, and read back");
    const memory_slice source = registered_copy(link.domain(), bytes);
    const memory_slice destination = memory.own.slice(offset, size);
    co_await link.async_write(source, memory.remote, use_awaitable);
    co_await link.async_read(destination, memory.remote, use_awaitable);
  }
  co_await round_trip(me, link);
  me.step("check the memory");
  expect_bytes(memory.own.buffer(),
               std::string(memory.own.size(), '\0').replace(offset, size, bytes));
}

task grant_bounds(side& me) {
  channel& link = *co_await establish<channel>(me);
  const granted_memory memory = co_await share_grant(me, link, remote_access::write);
  remote_buffer beyond = memory.remote;
  beyond.address += beyond.size;
  co_await expect_write_denied(me, link, memory.own, beyond);
}

task grant_access(side& me) {
  channel& link = *co_await establish<channel>(me);
  const granted_memory memory = co_await share_grant(me, link, remote_access::read);
  co_await expect_write_denied(me, link, memory.own, memory.remote);
}

task revoked_grant(side& me) {
  channel& link = *co_await establish<channel>(me);
  granted_memory memory = co_await share_grant(me, link, remote_access::write);
  me.step("revoke");
  memory.window.revoke();
  co_await round_trip(me, link);
  co_await expect_write_denied(me, link, memory.own, memory.remote);
}

task grant_through_other_connection(side& me) {
  co_await me.require(me.capabilities().memory_windows, "the device has no type 2 memory windows");
  channel& link = *co_await establish<channel>(me);
  channel& other = *co_await establish<channel>(me);
  const granted_memory memory = co_await share_grant(me, link, remote_access::write);
  co_await expect_write_denied(me, other, memory.own, memory.remote);
}

}  // namespace

check_list one_sided_checks() {
  return {{"one_sided.write", writes},
          {"one_sided.read", reads},
          {"one_sided.scattered_read", scattered_read},
          {"one_sided.read_then_write", read_then_write},
          {"one_sided.immediate_write", immediate_write},
          {"one_sided.atomics", atomics},
          {"one_sided.access", read_only_region},
          {"one_sided.relaxed_ordering", relaxed_ordering},
          {"one_sided.on_demand_paging", on_demand_paging},
          {"grant.on_connection", use_grant<connection>},
          {"grant.on_channel", use_grant<channel>},
          {"grant.bounds", grant_bounds},
          {"grant.access", grant_access},
          {"grant.revoke", revoked_grant},
          {"grant.other_connection", grant_through_other_connection}};
}

}  // namespace rdmasio::command::selftest
