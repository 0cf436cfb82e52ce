#include "faults/peer_process.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "support/shell.hpp"

namespace rdmasio::test {
namespace {

std::string quoted(const server_endpoints& endpoints) {
  std::string text;
  for (const endpoint& each : endpoints.of) {
    text += " '" + each.to_string() + "' ";
  }
  return text;
}

}  // namespace

peer_process::peer_process(const server_endpoints& wanted, std::size_t clients,
                           const server_endpoints& called) {
  const auto folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  std::array<int, 2> ends{};
  BOOST_TEST_REQUIRE(pipe2(ends.data(), O_CLOEXEC) == 0);
  output_ = ends[0];
  id_ = start_shell("exec '" + folder.string() + "/faults_peer'" + quoted(wanted) +
                        std::to_string(clients) + quoted(called),
                    ends[1]);
  ::close(ends[1]);
  std::ranges::generate(listens.of, [this] { return make_endpoint(next_line()); });
}

peer_process::~peer_process() {
  ::kill(-id_, SIGKILL);
  waitpid(id_, nullptr, 0);
  ::close(output_);
}

std::string peer_process::next_line() const {
  std::string line;
  for (char next = 0; read(output_, &next, 1) == 1 && next != '\n';) {
    line += next;
  }
  return line;
}

/// It leaves the process unreaped, so that its id stays ours.
void peer_process::signal_and_wait(int signal, int state) const {
  siginfo_t report{};
  BOOST_TEST_REQUIRE(::kill(id_, signal) == 0);
  BOOST_TEST_REQUIRE(waitid(P_PID, static_cast<id_t>(id_), &report, state | WNOWAIT) == 0);
}

void peer_process::stop() const { signal_and_wait(SIGSTOP, WSTOPPED); }

void peer_process::resume() const { signal_and_wait(SIGCONT, WCONTINUED); }

void peer_process::kill() const { signal_and_wait(SIGKILL, WEXITED); }

void peer_process::fork_twice() const {
  BOOST_TEST_REQUIRE(::kill(id_, SIGUSR1) == 0);
  BOOST_TEST_REQUIRE(next_line() == "forked");
}

}  // namespace rdmasio::test
