// The main program of a contestant whose calls block. `Link` has:
//   Link(const command_line&)                      listens and accepts, or connects
//   std::span<std::byte> outgoing(std::size_t)     where to write the next message
//   void send(std::size_t)
//   std::span<const std::byte> receive(std::size_t)
#pragma once

#include "harness/harness.hpp"

namespace rdmasio::bench {

template <class Link>
void play_blocking(Link& link, const command_line& command, std::size_t count) {
  const auto send = [&](std::size_t size, std::uint64_t number) {
    stamp_message(link.outgoing(size), number);
    link.send(size);
  };
  const auto receive = [&](std::size_t size, std::uint64_t number) {
    check_message(link.receive(size), number, size);
  };
  const bool is_flow = command.work.kind == exchange::flow;
  for (std::size_t i = 0; i < count; ++i) {
    const bool is_answered = !is_flow || i + 1 == count;
    command.side == role::client ? send(command.work.size, i) : receive(command.work.size, i);
    if (is_answered) {
      const std::uint64_t number = is_flow ? 0 : i;
      command.side == role::client ? receive(message_size, number) : send(message_size, number);
    }
  }
}

/// A link that `Grows` its buffers warms up for longer.
template <class Link, bool Grows = false>
void compete_blocking(std::span<char* const> arguments) {
  const command_line command = parse_command_line(arguments);
  require_socket_workload(command.work);
  Link link(command);
  play_blocking(link, command, command.work.warm_up.count + (Grows ? command.work.growth : 0));
  const meter running;
  play_blocking(link, command, command.work.measured.count);
  const measurement result = running.stop();
  play_blocking(link, command, 1);  // Keeps the server from leaving on the client's clock.
  report(command, result);
}

}  // namespace rdmasio::bench
