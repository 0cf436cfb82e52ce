// Suites that are off unless named: each needs a guest that CMakeLists.txt has prepared.
#include <sys/mman.h>

#include "memory/fixtures.hpp"

namespace rdmasio::test {
namespace {

// With a locked-memory limit of 1 MiB.
BOOST_FIXTURE_TEST_SUITE(limits, with_domain, *boost::unit_test::disabled())

BOOST_AUTO_TEST_CASE(a_pool_takes_what_the_kernel_allows_and_then_waits) {
  buffer_pool pool(io, {.buffer_size = 65536, .max_buffers = 100});
  const memory_region ballast = domain.allocate(3 * 65536UL);
  std::vector<memory_slice> all = drain(pool, domain);
  BOOST_TEST(all.size() == 13U);
  BOOST_TEST(mentions(pool.diagnostics(), "the limit is 1048576 bytes"));
  pending_memory next;
  pool.async_acquire(domain, next.handler());
  BOOST_TEST(next.is_waiting(io));
  all.pop_back();
  BOOST_TEST(is(next.wait(io), {}));

  buffer_pool second(io);
  BOOST_TEST(is(wait_for(io, second.async_acquire(domain)), error::locked_memory_limit));
  BOOST_TEST(is(wait_for(io, domain.async_allocate(io, 1)), error::locked_memory_limit));
}

BOOST_AUTO_TEST_CASE(read_only_pages_must_be_given_as_constant) {
  void* const page = mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  BOOST_TEST(mentions(failure_of([&] { std::ignore = domain.register_memory({page, 4096}); }),
                      "const_buffer"));
  munmap(page, 4096);
}

BOOST_AUTO_TEST_SUITE_END()

// With three huge pages of 2 MiB.
BOOST_FIXTURE_TEST_CASE(huge_pages, linked, *boost::unit_test::disabled()) {
  const protection_domain domain = client.domain();
  const memory_options huge{.huge_pages = true};
  {
    const memory_region one = domain.allocate(3000, huge);
    BOOST_TEST((sent_over(io, *this, put(one, pattern(3000))) == pattern(3000)));
    BOOST_TEST(mentions(failure_of([&] { std::ignore = domain.allocate(5 * mebibyte, huge); }),
                        "3 huge pages of 2048 KiB are needed, and 2 are free"));
  }
  buffer_pool pool(io, {.buffer_size = mebibyte / 2, .max_buffers = 100, .memory = huge});
  std::vector<memory_slice> all(12);
  std::ranges::generate(all, [&] { return acquire(io, pool, domain); });
  pending_memory next;
  pool.async_acquire(domain, next.handler());
  run_until(io, [&] { return pool.diagnostics().code.failed(); });
  BOOST_TEST((mentions(pool.diagnostics(), "vm.nr_hugepages") && next.is_waiting(io)));
  all.pop_back();
  BOOST_TEST(is(next.wait(io), {}));
}

}  // namespace
}  // namespace rdmasio::test
