// Runs checks in a forked child, and changes that process. These work only in a test guest.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <filesystem>

#include "faults/traffic.hpp"

namespace rdmasio::test {

/// Forks. The child runs `checks`, and exits with whether they all passed.
pid_t start_child(const std::function<void()>& checks);

/// Waits for the child, and runs `io` meanwhile if there is one.
boost::test_tools::predicate_result passes(pid_t child, asio::io_context* io = nullptr);

inline void in_child(const std::function<void()>& checks) {
  BOOST_TEST(passes(start_child(checks)));
}

/// Changes the user of every thread, as a daemon does.
void drop_privileges();

/// Gives this process mounts of its own, in which `folder` is empty.
void hide(const std::filesystem::path& folder);

/// Leaves this process only some of the files in /dev/infiniband.
void keep_device_files(const std::function<bool(const std::filesystem::path&)>& is_kept);

/// Lowers a limit of this process while it lives.
class lowered_limit {
 public:
  lowered_limit(int resource, rlim_t most);
  lowered_limit(const lowered_limit&) = delete;
  lowered_limit& operator=(const lowered_limit&) = delete;
  ~lowered_limit();

 private:
  int resource_;
  rlimit before_{};
};

/// Whether a new client and a new server on `io` carry data.
boost::test_tools::predicate_result works(asio::io_context& io, kind type = kind::stream);

}  // namespace rdmasio::test

/// A test case whose body runs in a child.
#define RDMASIO_PROCESS_CASE(name)                          \
  void name##_in_child();                                   \
  BOOST_AUTO_TEST_CASE(name) { in_child(name##_in_child); } \
  void name##_in_child()
