// Gives every test case a time limit.
#include <unistd.h>

#include <boost/test/unit_test.hpp>
#include <csignal>
#include <string>

#include "support/watchdog.hpp"

namespace {

constexpr unsigned seconds_per_test = 60;

class watchdog : public boost::unit_test::test_observer {
 public:
  void test_unit_start(const boost::unit_test::test_unit& unit) override {
    alarm(0);
    last_words() = "\n" + unit.full_name() + " is still running at its time limit\n";
    // Boost.Test takes SIGALRM for itself only in tests that set a timeout, and none does.
    std::signal(SIGALRM, give_up);
    alarm(seconds_per_test);
  }

 private:
  static std::string& last_words() {
    static std::string text;
    return text;
  }

  static void give_up(int /*signal*/) {
    _exit(write(STDERR_FILENO, last_words().data(), last_words().size()) < 0 ? 2 : 1);
  }
};

bool add_watchdog() {
  static watchdog observer;
  boost::unit_test::framework::register_observer(observer);
  return true;
}

}  // namespace

void rdmasio::test::restart_watchdog() { alarm(seconds_per_test); }

int main(int argc, char** argv) {
  return boost::unit_test::unit_test_main(add_watchdog, argc, argv);
}
