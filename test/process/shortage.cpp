// A process runs out of each resource. The error names it, and all works once it is back.
#include <sys/inotify.h>
#include <sys/mman.h>
#include <unistd.h>

#include <deque>
#include <fstream>

#include "core/helper_pool.hpp"
#include "process/child.hpp"
#include "support/captured_log.hpp"
#include "support/link.hpp"
#include "support/shell.hpp"
#include "support/watchdog.hpp"

namespace rdmasio::test {
namespace {

/// Leaves this process `spare` free descriptors while it lives.
class few_descriptors {
 public:
  explicit few_descriptors(std::size_t spare) {
    for (int taken = 0; (taken = dup(STDERR_FILENO)) >= 0;) {
      taken_.push_back(taken);
    }
    for (; spare != 0; --spare, taken_.pop_back()) {
      ::close(taken_.back());
    }
  }
  few_descriptors(const few_descriptors&) = delete;
  few_descriptors& operator=(const few_descriptors&) = delete;
  ~few_descriptors() { std::ranges::for_each(taken_, ::close); }

 private:
  lowered_limit limit_{RLIMIT_NOFILE, 100};
  std::vector<int> taken_;
};

/// Puts this process into a control group of its own. It is beside that of the guest's command,
/// because a group that has processes can have no limited groups below it.
class control_group {
 public:
  control_group() {
    set("../cgroup.subtree_control", "+pids +rdma");
    set("cgroup.procs", "0");
  }
  control_group(const control_group&) = delete;
  control_group& operator=(const control_group&) = delete;
  ~control_group() {
    set("../job/cgroup.procs", "0");
    std::error_code is_reused_later;
    std::filesystem::remove(folder_, is_reused_later);
  }

  void set(const char* file, const std::string& value) const {
    std::filesystem::create_directory(folder_);
    BOOST_TEST(static_cast<bool>(std::ofstream(folder_ / file) << value << std::flush), file);
  }

 private:
  std::filesystem::path folder_ = "/sys/fs/cgroup/limited";
};

std::size_t entries_in(const char* folder,
                       const std::function<bool(const std::filesystem::path&)>& counts) {
  return static_cast<std::size_t>(
      std::ranges::count_if(std::filesystem::directory_iterator(folder), counts));
}

bool has_thread(const std::string& name) {
  return entries_in("/proc/self/task", [&](const std::filesystem::path& each) {
           std::string found;
           std::ifstream(each / "comm") >> found;
           return found == name;
         }) != 0;
}

/// What a client's first connect to a vacant port ends with.
diagnostics first_connect(stream& client, asio::io_context& io) {
  outcome result;
  client.async_connect(with_port(site::here().local, 9), result.handler());
  io.restart();
  io.run();
  return client.diagnostics();
}

BOOST_AUTO_TEST_SUITE(shortage)

BOOST_AUTO_TEST_CASE(descriptors_run_out_at_each_step_of_the_first_connect) {
  constexpr std::size_t enough = 12;
  for (std::size_t spare = 0; spare <= enough; ++spare) {
    BOOST_TEST_INFO_SCOPE(spare << " spare");
    restart_watchdog();
    in_child([spare] {
      asio::io_context io;
      stream client(io);
      diagnostics failure;
      {
        const few_descriptors few(spare);
        failure = first_connect(client, io);
      }
      if (spare == enough || (spare > 4 && failure.code == asio::error::connection_refused)) {
        BOOST_TEST(is(failure.code, asio::error::connection_refused), failure);
      } else {
        BOOST_TEST(is(failure.code, asio::error::no_descriptors), failure);
        BOOST_TEST(mentions(failure, "the limit is 100 descriptors"));
      }
      BOOST_TEST(is(first_connect(client, io).code, asio::error::connection_refused));
      BOOST_TEST(devices().size() == 2U);
    });
  }
}

RDMASIO_PROCESS_CASE(they_run_out_for_a_listener_and_for_its_first_client) {
  asio::io_context io;
  stream::acceptor listener(io);
  {
    const few_descriptors few(2);
    BOOST_TEST(is(failure_of([&] { listener.listen(site::here().local); }).code,
                  asio::error::no_descriptors));
  }
  listener.listen(site::here().local);
  const endpoint where = listener.local_endpoint();
  outcome accepted;
  listener.async_accept(accepted.handler());
  const auto expect_connect = [where](const error_code& expected) {
    return start_child([&] {
      asio::io_context own;
      BOOST_TEST(is(failure_of([&] { stream(own).connect(where); }).code, expected));
    });
  };
  const pid_t refused = expect_connect(error::rejected);
  {
    const few_descriptors none(0);
    BOOST_TEST(passes(refused, &io));
  }
  BOOST_TEST((accepted.calls == 0 && mentions(listener.diagnostics(), "ulimit -n")));
  BOOST_TEST(passes(expect_connect({}), &io));
  BOOST_TEST((accepted.calls == 1 && is(accepted.code, {})));
}

RDMASIO_PROCESS_CASE(a_removal_finishes_once_descriptors_are_back) {
  asio::io_context io;
  const spare_device spare(io, is_iwarp() ? "siw" : "rxe");
  const acceptor unrelated(io, site::here().local);
  BOOST_TEST(devices().size() == 3U);
  const pid_t removal = start_shell("rdma link delete spare0");
  {
    const few_descriptors none(0);
    run_until(io, [] { return !detail::helpers_are_idle(); });
  }
  BOOST_TEST(passes(removal, &io));
}

RDMASIO_PROCESS_CASE(many_contexts_share_one_inotify_instance) {
  std::deque<asio::io_context> contexts(140);
  std::deque<acceptor> listeners;
  for (asio::io_context& each : contexts) {
    listeners.emplace_back(each, site::here().local);
  }
  BOOST_TEST(entries_in("/proc/self/fd", [](const std::filesystem::path& each) {
               std::error_code closed_meanwhile;
               return read_symlink(each, closed_meanwhile) == "anon_inode:inotify";
             }) == 1U);
  BOOST_TEST(inotify_init1(IN_CLOEXEC) >= 0);
}

RDMASIO_PROCESS_CASE(no_thread_can_start_for_this_user) {
  drop_privileges();
  asio::io_context io;
  stream client(io);
  for (const bool is_first_use : {true, false}) {
    BOOST_TEST_INFO_SCOPE("first use: " << is_first_use);
    run_until(io, [] { return !has_thread("rdmasio-helper"); });
    {
      const lowered_limit one(RLIMIT_NPROC, 1);
      const diagnostics failure = first_connect(client, io);
      BOOST_TEST(is(failure.code, asio::error::try_again));
      BOOST_TEST(
          mentions(failure, "start a thread for " + site::here().local.address().to_string()));
      BOOST_TEST(mentions(failure, "ulimit -u"));
      BOOST_TEST(mentions(failure_of([] {
                            server<stream>({.count = 1}, site::here().local,
                                           [](stream& /*client*/) -> task { co_return; });
                          }),
                          "ulimit -u"));
    }
    BOOST_TEST(works(io));
  }
}

RDMASIO_PROCESS_CASE(nor_in_this_control_group_until_its_limit_is_raised) {
  const control_group group;
  asio::io_context io;
  const captured_log log(io);
  group.set("pids.max", "1");
  stream client(io);
  BOOST_TEST(mentions(first_connect(client, io), "/sys/fs/cgroup/limited/pids.max"));

  // A request that waits for its accept needs no helper, and counts as a connection.
  group.set("pids.max", "max");
  acceptor listener(io, site::here().local);
  const pid_t waiting = start_child([where = listener.local_endpoint()] {
    asio::io_context own;
    connection caller(own);
    BOOST_TEST(is(wait_for(own, caller.async_connect(where)), {}));
  });
  connection_request request = next_request(io, listener);
  run_until(io, [] { return !has_thread("rdmasio-backgnd"); });
  group.set("pids.max", "1");
  connection server(std::move(request));
  run_until(io, [&] { return log.has("warning background_progress_failed"); });
  group.set("pids.max", "max");
  run_until(io, [] { return has_thread("rdmasio-backgnd"); });
  server.async_accept(asio::detached);
  BOOST_TEST(passes(waiting, &io));
}

RDMASIO_PROCESS_CASE(a_control_group_runs_out_of_rdma_objects_at_each_step) {
  const control_group group;
  asio::io_context io;
  const std::string device = device_here(io).name();
  stream client(io);
  std::size_t objects = 0;
  for (diagnostics failure; failure.code != asio::error::connection_refused; ++objects) {
    group.set("rdma.max", device + " hca_object=" + std::to_string(objects));
    failure = first_connect(client, io);
    BOOST_TEST((failure.code == asio::error::connection_refused || mentions(failure, "rdma.max")),
               objects << " objects: " << failure);
    BOOST_TEST_REQUIRE(objects < 20U);
  }
  BOOST_TEST(objects > 4U);
  group.set("rdma.max", device + " hca_object=max");
  BOOST_TEST(works(io));
}

RDMASIO_PROCESS_CASE(mappings_run_out_at_each_step) {
  asio::io_context io;
  stream client(io);
  const any_link keeps_threads(io, io, kind::stream);
  const protection_domain domain = device_here(io).default_domain();
  std::vector<void*> pages;
  pages.reserve(1 << 21);
  // Neighbours with different rights do not merge.
  for (void* page = nullptr; (page = mmap(nullptr, 1, pages.size() % 2 == 0 ? PROT_READ : PROT_NONE,
                                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) != MAP_FAILED;) {
    pages.push_back(page);
  }
  BOOST_TEST(mentions(failure_of([&] { std::ignore = domain.allocate(1); }), "vm.max_map_count"));
  for (diagnostics failure;
       (failure = first_connect(client, io)).code != asio::error::connection_refused;) {
    BOOST_TEST_REQUIRE(mentions(failure, "vm.max_map_count"));
    restart_watchdog();
    for (int i = 0; i < 2; ++i, pages.pop_back()) {
      munmap(pages.back(), 1);
    }
  }
}

RDMASIO_PROCESS_CASE(the_address_space_runs_out) {
  asio::io_context io;
  const protection_domain domain = device_here(io).default_domain();
  const auto allocate = [&] { std::ignore = domain.allocate(1 << 20); };
  {
    const lowered_limit small(RLIMIT_AS, 1 << 20);
    const diagnostics failure = failure_of(allocate);
    BOOST_TEST((is(failure.code, asio::error::no_memory) && mentions(failure, "ulimit -v")));
  }
  BOOST_TEST(is(failure_of(allocate).code, {}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
