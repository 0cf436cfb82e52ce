// The process that tests stop and kill.
//   faults_peer LISTEN LISTEN LISTEN COUNT CALL CALL CALL
// It runs an echo server of each kind and prints where. COUNT clients of each connect, and stay.
// SIGUSR1 makes it fork twice: one child exits, and the other becomes a program that lingers.
#include <sys/wait.h>
#include <unistd.h>

#include <deque>
#include <iostream>

#include "faults/traffic.hpp"

namespace rdmasio::test {
namespace {

void fork_twice() {
  if (const pid_t brief = fork(); brief == 0) {
    _exit(0);
  } else {
    waitpid(brief, nullptr, 0);
  }
  if (fork() == 0) {
    execlp("sh", "sh", "-c", "echo forked; exec sleep 100", nullptr);
    _exit(1);
  }
}

void play(const std::vector<std::string>& arguments) {
  asio::io_context io;
  asio::signal_set order(io, SIGUSR1);
  order.async_wait([](error_code, int) { fork_twice(); });
  std::deque<echo_server> servers;
  std::vector<any_socket> clients;
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    const endpoint where = make_endpoint(arguments.at(i));
    std::cout << servers.emplace_back(io, kinds.at(i), where).where() << '\n' << std::flush;
    for (auto left = std::stoul(arguments.at(3)); left != 0; --left) {
      clients.emplace_back(io, kinds.at(i))
          ->connect(make_endpoint(arguments.at(4 + i)), [](error_code) {});
    }
  }
  const auto work = asio::make_work_guard(io);
  io.run();
}

}  // namespace
}  // namespace rdmasio::test

int main(int argc, char** argv) {
  setpgid(0, 0);  // So that the test can end what this forks.
  try {
    rdmasio::test::play({argv + 1, argv + argc});
  } catch (const std::exception& failure) {
    std::cerr << "faults_peer: " << failure.what() << '\n';
  }
  return 1;
}
