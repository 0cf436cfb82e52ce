#include "support/shell.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "support/site.hpp"

namespace rdmasio::test {
namespace {

void change_netem(const std::string& options) {
  asio::io_context beside;
  shell(beside, "tc qdisc change dev " + site::here().interface + " root netem " + options);
}

void set_mtu(unsigned bytes) {
  asio::io_context beside;
  shell(beside, "ip link set " + site::here().interface + " mtu " + std::to_string(bytes));
}

}  // namespace

pid_t start_shell(std::string command, int output) {
  BOOST_TEST_REQUIRE(std::getenv("PLAIN_ADDR") != nullptr, "this is not a test guest");
  std::string program = "sh";
  std::string option = "-ec";
  const std::array<char*, 4> arguments{program.data(), option.data(), command.data(), nullptr};
  posix_spawn_file_actions_t actions{};
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  pid_t child = 0;
  const int failure = posix_spawnp(&child, "sh", &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  BOOST_TEST_REQUIRE(failure == 0);
  return child;
}

bool shell_succeeds(asio::io_context& io, const std::string& command) {
  const pid_t child = start_shell(command);
  int status = 0;
  run_until(io, [&] { return waitpid(child, &status, WNOHANG) == child; });
  return status == 0;
}

void shell(asio::io_context& io, const std::string& command) {
  BOOST_TEST_REQUIRE(shell_succeeds(io, command), command);
}

impaired_link::impaired_link(const std::string& netem_options) { change_netem(netem_options); }

// A change resets loss and delay unless it names them, but keeps these two.
impaired_link::~impaired_link() { change_netem("reorder 0% rate 0bit"); }

changed_mtu::changed_mtu(unsigned bytes) { set_mtu(bytes); }

changed_mtu::~changed_mtu() { set_mtu(9000); }

spare_device::spare_device(asio::io_context& io, std::string kind)
    : io_(io), kind_(std::move(kind)) {
  shell(io,
        "ip link add spare type dummy; ip link set spare up; "
        "ip address add 192.0.5.1/24 dev spare");
  add();
}

spare_device::~spare_device() {
  shell(io_,
        "[ ! -e /sys/class/infiniband/spare0 ] || rdma link delete spare0; ip link delete spare");
}

void spare_device::add() { shell(io_, "rdma link add spare0 type " + kind_ + " netdev spare"); }

void spare_device::remove() { shell(io_, "rdma link delete spare0"); }

}  // namespace rdmasio::test
