// The control connection between the supervisors of a client and a server.
#pragma once

#include "selftest/site.hpp"
#include "selftest/worker.hpp"

namespace rdmasio::command::selftest {

/// What the client asks the listener to run.
struct plan {
  std::vector<std::string> checks{};
  std::chrono::milliseconds limit{};  ///< For each check.
};

struct peer {
  line_link link;
  selftest::site site;
  selftest::plan plan;
};

/// The first address of `where`, which is "host:service".
asio::awaitable<endpoint> look_up_ip(std::string where);

/// Connects over TCP, from `source` if there is one. Throws if the listener refuses.
asio::awaitable<peer> connect_to_listener(std::string where, std::optional<endpoint> source,
                                          plan wanted);

/// Listens over TCP until a client of this version comes, and refuses others meanwhile.
asio::awaitable<peer> wait_for_client(std::string where);

struct side_results {
  result own;
  result other;
};

/// Runs one side of a check while the supervisor at the end of `link` runs the other. Throws if
/// that supervisor goes away, falls silent, or breaks the protocol.
task run_with_peer(line_link& link, job work, std::chrono::milliseconds limit,
                   side_results& results);

}  // namespace rdmasio::command::selftest
