#include <sys/mman.h>
#include <unistd.h>

#include <array>

#include "memory/fixtures.hpp"

namespace rdmasio::test {
namespace {

/// In the program's read-only pages.
constexpr std::array<char, 3000> constant{'c', 'o', 'n', 's', 't'};

BOOST_FIXTURE_TEST_SUITE(registration, linked)

BOOST_AUTO_TEST_CASE(constant_memory_can_be_sent_and_read) {
  const protection_domain domain = client.domain();
  const std::string expected = text_of(asio::buffer(constant));
  const memory_region region = domain.register_memory(asio::buffer(constant), remote_access::read);
  BOOST_TEST((sent_over(io, *this, region) == expected));
  const memory_region copy = domain.allocate(constant.size());
  BOOST_TEST(is(wait_for(io, server.async_read(copy, region.remote())), {}));
  BOOST_TEST((text_of(copy.buffer()) == expected));
}

BOOST_AUTO_TEST_CASE(relaxed_ordering_is_accepted_everywhere) {
  const memory_region region = client.domain().allocate(3000, {.relaxed_ordering = true});
  BOOST_TEST((sent_over(io, *this, put(region, pattern(3000))) == pattern(3000)));
}

BOOST_AUTO_TEST_CASE(on_demand_paging_works_or_is_refused) {
  std::string own = pattern(3000);
  memory_region region;
  const diagnostics failure = failure_of(
      [&] { region = client.domain().register_memory(asio::buffer(own), {.on_demand = true}); });
  if (client.capabilities().on_demand_paging) {
    BOOST_TEST((sent_over(io, *this, region) == own));
  } else {
    BOOST_TEST((is(failure.code, error::not_supported) && mentions(failure, "on-demand paging")));
  }
}

BOOST_AUTO_TEST_CASE(a_dma_buf_works_or_is_refused) {
  const int fd = memfd_create("stand-in", 0);
  BOOST_REQUIRE(pwrite(fd, "on the GPU", 10, 5000) == 10);
  memory_region region;
  const diagnostics failure = failure_of([&] {
    region = client.domain().register_memory(dma_buf{.fd = fd, .offset = 5000, .size = 10});
  });
  close(fd);
  if (client.capabilities().on_demand_paging) {
    // The simulated mlx5 has both. This is small enough to go inline, which would fault.
    BOOST_TEST(sent_over(io, *this, region.slice(3, 7)) == "the GPU");
  } else {
    BOOST_TEST((is(failure.code, error::not_supported) && mentions(failure, "dma-buf")));
  }
}

BOOST_AUTO_TEST_CASE(options_that_conflict_are_named) {
  std::string own = pattern(100);
  const auto refuses = [&](user_memory memory, memory_options options, std::string_view words) {
    const diagnostics failure =
        failure_of([&] { std::ignore = client.domain().register_memory(memory, options); });
    return is(failure.code, error::invalid_option) && mentions(failure, words);
  };
  BOOST_TEST(refuses(asio::buffer(constant), {.access = remote_access::write}, "constant"));
  BOOST_TEST(refuses(asio::buffer(own), {.huge_pages = true}, "only to new memory"));
  BOOST_TEST(refuses(dma_buf{.fd = 0, .size = 1}, {.on_demand = true}, "on_demand"));
  BOOST_TEST(refuses(dma_buf{.fd = 0}, {}, "at least one byte"));
  BOOST_TEST(refuses(asio::const_buffer(nullptr, 1), {}, "null"));
}

BOOST_AUTO_TEST_CASE(memory_is_registered_asynchronously) {
  std::string own = pattern(3000);
  memory_region fresh;
  memory_region mine;
  const auto make_both = [&]() -> task {
    // The operation outlasts the handle that it came from.
    auto allocating =
        client.domain().async_allocate(io, 2 * mebibyte, {.access = remote_access::write});
    fresh = co_await std::move(allocating);
    mine = co_await client.domain().async_register(io, asio::buffer(own));
  };
  run(io, make_both());
  BOOST_TEST(is(wait_for(io, client.async_write(mine, fresh.remote())), {}));
  BOOST_TEST((sent_over(io, *this, mine) == own));
  BOOST_TEST((fresh.size() == 2 * mebibyte && text_of(fresh.slice(0, 3000).buffer()) == own));

  BOOST_TEST(is(wait_for(io, client.domain().async_allocate(io, 0)), error::invalid_option));
  BOOST_TEST(is(wait_for(io, protection_domain().async_allocate(io, 1)), error::wrong_state));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
