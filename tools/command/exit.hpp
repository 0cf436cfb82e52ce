// The ways for a command to end, other than success and a plain failure.
#pragma once

#include <exception>
#include <stdexcept>

namespace rdmasio::command {

/// Exit status 2.
class usage_error : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

/// Once everything is closed the process dies of this signal, so that a shell stops its script too.
struct stopped_by_signal : std::exception {
  explicit stopped_by_signal(int signal) : number(signal) {}

  int number;
};

}  // namespace rdmasio::command
