// Benchmarks count allocations process-wide, so the fabric's data path must make none.
#include "fabric/allocation_count.hpp"
#include "fabric/raw_peer.hpp"

namespace rdmasio::fabric::testing {

BOOST_FIXTURE_TEST_CASE(the_data_path_does_not_allocate, clean_fabric) {
  raw_pair p("192.0.2.1");
  const std::size_t before = allocation_count();
  int completed = 0;
  for (int i = 0; i < 1000; ++i) {
    ibv_req_notify_cq(p.server.cq, 0);
    p.client.post(p.client.slice(64));
    p.server.receive();
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    ibv_get_cq_event(p.server.completions, &cq, &context);
    ibv_ack_cq_events(cq, 1);
    if (p.client.poll() == IBV_WC_SUCCESS && p.server.poll() == IBV_WC_SUCCESS) ++completed;
  }
  const std::size_t during = allocation_count() - before;
  BOOST_TEST((before != 0U && during == 0U && completed == 1000));
}

}  // namespace rdmasio::fabric::testing
