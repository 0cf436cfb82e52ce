#include "verbs/device_traits.hpp"

#include "support/test.hpp"

namespace rdmasio::test {
namespace {

using detail::device_description;
using detail::traits_for;

/// It claims every feature.
device_description device_of(std::uint32_t vendor, unsigned rdma_core_version = 65) {
  device_description device{.rdma_core_version = rdma_core_version};
  ibv_device_attr& claims = device.attributes.orig_attr;
  claims.vendor_id = vendor;
  claims.max_sge = claims.max_sge_rd = claims.max_srq = claims.max_mcast_grp = 30;
  claims.atomic_cap = IBV_ATOMIC_HCA;
  return device;
}

BOOST_AUTO_TEST_SUITE(device_traits)

BOOST_AUTO_TEST_CASE(a_workaround_ends_with_the_release_that_mends_the_provider) {
  constexpr std::uint32_t broadcom = 0x14e4;
  constexpr std::uint32_t microsoft = 0x1414;
  BOOST_TEST(!traits_for(device_of(broadcom, 46)).atomics);
  BOOST_TEST(traits_for(device_of(broadcom, 47)).atomics);
  BOOST_TEST(!traits_for(device_of(broadcom, 49)).chains_empty_requests);
  BOOST_TEST(traits_for(device_of(broadcom, 50)).chains_empty_requests);
  BOOST_TEST(!traits_for(device_of(broadcom, 63)).shared_receive_queues);
  BOOST_TEST(traits_for(device_of(broadcom, 64)).shared_receive_queues);
  BOOST_TEST(traits_for(device_of(microsoft, 60)).max_slices == 1U);
  BOOST_TEST(traits_for(device_of(microsoft, 61)).max_slices == 30U);
}

BOOST_AUTO_TEST_CASE(older_generations_lack_what_newer_ones_have) {
  device_description intel = device_of(0x8086);
  intel.is_iwarp = true;
  intel.attributes.orig_attr.vendor_part_id = 0x1593;  // E810
  BOOST_TEST(traits_for(intel).immediate_writes);
  intel.attributes.orig_attr.vendor_part_id = 0x37d0;  // X722
  BOOST_TEST(!traits_for(intel).immediate_writes);

  device_description hisilicon = device_of(0x19e5);
  hisilicon.attributes.orig_attr.hw_ver = 0x130;  // HIP09
  BOOST_TEST(traits_for(hisilicon).datagrams);
  hisilicon.attributes.orig_attr.hw_ver = 0x100;  // HIP08
  BOOST_TEST(!traits_for(hisilicon).datagrams);
  BOOST_TEST(!traits_for(hisilicon).multicast);
}

BOOST_AUTO_TEST_CASE(an_unknown_vendor_keeps_its_features_and_gets_no_short_cuts) {
  const detail::device_traits traits = traits_for(device_of(0xabcd));
  BOOST_TEST(traits.family == "unknown");
  BOOST_TEST((traits.atomics && traits.shared_receive_queues && traits.multicast));
  BOOST_TEST(traits.max_inline == 0U);
  BOOST_TEST((!traits.flush_is_exact && !traits.fence_is_honoured));
  BOOST_TEST((traits.commands_sleep && traits.poll_copies_messages));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
