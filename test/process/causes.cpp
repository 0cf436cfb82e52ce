// Failures that the kernel reports with one errno, or with none.
#include <net/if.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <deque>
#include <fstream>

#include "cm/local_addresses.hpp"
#include "process/child.hpp"
#include "support/link.hpp"
#include "support/shell.hpp"

namespace rdmasio::test {
namespace {

constexpr std::size_t page = 4096;
constexpr std::size_t gibibyte = std::size_t{1} << 30U;

std::byte* map(std::size_t size, int rights, int file = -1) {
  return static_cast<std::byte*>(
      mmap(nullptr, size, rights, file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, file, 0));
}

/// Without asking the library, which would open the device.
std::filesystem::path file_of_device_here() {
  const std::string name = site::here().interface == "eth0" ? "rxe0" : "siw0";
  for (const auto& entry : std::filesystem::directory_iterator("/sys/class/infiniband_verbs")) {
    if (std::string found; std::ifstream(entry.path() / "ibdev") >> found && found == name) {
      return "/dev/infiniband" / entry.path().filename();
    }
  }
  return {};
}

void expect_both_sides_to_say(const error_code& code, const std::string& words) {
  asio::io_context io;
  stream client(io);
  BOOST_TEST(is(wait_for(io, client.async_connect(with_port(site::here().local, 9))), code));
  for (const diagnostics& cause :
       {client.diagnostics(), failure_of([&] { acceptor(io, site::here().local); })}) {
    BOOST_TEST(is(cause.code, code));
    BOOST_TEST(mentions(cause, words));
    BOOST_TEST((!mentions(cause, "RDMA addresses") && !mentions(cause, "load its driver")), cause);
  }
}

endpoint link_local_here() {
  for (const endpoint& each : detail::interface_addresses()) {
    if (each.address().is_v6() &&
        each.address().to_v6().scope_id() == if_nametoindex(site::here().interface.c_str())) {
      return each;
    }
  }
  BOOST_FAIL("the interface has no link-local address");
  return {};
}

BOOST_AUTO_TEST_SUITE(causes)

RDMASIO_PROCESS_CASE(a_region_that_is_too_large_is_not_blamed_on_the_limit) {
  const rlimit high{8 * gibibyte, 8 * gibibyte};
  BOOST_TEST_REQUIRE(setrlimit(RLIMIT_MEMLOCK, &high) == 0);
  drop_privileges();
  asio::io_context io;
  const protection_domain domain = device_here(io).default_domain();
  // Every page of it is the kernel's one page of zeros.
  const asio::const_buffer zeros(map(gibibyte + page, PROT_READ), gibibyte + page);
  const diagnostics failure = failure_of([&] { std::ignore = domain.register_memory(zeros); });
  if (is_iwarp()) {
    BOOST_TEST(is(failure.code, {}));
  } else {
    BOOST_TEST(is(failure.code, error::exceeds_device_limit));
    BOOST_TEST(mentions(failure, "the largest region is 1073741824 bytes"));
  }
  const asio::const_buffer largest(zeros.data(), gibibyte);
  const lowered_limit low(RLIMIT_MEMLOCK, gibibyte / 2);
  BOOST_TEST(is(failure_of([&] { std::ignore = domain.register_memory(largest); }).code,
                error::locked_memory_limit));
}

RDMASIO_PROCESS_CASE(each_kind_of_memory_that_cannot_be_pinned_is_named) {
  asio::io_context io;
  const protection_domain domain = device_here(io).default_domain();
  const auto expect = [&](std::byte* first, std::string_view words) {
    const diagnostics failure =
        failure_of([&] { std::ignore = domain.register_memory({first, 2 * page}); });
    BOOST_TEST(is(failure.code, asio::error::fault));
    BOOST_TEST(mentions(failure, words));
  };
  const auto address_of = [](const std::byte* where) {
    return (std::ostringstream() << static_cast<const void*>(where)).str();
  };
  std::byte* const pages = map(3 * page, PROT_READ | PROT_WRITE);
  mprotect(pages + page, page, PROT_READ);
  expect(pages, address_of(pages + page) + " is read-only");
  mprotect(pages + page, page, PROT_NONE);
  expect(pages, address_of(pages + page) + " is mapped without access");
  munmap(pages + page, page);
  expect(pages, "nothing is mapped at " + address_of(pages + page));
  const int file = memfd_create("short", MFD_CLOEXEC);
  BOOST_TEST_REQUIRE(ftruncate(file, page) == 0);
  expect(map(2 * page, PROT_READ | PROT_WRITE, file), "this mapping of /memfd:short");
}

RDMASIO_PROCESS_CASE(a_container_that_lacks_one_device_file_is_told_which) {
  const std::filesystem::path missing = file_of_device_here();
  keep_device_files([&](const auto& path) { return path != missing; });
  expect_both_sides_to_say(error::no_device_for_address, missing.string() + " is missing");
}

RDMASIO_PROCESS_CASE(so_is_one_that_lacks_them_all) {
  hide("/dev/infiniband");
  expect_both_sides_to_say(error::no_device, file_of_device_here().string() + " is missing");
}

RDMASIO_PROCESS_CASE(or_that_of_the_connection_manager) {
  keep_device_files([](const auto& path) { return path.filename() != "rdma_cm"; });
  expect_both_sides_to_say(error::no_device, "/dev/infiniband/rdma_cm is missing");
}

RDMASIO_PROCESS_CASE(a_user_who_may_not_open_a_device_file_is_told_which) {
  keep_device_files([](const auto& /*path*/) { return true; });
  std::filesystem::permissions(file_of_device_here(), std::filesystem::perms::owner_all);
  drop_privileges();
  expect_both_sides_to_say(error::no_device_for_address,
                           "may not open " + file_of_device_here().string());
}

RDMASIO_PROCESS_CASE(soft_roce_is_not_harmed_from_another_network_namespace) {
  if (is_iwarp()) {
    return;
  }
  in_child([] {
    const std::string outside = std::to_string(getppid());
    BOOST_TEST_REQUIRE(unshare(CLONE_NEWNET) == 0);
    const std::string script = "nsenter --net=/proc/" + outside +
                               "/ns/net ip link add upper link eth0 netns $$ type macvlan && "
                               "ip link set lo up && ip link set upper up && "
                               "ip address add 192.0.6.1/24 dev upper";
    asio::io_context io;
    shell(io, script);
    const endpoint own = at("192.0.6.1");
    stream client(io);
    std::ignore = wait_for(io, client.async_connect(with_port(own, 9)));
    for (const diagnostics& cause : {client.diagnostics(), failure_of([&] { acceptor(io, own); }),
                                     failure_of([&] { datagram_socket(io, own); })}) {
      BOOST_TEST(is(cause.code, error::no_device_for_address));
      BOOST_TEST(mentions(cause, "only in the initial network namespace"));
    }
  });
  asio::io_context io;
  BOOST_TEST(works(io));
}

RDMASIO_PROCESS_CASE(a_link_local_address_works_with_its_scope_and_is_reported_with_it) {
  asio::io_context io;
  const endpoint own = link_local_here();
  for (const endpoint& bound : {own, at("::")}) {
    stream::acceptor listener(io, bound);
    const endpoint server = with_port(own, listener.local_endpoint().port());
    stream client(io);
    client.connect(server);
    const stream served = listener.accept();
    BOOST_TEST(served.local_endpoint() == server);
    BOOST_TEST(served.remote_endpoint() == client.local_endpoint());

    // As with TCP, the scope of the local address will do.
    stream bound_client(io, {.local = own});
    bound_client.connect(
        endpoint(asio::ip::address_v6(own.address().to_v6().to_bytes()), server.port()));
    BOOST_TEST(bound_client.remote_endpoint() == server);
  }
}

RDMASIO_PROCESS_CASE(connects_that_hang_on_a_full_backlog_delay_no_other) {
  if (!is_iwarp()) {
    return;  // Only there does a connect wait for TCP.
  }
  asio::io_context io;
  asio::ip::tcp::acceptor full(io, asio::ip::tcp::v4());
  full.bind(site::here().local);
  full.listen(0);
  asio::ip::tcp::socket filler(io);
  filler.connect(full.local_endpoint());
  std::deque<connection> hanging;
  std::array<outcome, 80> results;
  for (outcome& each : results) {
    connection& client =
        hanging.emplace_back(io, connection_options{.timeouts = {.handshake = 1h}});
    BOOST_TEST_REQUIRE(is(wait_for(io, client.async_resolve(full.local_endpoint())), {}));
    client.async_connect(full.local_endpoint(), each.handler());
  }
  BOOST_TEST(works(io));
  BOOST_TEST(std::ranges::none_of(results, &outcome::calls));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
