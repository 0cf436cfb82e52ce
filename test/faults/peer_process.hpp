#pragma once

#include <sys/types.h>

#include "faults/traffic.hpp"

namespace rdmasio::test {

/// One endpoint for each kind.
struct server_endpoints {
  const endpoint& operator[](kind type) const { return of.at(static_cast<std::size_t>(type)); }

  std::array<endpoint, kinds.size()> of{site::here().local, site::here().local, site::here().local};
};

/// A running `faults_peer`, which ends with this.
class peer_process {
 public:
  /// An echo server of each kind, which listens by the time that this returns. It also has
  /// `clients` of each kind, which connect to `called` and then stay.
  explicit peer_process(const server_endpoints& wanted = {}, std::size_t clients = 0,
                        const server_endpoints& called = {});
  peer_process(const peer_process&) = delete;
  peer_process& operator=(const peer_process&) = delete;
  ~peer_process();

  /// These return when it has happened.
  void stop() const;
  void resume() const;
  void kill() const;
  void fork_twice() const;

  server_endpoints listens;

 private:
  void signal_and_wait(int signal, int state) const;
  [[nodiscard]] std::string next_line() const;

  pid_t id_ = 0;
  int output_ = -1;
};

}  // namespace rdmasio::test
