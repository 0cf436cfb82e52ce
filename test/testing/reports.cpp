// What `finish` reports.
#include <infiniband/verbs.h>

#include "scene.hpp"

namespace rdmasio::test {
namespace {

/// Frees a domain under its region, as code with verbs of its own might.
void misuse_a_domain() {
  const protection_domain domain(devices().front());
  const memory_region memory = domain.allocate(1);
  BOOST_TEST(ibv_dealloc_pd(domain.native_handle()) == EBUSY);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(reports)

BOOST_AUTO_TEST_CASE(misuse_is_reported_once) {
  misuse_a_domain();
  BOOST_TEST(testing::finish().starts_with("misuse: ibv_dealloc_pd: "));
  BOOST_TEST(testing::finish() == "");
}

BOOST_AUTO_TEST_CASE(a_leak_is_reported_once) {
  std::optional<memory_region> kept = protection_domain(devices().front()).allocate(1);
  BOOST_TEST(testing::finish() == "leaked protection domains: 1\nleaked memory regions: 1\n");
  BOOST_TEST(testing::finish() == "");
  kept.reset();
  BOOST_TEST(testing::finish() == "");
}

BOOST_AUTO_TEST_CASE(misuse_that_nobody_asks_for, *boost::unit_test::disabled()) {
  misuse_a_domain();
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
