#include "process/child.hpp"

#include <grp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <boost/test/execution_monitor.hpp>
#include <boost/test/results_collector.hpp>
#include <csignal>
#include <iostream>
#include <map>

#include "support/watchdog.hpp"

namespace rdmasio::test {
namespace {

std::size_t failures_so_far() {
  namespace unit = boost::unit_test;
  return unit::results_collector.results(unit::framework::current_test_case().p_id)
      .p_assertions_failed;
}

}  // namespace

pid_t start_child(const std::function<void()>& checks) {
  BOOST_TEST_REQUIRE(std::getenv("PLAIN_ADDR") != nullptr, "this is not a test guest");
  std::cout.flush();
  const pid_t child = fork();
  BOOST_TEST_REQUIRE(child != -1);
  if (child != 0) {
    return child;
  }
  // Boost.Test would catch these, and go on with the next case in this process.
  for (const int fatal : {SIGSEGV, SIGBUS, SIGABRT}) {
    std::signal(fatal, SIG_DFL);
  }
  restart_watchdog();
  const std::size_t before = failures_so_far();
  try {
    checks();
  } catch (const std::exception& failure) {
    BOOST_ERROR(failure.what());
  } catch (const boost::execution_aborted&) {
    BOOST_ERROR("the child gave up");
  }
  std::cout.flush();
  _exit(failures_so_far() == before ? 0 : 1);
}

boost::test_tools::predicate_result passes(pid_t child, asio::io_context* io) {
  int status = -1;
  if (io != nullptr) {
    run_until(*io, [&] { return waitpid(child, &status, WNOHANG) == child; });
  } else {
    waitpid(child, &status, 0);
  }
  boost::test_tools::predicate_result result(status == 0);
  result.message() << "the child's wait status is " << status;
  return result;
}

void drop_privileges() {
  constexpr uid_t nobody = 65534;
  BOOST_TEST_REQUIRE((setgroups(0, nullptr) == 0 && setgid(nobody) == 0 && setuid(nobody) == 0));
}

void hide(const std::filesystem::path& folder) {
  BOOST_TEST_REQUIRE(unshare(CLONE_NEWNS) == 0);
  // The guest's root is no mount point, so only the mounts below it can be made private.
  for (const char* const each : {"/dev", "/sys"}) {
    BOOST_TEST_REQUIRE(mount(nullptr, each, nullptr, MS_PRIVATE | MS_REC, nullptr) == 0);
  }
  BOOST_TEST_REQUIRE(mount("none", folder.c_str(), "tmpfs", 0, nullptr) == 0);
}

void keep_device_files(const std::function<bool(const std::filesystem::path&)>& is_kept) {
  std::map<std::filesystem::path, dev_t> kept;
  for (const auto& entry : std::filesystem::directory_iterator("/dev/infiniband")) {
    if (struct stat facts{}; stat(entry.path().c_str(), &facts) == 0 && is_kept(entry.path())) {
      kept[entry.path()] = facts.st_rdev;
    }
  }
  hide("/dev/infiniband");
  umask(0);
  for (const auto& [path, number] : kept) {
    BOOST_TEST_REQUIRE(mknod(path.c_str(), S_IFCHR | 0666, number) == 0);
  }
}

lowered_limit::lowered_limit(int resource, rlim_t most) : resource_(resource) {
  getrlimit(resource, &before_);
  const rlimit lower{most, before_.rlim_max};
  BOOST_TEST_REQUIRE(setrlimit(resource, &lower) == 0);
}

lowered_limit::~lowered_limit() { setrlimit(resource_, &before_); }

boost::test_tools::predicate_result works(asio::io_context& io, kind type) {
  const echo_server server(io, type);
  return serves(io, type, server.where());
}

}  // namespace rdmasio::test
