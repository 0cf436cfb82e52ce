#include "library/exchanges.hpp"

#include <array>
#include <optional>
#include <utility>

namespace rdmasio::bench {
namespace {

namespace asio = boost::asio;
using task = asio::awaitable<void>;

class stamped_message {
 public:
  asio::const_buffer numbered(std::uint64_t number) {
    stamp_message(bytes_, number);
    return asio::buffer(bytes_);
  }

 private:
  std::array<std::byte, message_size> bytes_{};
};

void check_and_lend_again(connection& link, received&& message, std::uint64_t number) {
  const asio::const_buffer bytes = message.data();
  check_message({static_cast<const std::byte*>(bytes.data()), bytes.size()}, number);
  link.post_receive(std::move(message).slice());
}

task ping(connection& link, std::size_t count) {
  stamped_message message;
  for (std::size_t i = 0; i < count; ++i) {
    co_await link.async_send(message.numbered(i));
    check_and_lend_again(link, co_await link.async_receive(), i);
  }
}

task pong(connection& link, std::size_t count) {
  stamped_message message;
  for (std::size_t i = 0; i < count; ++i) {
    check_and_lend_again(link, co_await link.async_receive(), i);
    co_await link.async_send(message.numbered(i));
  }
}

task grant_credits(connection& link, std::size_t count) {
  stamped_message credit;
  for (std::size_t taken = 0; taken < count;) {
    if (std::optional<received> message = link.try_receive()) {
      check_and_lend_again(link, std::move(*message), taken);
    } else {
      check_and_lend_again(link, co_await link.async_receive(), taken);
    }
    if (++taken % credit_interval == 0) {
      link.post_send(credit.numbered((taken / credit_interval) - 1));
    }
  }
}

task send_within_credit(connection& link, std::size_t count) {
  stamped_message message;
  std::size_t sent = 0;
  for (std::size_t credits = 0; credits < count / credit_interval; ++credits) {
    for (; sent < std::min(count, send_depth + (credits * credit_interval)); ++sent) {
      link.post_send(message.numbered(sent));
    }
    check_and_lend_again(link, co_await link.async_receive(), credits);
  }
}

task move_blocks(contestant& self, exchange kind, const phase& current) {
  for (std::size_t block = 0; block < current.count; ++block) {
    const std::size_t offset = block_offset(current, block);
    const memory_slice local = self.bulk.slice(offset, block_size);
    const remote_buffer remote = self.server_bulk.slice(offset, block_size);
    if (kind == exchange::write) {
      self.link.post_write(local, remote);
    } else {
      self.link.post_read(local, remote);
    }
    if ((block + 1) % bulk_depth == 0) {
      co_await self.link.async_flush();
    }
  }
  co_await ping(self.link, 1);
}

}  // namespace

task run_phase(contestant& self, const command_line& command, const phase& current) {
  const exchange kind = command.work.kind;
  if (command.side == role::server) {
    return kind == exchange::send ? grant_credits(self.link, current.count)
                                  : pong(self.link, command.work.is_bulk() ? 1 : current.count);
  }
  if (command.work.is_bulk()) {
    return move_blocks(self, kind, current);
  }
  return kind == exchange::send ? send_within_credit(self.link, current.count)
                                : ping(self.link, current.count);
}

}  // namespace rdmasio::bench
