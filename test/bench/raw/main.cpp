// The baseline: librdmacm and verbs with nothing on top.
//
//   bench_raw [--asio] server|client ADDRESS PORT WORKLOAD
#include "harness/harness.hpp"
#include "raw/handshake.hpp"
#include "raw/phase_run.hpp"
#include "raw/queue_pair.hpp"
#include "raw/waiting.hpp"

#include <span>
#include <string_view>

namespace rdmasio::bench::raw {
namespace {

void run(std::span<char* const> arguments) {
  const bool in_asio = !arguments.empty() && std::string_view(arguments.front()) == "--asio";
  const command_line command = parse_command_line(arguments.subspan(in_asio ? 1 : 0));
  const workload& work = command.work;
  if (work.kind == exchange::flow || work.kind == exchange::beside ||
      command.mode != waiting::event) {
    throw std::invalid_argument(
        "this contestant plays neither a flow nor beside one, and always sleeps");
  }
  const bool is_source = work.is_read() == (command.side == role::server);

  handshake connection(command);
  queue_pair pair(connection.id(), work);
  if (work.memory_size() != 0 && is_source) {
    fill_bulk(pair.bulk().bytes());
  }
  const remote_memory server_memory = connection.establish(pair.bulk().for_peer());

  const phase_run warm_up(pair, command, server_memory, work.warm_up);
  const phase_run measured(pair, command, server_memory, work.measured);
  const measurement result = in_asio ? run_in_asio(pair.channel(), warm_up, measured)
                                     : run_blocking(pair.channel(), warm_up, measured);

  connection.finish();
  if (work.memory_size() != 0 && !is_source) {
    check_bulk(pair.bulk().bytes());
  }
  report(command, result);
}

}  // namespace
}  // namespace rdmasio::bench::raw

int main(int argc, char** argv) {
  return rdmasio::bench::guarded_main(argc, argv, rdmasio::bench::raw::run);
}
