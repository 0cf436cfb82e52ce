// Windows, and the regions that are not pinned.
#include <sys/mman.h>
#include <unistd.h>

#include "fabric/raw_peer.hpp"

namespace rdmasio::fabric::testing {
namespace {

/// A window for bytes 8 to 15 of the server's memory, which is otherwise closed.
struct window_pair : raw_pair {
  explicit window_pair(const char* where = ib,
                       unsigned access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND) {
    server.access = access;
    connect({where, 1});
    window = ibv_alloc_mw(server.pd, IBV_MW_TYPE_2);
    range = {server.mr, server.slice(0).addr + 8, 8, IBV_ACCESS_REMOTE_WRITE};
  }
  ~window_pair() {
    if (window) ibv_dealloc_mw(window);
  }

  /// These two give the completion's status, or a failed post's errno negated.
  int bind() {
    ibv_send_wr wr{};
    wr.opcode = IBV_WR_BIND_MW;
    wr.bind_mw = {window, key = ibv_inc_rkey(window->rkey), range};
    if (const int error = server.post({}, IBV_SEND_SIGNALED, wr)) return -error;
    window->rkey = key;
    return server.poll();
  }
  int invalidate(raw_peer& through) {
    ibv_send_wr wr{};
    wr.opcode = IBV_WR_LOCAL_INV;
    wr.invalidate_rkey = key;
    if (const int error = through.post({}, IBV_SEND_SIGNALED, wr)) return -error;
    return server.poll();
  }

  int reach(raw_peer& from, std::uint64_t offset = 8, ibv_wr_opcode how = IBV_WR_RDMA_WRITE) const {
    ibv_send_wr wr = server.target(how, offset);
    wr.wr.rdma.rkey = key;
    from.post(from.slice(8), IBV_SEND_SIGNALED, wr);
    return from.poll();
  }

  void free_window() { ibv_dealloc_mw(std::exchange(window, nullptr)); }

  ibv_mw* window = nullptr;
  ibv_mw_bind_info range{};
  std::uint32_t key = 0;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(memory, clean_fabric)

BOOST_AUTO_TEST_CASE(a_window_can_be_bound_again_under_a_new_key) {
  for (const char* where : {roce, ib}) {
    window_pair p(where);
    BOOST_TEST(live_objects().mws == 1U);
    BOOST_TEST((p.bind() == IBV_WC_SUCCESS && p.server.last.opcode == IBV_WC_BIND_MW));
    const std::uint32_t first_key = p.key;
    BOOST_TEST(p.invalidate(p.server) == IBV_WC_SUCCESS);
    BOOST_TEST((p.server.last.opcode == IBV_WC_LOCAL_INV && p.bind() == IBV_WC_SUCCESS));
    p.client.memory[0] = 'x';
    BOOST_TEST((p.reach(p.client) == IBV_WC_SUCCESS && p.server.memory[8] == 'x'));
    p.key = first_key;
    BOOST_TEST(p.reach(p.client) == IBV_WC_REM_ACCESS_ERR);
  }
  const window_pair iwarp(siw);
  BOOST_TEST(!iwarp.window);
}

BOOST_AUTO_TEST_CASE(a_key_opens_only_what_was_bound_while_it_is_bound) {
  for (int fault = 0; fault < 6; ++fault) {
    window_pair p;
    second_connection other(p.server, {ib, 1});
    BOOST_TEST(p.bind() == IBV_WC_SUCCESS);
    if (fault == 0) p.invalidate(p.server);
    if (fault == 1) p.free_window();
    const std::uint64_t offset = 8U + (fault == 2 ? 1U : 0U) - (fault == 3 ? 1U : 0U);
    BOOST_TEST(p.reach(fault == 4 ? other.client : p.client, offset,
                       fault == 5 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE) == IBV_WC_REM_ACCESS_ERR);
  }
}

BOOST_AUTO_TEST_CASE(binds_and_invalidations_are_checked) {
  for (const unsigned access : std::initializer_list<unsigned>{
           IBV_ACCESS_LOCAL_WRITE, IBV_ACCESS_MW_BIND,
           IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | IBV_ACCESS_ON_DEMAND}) {
    BOOST_TEST(window_pair(ib, access).bind() == IBV_WC_MW_BIND_ERR);
  }
  for (int fault = 0; fault < 4; ++fault) {
    window_pair p;
    if (fault == 0) p.range.length = p.server.memory.size();
    if (fault == 1) p.bind();
    if (fault == 2) p.window->rkey = ibv_inc_rkey(p.window->rkey);
    if (fault == 3) {
      p.free_window();
      p.window = ibv_alloc_mw(p.client.pd, IBV_MW_TYPE_2);
    }
    BOOST_TEST(p.bind() == IBV_WC_MW_BIND_ERR);
  }
  window_pair p;
  second_connection other(p.server, {ib, 1});
  BOOST_TEST((p.bind() == IBV_WC_SUCCESS && p.invalidate(other.server) == IBV_WC_MW_BIND_ERR));
}

BOOST_AUTO_TEST_CASE(destroying_around_a_window_is_a_violation) {
  window_pair bound;
  bound.bind();
  BOOST_TEST((ibv_dereg_mr(bound.server.mr) == EBUSY && violated("still bound to")));
  ibv_destroy_qp(std::exchange(bound.server.qp, nullptr));
  BOOST_TEST(violated("still bound through"));

  window_pair freed(roce);
  freed.bind();
  ibv_dealloc_mw(freed.window);
  BOOST_TEST((freed.bind() == -EINVAL && violated("destroyed")));
  freed.window = nullptr;
  BOOST_TEST((freed.invalidate(freed.server) == IBV_WC_MW_BIND_ERR && violated("destroyed")));

  window_pair queued("192.0.3.1");
  hold_data_path();
  queued.bind();
  queued.free_window();
  release_data_path();
  BOOST_TEST((queued.server.poll() == IBV_WC_MW_BIND_ERR && violated("before the bind")));
}

BOOST_AUTO_TEST_CASE(only_ib0_pages_on_demand_and_that_locks_nothing) {
  for (const char* where : {roce, siw, ib}) {
    raw_pair p;
    p.server.access |= IBV_ACCESS_RELAXED_ORDERING;
    p.connect({where, 1});
    BOOST_TEST(access_flags(p.server.mr) == p.server.access);
    ibv_device_attr_ex attr{};
    BOOST_TEST(ibv_query_device_ex(p.server.id->verbs, nullptr, &attr) == 0);
    BOOST_TEST((attr.odp_caps.general_caps == IBV_ODP_SUPPORT) == (where == ib));
    limit_locked_memory(0);
    ibv_mr* mr = ibv_reg_mr(p.server.pd, &attr, sizeof attr, int{IBV_ACCESS_ON_DEMAND});
    BOOST_TEST((where == ib ? mr && ibv_dereg_mr(mr) == 0 : !mr && errno == EOPNOTSUPP));
    reset();
  }
}

BOOST_AUTO_TEST_CASE(a_memfd_is_a_dma_buf_on_ib0) {
  const int fd = memfd_create("dma-buf", 0);
  BOOST_REQUIRE(pwrite(fd, "--gpu", 5, 0) == 5);
  const raw_pair soft(roce);
  BOOST_TEST((!ibv_reg_dmabuf_mr(soft.client.pd, 2, 3, 2, fd, 0) && errno == EOPNOTSUPP));
  raw_pair p(ib);
  BOOST_TEST((!ibv_reg_dmabuf_mr(p.client.pd, 2, 4, 2, fd, 0) && errno == EINVAL));
  BOOST_TEST((!ibv_reg_dmabuf_mr(p.client.pd, 2, 3, 0, fd, 0) && errno == EINVAL));
  BOOST_TEST((!ibv_reg_dmabuf_mr(p.client.pd, 2, 3, 2, fd, IBV_ACCESS_MW_BIND) && errno == EINVAL));
  ibv_mr* mr = ibv_reg_dmabuf_mr(p.client.pd, 2, 3, 2, fd, 0);
  close(fd);
  BOOST_REQUIRE(mr);
  p.client.post({2, 3, mr->lkey}, 0, p.server.target(IBV_WR_RDMA_WRITE));
  BOOST_TEST(p.server.memory.data() == "gpu");
  ibv_dereg_mr(mr);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::fabric::testing
