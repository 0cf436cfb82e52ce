#include "fabric/raw_peer.hpp"

namespace rdmasio::fabric::testing {
namespace {

struct sharing_pair : raw_pair {
  explicit sharing_pair(const char* where) {
    server.shared_depth = 2;
    connect({where, 1});
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(shared_queues, clean_fabric)

BOOST_AUTO_TEST_CASE(a_completion_names_the_pair_that_took_the_receive) {
  for (const char* where : {roce, siw, ib}) {
    sharing_pair p(where);
    second_connection other(p.server, {where, 1});
    BOOST_TEST(live_objects().srqs == 1U);
    BOOST_TEST((p.server.receive() == 0 && p.server.receive() == 0));
    other.client.post(other.client.slice(3));
    p.client.post(p.client.slice(5));
    for (const auto& [qp, size] : {std::pair{other.server.qp, 3U}, std::pair{p.server.qp, 5U}}) {
      BOOST_TEST(p.server.poll() == IBV_WC_SUCCESS);
      BOOST_TEST((p.server.last.qp_num == qp->qp_num && p.server.last.byte_len == size));
    }
  }
}

BOOST_AUTO_TEST_CASE(senders_wait_in_turn_for_an_empty_queue_except_on_iwarp) {
  sharing_pair p(ib);
  second_connection other(p.server, {ib, 1});
  other.client.post({});
  p.client.post({});
  p.server.receive();
  BOOST_TEST((other.client.poll() == IBV_WC_SUCCESS && p.client.poll() == -1));
  p.server.receive();
  BOOST_TEST(p.client.poll() == IBV_WC_SUCCESS);

  sharing_pair dies(siw);
  dies.client.post({});
  dies.client.expect(RDMA_CM_EVENT_DISCONNECTED);
}

BOOST_AUTO_TEST_CASE(a_slot_is_freed_by_polling_or_with_its_pair) {
  for (const char* where : {roce, ib}) {
    sharing_pair p(where);
    for (int i = 0; i < 2; ++i) BOOST_TEST((p.server.receive() == 0 && p.client.post({}) == 0));
    BOOST_TEST((p.server.receive() == ENOMEM && violated("receive queue is full")));
    BOOST_TEST((p.server.poll() == IBV_WC_SUCCESS && p.server.receive() == 0));
    ibv_destroy_qp(std::exchange(p.server.qp, nullptr));
    BOOST_TEST((p.server.poll() == -1) == (where == ib));
    BOOST_TEST(p.server.receive() == 0);
    BOOST_TEST((p.server.receive() == ENOMEM && violated("receive queue is full")));
  }
}

BOOST_AUTO_TEST_CASE(receives_outlast_a_failed_pair) {
  for (const char* where : {roce, siw, ib}) {
    sharing_pair p(where);
    second_connection other(p.server, {where, 1});
    p.server.receive();
    for (const bool is_reported : {where != siw, where == roce}) {
      p.server.move_to_error();
      BOOST_TEST(next_async_event(p.server) == (is_reported ? IBV_EVENT_QP_LAST_WQE_REACHED : -1));
    }
    BOOST_TEST(p.server.poll() == -1);
    other.client.post({});
    BOOST_TEST(p.server.poll() == IBV_WC_SUCCESS);
  }
}

BOOST_AUTO_TEST_CASE(misuse_is_a_violation) {
  sharing_pair p(roce);
  BOOST_TEST((ibv_destroy_srq(p.server.srq) == EBUSY && violated("in use")));
  ibv_recv_wr wr{};
  ibv_recv_wr* bad = nullptr;
  BOOST_TEST((ibv_post_recv(p.server.qp, &wr, &bad) == EINVAL && violated("shared queue")));
  ibv_destroy_qp(std::exchange(p.server.qp, nullptr));
  ibv_destroy_srq(p.server.srq);
  BOOST_TEST((p.server.receive() == EINVAL && violated("destroyed")));
  p.server.srq = nullptr;
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::fabric::testing
