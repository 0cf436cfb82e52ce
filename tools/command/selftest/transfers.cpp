#include "selftest/transfers.hpp"

#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>

namespace rdmasio::command::selftest {

void post_receives(connection& link, receive_buffers buffers) {
  if (buffers.count == 0) return;
  const memory_region memory = link.domain().allocate((buffers.count * buffers.size) + 1);
  for (std::size_t index = 0; index < buffers.count; ++index) {
    link.post_receive(memory.slice(index * buffers.size, buffers.size));
  }
}

memory_region registered_copy(const protection_domain& domain, std::string_view bytes,
                              memory_options options) {
  memory_region memory = domain.allocate(bytes.size(), options);
  asio::buffer_copy(memory.buffer(), asio::buffer(bytes));
  return memory;
}

std::vector<memory_slice> reversed_slices(const memory_region& memory, std::size_t count) {
  const std::size_t size = memory.size() / count;
  std::vector<memory_slice> slices;
  while (count-- != 0) slices.push_back(memory.slice(count * size, size));
  return slices;
}

task send_bytes(connection& link, std::string bytes) {
  if (bytes.size() <= max_unregistered_size) {
    co_await link.async_send(asio::buffer(std::as_const(bytes)), use_awaitable);
  } else {
    const memory_slice source = registered_copy(link.domain(), bytes);
    co_await link.async_send(source, use_awaitable);
  }
}

task send_bytes(channel& link, std::string bytes) {
  co_await link.async_send(asio::buffer(std::as_const(bytes)), use_awaitable);
}

task send_bytes(stream& link, std::string bytes) {
  co_await asio::async_write(link, asio::buffer(bytes), use_awaitable);
}

asio::awaitable<std::string> receive_bytes(connection& link, std::size_t /*size*/) {
  const received arrived = co_await link.async_receive(use_awaitable);
  std::string bytes(text_of(arrived.data()));
  link.post_receive(arrived.slice());
  co_return bytes;
}

asio::awaitable<std::string> receive_bytes(channel& link, std::size_t /*size*/) {
  const message arrived = co_await link.async_receive(use_awaitable);
  co_return std::string(text_of(arrived.data()));
}

asio::awaitable<std::string> receive_bytes(stream& link, std::size_t size) {
  std::string bytes(size, '\0');
  co_await asio::async_read(link, asio::buffer(bytes), use_awaitable);
  co_return bytes;
}

asio::awaitable<shared_memory> share_region(side& me, connection& link, std::string bytes,
                                            memory_options options) {
  me.step("register memory");
  if (me.is_client()) options.access = remote_access::none;
  shared_memory memory{registered_copy(link.domain(), bytes, options), {}};
  if (!me.is_client()) memory.remote = memory.own.remote();
  memory.remote = co_await share(me, link, memory.remote);
  co_return memory;
}

}  // namespace rdmasio::command::selftest
