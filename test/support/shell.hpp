// Changing a test guest. These refuse to run anywhere else.
#pragma once

#include <sys/types.h>

#include "support/test.hpp"

namespace rdmasio::test {

/// Starts a shell command, with `output` as its standard output.
pid_t start_shell(std::string command, int output = STDOUT_FILENO);

/// Runs a shell command beside the loop, which it may be waiting for.
void shell(asio::io_context& io, const std::string& command);

/// The same, for a command that may fail.
bool shell_succeeds(asio::io_context& io, const std::string& command);

/// Applies `tc netem` to all that this guest of a pair sends on the link under test.
class impaired_link {
 public:
  explicit impaired_link(const std::string& netem_options);
  impaired_link(const impaired_link&) = delete;
  impaired_link& operator=(const impaired_link&) = delete;
  ~impaired_link();
};

/// Gives this guest's end of the link under test another MTU.
class changed_mtu {
 public:
  explicit changed_mtu(unsigned bytes);
  changed_mtu(const changed_mtu&) = delete;
  changed_mtu& operator=(const changed_mtu&) = delete;
  ~changed_mtu();
};

/// A device of its own, on an interface of its own, so that the guest's stay as they are.
class spare_device {
 public:
  spare_device(asio::io_context& io, std::string kind);
  spare_device(const spare_device&) = delete;
  spare_device& operator=(const spare_device&) = delete;
  ~spare_device();

  void add();
  void remove();

  const endpoint address = make_endpoint("192.0.5.1:0");

 private:
  asio::io_context& io_;
  std::string kind_;
};

}  // namespace rdmasio::test
