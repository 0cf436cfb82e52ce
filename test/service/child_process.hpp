#pragma once

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include <sys/prctl.h>
#include "support/test.hpp"

namespace rdmasio::test {

/// This program again, running one test case. Destruction kills it without warning.
class child_process {
 public:
  child_process(const std::string& test_case, const address_list& where) {
    std::array<std::string, 3> words{"child", "--run_test=" + test_case, "--report_level=no"};
    const std::array<char*, 4> arguments{words[0].data(), words[1].data(), words[2].data()};
    std::string setting = variable + ("=" + where.to_string());
    std::vector<char*> variables{setting.data()};
    for (char** each = environ; *each != nullptr; ++each) {
      variables.push_back(*each);
    }
    variables.push_back(nullptr);
    BOOST_TEST_REQUIRE(posix_spawn(&id_, "/proc/self/exe", nullptr, nullptr, arguments.data(),
                                   variables.data()) == 0);
  }
  child_process(const child_process&) = delete;
  child_process& operator=(const child_process&) = delete;
  ~child_process() {
    kill(id_, SIGKILL);
    waitpid(id_, nullptr, 0);
  }

  /// In the child: the addresses that it was given.
  static address_list where() {
    const char* const text = std::getenv(variable);
    BOOST_TEST_REQUIRE(text != nullptr);
    return text;
  }

  /// In a child that runs until it is killed: it gives up its own time limit, which a slow parent
  /// would outlast, and ends with the parent instead.
  static void live_as_long_as_parent() {
    BOOST_TEST_REQUIRE(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
    alarm(0);
  }

 private:
  static constexpr const char* variable = "RDMASIO_TEST_CHILD";

  pid_t id_ = 0;
};

}  // namespace rdmasio::test
