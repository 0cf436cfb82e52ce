#define BOOST_TEST_MODULE fabric
#include <sys/epoll.h>
#include <unistd.h>

#include "fabric/raw_peer.hpp"

namespace rdmasio::fabric::testing {

BOOST_FIXTURE_TEST_SUITE(verbs, clean_fabric)

BOOST_AUTO_TEST_CASE(every_device_moves_data) {
  for (const char* where : {roce, "2001:db8::1", "192.0.3.1", siw, "198.51.101.1", ib}) {
    raw_pair p(where);
    p.client.memory = {'h', 'i'};
    p.server.receive();
    p.client.post(p.client.slice(2));
    p.client.post(p.client.slice(2), 0, p.server.target(IBV_WR_RDMA_WRITE, 2));
    p.client.post(p.client.slice(4), IBV_SEND_SIGNALED, p.server.target(IBV_WR_RDMA_READ));
    BOOST_TEST((p.server.poll() == IBV_WC_SUCCESS && p.server.last.byte_len == 2U));
    BOOST_TEST((p.client.poll() == IBV_WC_SUCCESS && p.client.poll() == IBV_WC_SUCCESS));
    BOOST_TEST(p.client.memory.data() == "hihi");
  }
  BOOST_TEST((traffic().posted_sends == 18U && traffic().signalled_sends == 12U));
}

BOOST_AUTO_TEST_CASE(slots_are_freed_only_by_polling) {
  raw_pair p(ib);
  const ibv_send_wr marker{};  // an empty write with key 0
  for (int i = 0; i < 3; ++i) p.client.post({}, 0, marker);
  p.client.post({}, IBV_SEND_SIGNALED, marker);
  BOOST_TEST((p.client.post({}, 0, marker) == ENOMEM && violated("send queue is full")));
  BOOST_TEST(p.client.poll() == IBV_WC_SUCCESS);
  for (int i = 0; i < 4; ++i) p.server.receive();
  for (int i = 0; i < 4; ++i) BOOST_TEST(p.client.post({}, 0) == 0);
  BOOST_TEST((p.server.receive() == ENOMEM && violated("receive queue is full")));
  p.server.poll();
  BOOST_TEST(p.server.receive() == 0);
}

BOOST_AUTO_TEST_CASE(overrun_loses_completions) {
  raw_pair p;
  p.client.cq_size = 1;
  p.connect({roce, 1});
  for (int i = 0; i < 2; ++i) p.client.post({}, IBV_SEND_SIGNALED, {});
  BOOST_TEST((violated("overrun") && next_async_event(p.client) == IBV_EVENT_CQ_ERR));
  BOOST_TEST((p.client.poll() == IBV_WC_SUCCESS && p.client.poll() == -1));
}

BOOST_AUTO_TEST_CASE(local_memory_is_checked) {
  for (int fault = 0; fault < 3; ++fault) {
    raw_pair p(roce);
    const ibv_sge wrong_key{p.client.slice(1).addr, 1, p.client.mr->rkey};
    const std::array bad{wrong_key, p.client.slice(129), p.server.slice(1)};
    p.client.post(bad.at(static_cast<std::size_t>(fault)), 0);
    BOOST_TEST(p.client.poll() == IBV_WC_LOC_PROT_ERR);
  }
}

BOOST_AUTO_TEST_CASE(remote_memory_is_checked) {
  for (std::size_t fault = 0; fault < 3; ++fault) {
    raw_pair p;
    p.server.access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
    p.connect({ib, 1});
    const std::array bad{p.server.target(IBV_WR_RDMA_WRITE, 128), p.server.target(IBV_WR_RDMA_READ),
                         p.client.target(IBV_WR_RDMA_WRITE)};
    p.client.post(p.client.slice(1), 0, bad.at(fault));
    BOOST_TEST(p.client.poll() == IBV_WC_REM_ACCESS_ERR);
    BOOST_TEST(next_async_event(p.server) == IBV_EVENT_QP_ACCESS_ERR);
  }
}

BOOST_AUTO_TEST_CASE(limits_and_states_are_checked) {
  raw_pair p;
  p.request({"192.0.3.1", 1});
  BOOST_TEST(p.client.post({}) == EINVAL);
  ibv_qp_attr attr{};
  attr.qp_state = IBV_QPS_RTS;
  BOOST_TEST(ibv_modify_qp(p.client.qp, &attr, IBV_QP_STATE) == EINVAL);
  p.accept();
  BOOST_TEST(p.client.post(p.client.slice(17), IBV_SEND_INLINE) == EINVAL);
  ibv_recv_wr wide{.wr_id = 0, .next = nullptr, .sg_list = nullptr, .num_sge = 3};
  ibv_recv_wr* bad = nullptr;
  BOOST_TEST((ibv_post_recv(p.client.qp, &wide, &bad) == EINVAL && bad == &wide));

  ibv_qp_init_attr_ex init = p.client.qp_request();
  init.cap.max_inline_data = 65;
  BOOST_TEST((rdma_create_qp_ex(p.client.id, &init) == -1 && errno == EINVAL));
  init.comp_mask |= IBV_QP_INIT_ATTR_CREATE_FLAGS;
  init.create_flags = IBV_QP_CREATE_BLOCK_SELF_MCAST_LB;
  BOOST_TEST((rdma_create_qp_ex(p.client.id, &init) == -1 && errno == EOPNOTSUPP));
  limit_locked_memory(4096);
  BOOST_TEST((!ibv_reg_mr(p.client.pd, &init, 1, 0) && errno == ENOMEM));
}

BOOST_AUTO_TEST_CASE(atomics_need_a_read_depth_and_a_device_that_has_them) {
  for (const int depth : {0, 1}) {
    raw_pair p;
    p.server.param.responder_resources = static_cast<std::uint8_t>(depth);
    p.connect({roce, 1});
    p.client.post(p.client.slice(8), IBV_SEND_SIGNALED,
                  p.server.target(IBV_WR_ATOMIC_FETCH_AND_ADD));
    BOOST_TEST(p.client.poll() == (depth == 0 ? -1 : IBV_WC_SUCCESS));
    BOOST_TEST(std::ranges::count(p.server.memory, 1) == depth);
  }
  raw_pair p(siw);
  BOOST_TEST(p.client.post(p.client.slice(8), 0, p.server.target(IBV_WR_ATOMIC_FETCH_AND_ADD)) ==
             -EINVAL);
}

BOOST_AUTO_TEST_CASE(a_send_without_a_receive) {
  raw_pair waits(roce);
  waits.client.post({});
  BOOST_TEST(waits.client.poll() == -1);
  waits.server.receive();
  BOOST_TEST(waits.client.poll() == IBV_WC_SUCCESS);
  waits.client.post({});
  waits.server.move_to_error();
  BOOST_TEST(waits.client.poll() == IBV_WC_RETRY_EXC_ERR);

  raw_pair fails;
  fails.server.param.rnr_retry_count = 6;
  fails.connect({roce, 1});
  fails.client.post({});
  BOOST_TEST(fails.client.poll() == IBV_WC_RNR_RETRY_EXC_ERR);

  raw_pair dies(siw);
  dies.client.post({});
  BOOST_TEST(dies.client.poll() == IBV_WC_SUCCESS);
  dies.client.expect(RDMA_CM_EVENT_DISCONNECTED);
  dies.server.expect(RDMA_CM_EVENT_DISCONNECTED);
  BOOST_TEST((dies.client.post({}) == 0 && dies.client.poll() == -1));
}

BOOST_AUTO_TEST_CASE(only_inline_data_is_read_when_posted) {
  raw_pair p(roce);
  hold_data_path();
  p.client.memory[0] = 'a';
  p.client.post(p.client.slice(1), IBV_SEND_INLINE, p.server.target(IBV_WR_RDMA_WRITE));
  p.client.post(p.client.slice(1), 0, p.server.target(IBV_WR_RDMA_WRITE, 1));
  p.client.memory[0] = 'b';
  release_data_path();
  BOOST_TEST(p.server.memory.data() == "ab");
}

BOOST_AUTO_TEST_CASE(error_flushes_in_order_and_mlx5_purges) {
  for (const char* where : {roce, ib}) {
    raw_pair p(where);
    for (int i = 0; i < 2; ++i) p.client.post({}, 0);
    p.client.move_to_error();
    for (int i = 0; i < 2; ++i) p.client.post({}, IBV_SEND_SIGNALED, {});
    for (std::uint64_t id = 1; id <= 3; ++id) {
      BOOST_TEST((p.client.poll() == IBV_WC_WR_FLUSH_ERR && p.client.last.wr_id == id));
    }
    ibv_destroy_qp(std::exchange(p.client.qp, nullptr));
    BOOST_TEST((p.client.poll() == -1) == (where == ib));
  }
}

BOOST_AUTO_TEST_CASE(notification_is_one_shot_and_ignores_existing_entries) {
  raw_pair p(roce);
  const int epoll = epoll_create1(0);
  epoll_event edge{.events = EPOLLIN | EPOLLET, .data = {}};
  epoll_ctl(epoll, EPOLL_CTL_ADD, p.client.completions->fd, &edge);
  const auto complete = [&] { p.client.post({}, IBV_SEND_SIGNALED, {}); };
  before_next_call("ibv_req_notify_cq", complete);
  ibv_req_notify_cq(p.client.cq, 0);
  BOOST_TEST((traffic().completions == 1U && epoll_wait(epoll, &edge, 1, 0) == 0));
  complete();
  complete();
  BOOST_TEST(epoll_wait(epoll, &edge, 1, 0) == 1);
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  BOOST_TEST(ibv_get_cq_event(p.client.completions, &cq, &context) == 0);
  BOOST_TEST((ibv_get_cq_event(p.client.completions, &cq, &context) == -1 && errno == EAGAIN));
  close(epoll);

  ibv_destroy_qp(std::exchange(p.client.qp, nullptr));
  ibv_destroy_cq(std::exchange(p.client.cq, nullptr));
  BOOST_TEST(violated("unacknowledged"));
}

BOOST_AUTO_TEST_CASE(destroying_too_early_or_twice_is_a_violation) {
  raw_pair p(roce);
  BOOST_TEST((ibv_destroy_cq(p.client.cq) == EBUSY && violated("in use")));
  BOOST_TEST((ibv_dealloc_pd(p.client.pd) == EBUSY && violated("in use")));
  BOOST_TEST((ibv_destroy_comp_channel(p.client.completions) == EBUSY && violated("in use")));
  rdma_destroy_event_channel(p.client.channel);
  BOOST_TEST(violated("in use"));

  inject_async_event(p.client.qp, IBV_EVENT_QP_FATAL);
  ibv_async_event event{};
  ibv_get_async_event(p.client.id->verbs, &event);
  ibv_destroy_qp(p.client.qp);
  BOOST_TEST(violated("unacknowledged"));
  BOOST_TEST((p.client.post({}) == EINVAL && violated("destroyed")));
  p.client.qp = nullptr;
}

BOOST_AUTO_TEST_CASE(calls_fail_in_their_own_convention) {
  raw_pair p(siw);
  fail_call("ibv_post_recv", 2, EIO);
  BOOST_TEST((p.client.receive() == 0 && !failed_call()));
  BOOST_TEST((p.client.receive() == -EIO && failed_call() == "ibv_post_recv"));
  fail_nth_call(2);
  p.client.poll();
  BOOST_TEST((rdma_disconnect(p.client.id) == -1 && errno == ENOMEM));
  BOOST_TEST((failed_call() == "rdma_disconnect" && call_count("ibv_post_recv") == 2U));
  BOOST_CHECK_THROW(fail_call("ibv_destroy_qp", 1, EIO), std::invalid_argument);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::fabric::testing
