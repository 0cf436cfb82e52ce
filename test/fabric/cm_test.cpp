#include <ifaddrs.h>
#include <infiniband/ib.h>
#include <pthread.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "fabric/raw_peer.hpp"

namespace rdmasio::fabric::testing {
namespace {

/// An rdma_connect on another thread, which has blocked by the time this is constructed.
struct stalled_connect {
  explicit stalled_connect(raw_peer& client)
      : thread([this, &client] { error = rdma_connect(client.id, &client.param) ? errno : 0; }) {
    while (blocked_calls() == 0) std::this_thread::yield();
  }

  std::atomic<int> error = -1;
  std::jthread thread;
};

void send_datagram(raw_peer& from, rdma_ud_param to) {
  ibv_send_wr wr = raw_peer::send_request();
  wr.wr.ud = {ibv_create_ah(from.pd, &to.ah_attr), to.qp_num, to.qkey};
  BOOST_TEST(from.post(from.slice(3), 0, wr) == 0);
  ibv_destroy_ah(wr.wr.ud.ah);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(cm, clean_fabric)

BOOST_AUTO_TEST_CASE(interfaces_are_told_apart_by_binding) {
  ifaddrs* list = nullptr;
  BOOST_REQUIRE(getifaddrs(&list) == 0);
  std::string found;
  for (const ifaddrs* entry = list; entry; entry = entry->ifa_next) {
    const raw_peer end;
    rdma_bind_addr(end.id, entry->ifa_addr);
    found += end.id->verbs ? ibv_get_device_name(end.id->verbs->device) : "-";
    found += ' ';
  }
  freeifaddrs(list);
  BOOST_TEST(
      found ==
      "- - roce0 roce0 roce1 iwarp0 cxgb4_0 ib0 ib1 mlx5_0 mlx5_1 bnxt_re0 irdma0 irdma1 hns_0 "
      "erdma_0 mana_0 unlisted0 - ");

  const raw_peer end;
  rdma_resolve_addr(end.id, nullptr, place("192.0.2.9", 1).get(), 1000);
  BOOST_TEST(end.expect(RDMA_CM_EVENT_ADDR_ERROR).status == -ETIMEDOUT);
  BOOST_TEST((rdma_resolve_route(end.id, 1000) == -1 && violated("crashes")));
}

BOOST_AUTO_TEST_CASE(each_transport_rejects_in_its_own_way) {
  for (const auto& [where, status, size] :
       {std::tuple(roce, 28, 148U), {siw, -ECONNRESET, 2U}, {hardware_iwarp, -ECONNREFUSED, 2U}}) {
    raw_pair p;
    p.request({where, 1});
    rdma_reject(p.server.id, "no", 2);
    const seen_event event = p.client.expect(RDMA_CM_EVENT_REJECTED);
    BOOST_TEST((event.status == status && event.data.size() == size && event.data[1] == 'o'));
  }
  raw_peer on_roce;
  on_roce.resolve({roce, 1});
  rdma_connect(on_roce.id, &on_roce.param);
  BOOST_TEST(on_roce.expect(RDMA_CM_EVENT_REJECTED).status == 8);
  raw_peer on_siw;
  on_siw.resolve({siw, 1});
  BOOST_TEST((rdma_connect(on_siw.id, &on_siw.param) == -1 && errno == ECONNREFUSED));
}

BOOST_AUTO_TEST_CASE(a_full_backlog_delays_and_a_dying_listener_rejects) {
  raw_peer server;
  server.listen({"0.0.0.0", 1}, 1);
  std::array<raw_peer, 2> clients;
  for (raw_peer& client : clients) {
    client.resolve({roce, 1});
    rdma_connect(client.id, &client.param);
  }
  BOOST_TEST(server.take_request().data.size() == 56U);
  rdma_destroy_id(std::exchange(server.listener, nullptr));
  BOOST_TEST(clients[1].expect(RDMA_CM_EVENT_REJECTED).status == 28);
  rdma_destroy_id(std::exchange(clients[0].id, nullptr));
  BOOST_TEST((server.next().type == -1 && rdma_accept(server.id, &server.param) == -1));
}

BOOST_AUTO_TEST_CASE(a_disconnect_waits_for_the_peer_and_can_overtake) {
  raw_pair p;
  hold_cm_events(RDMA_CM_EVENT_ESTABLISHED);
  p.request({roce, 1});
  p.accept();
  rdma_disconnect(p.client.id);
  p.server.expect(RDMA_CM_EVENT_DISCONNECTED);
  release_cm_events(RDMA_CM_EVENT_ESTABLISHED);
  p.server.expect(RDMA_CM_EVENT_ESTABLISHED);
  BOOST_TEST(p.client.next().type == -1);
  rdma_disconnect(p.server.id);
  p.client.expect(RDMA_CM_EVENT_DISCONNECTED);
  p.client.expect(RDMA_CM_EVENT_TIMEWAIT_EXIT);
}

BOOST_AUTO_TEST_CASE(librdmacm_connects_a_queue_pair_that_it_owns) {
  raw_pair p;
  p.request({ib, 1});
  p.server.id->qp = p.server.qp;
  p.client.id->qp = p.client.qp;
  BOOST_TEST(rdma_accept(p.server.id, nullptr) == 0);
  p.client.expect(RDMA_CM_EVENT_ESTABLISHED);
  BOOST_TEST((p.client.post({}, IBV_SEND_SIGNALED, {}) == 0 && p.client.poll() == IBV_WC_SUCCESS));
}

BOOST_AUTO_TEST_CASE(events_migrate_and_must_be_acknowledged) {
  raw_peer from;
  const raw_peer to;
  inject_cm_event(from.id, 99, -EIO);
  inject_cm_event(from.id, RDMA_CM_EVENT_ADDR_CHANGE);
  rdma_migrate_id(from.id, to.channel);
  BOOST_TEST((from.next().type == -1 && to.next().type == 99));
  rdma_cm_event* event = nullptr;
  rdma_get_cm_event(to.channel, &event);
  BOOST_TEST(live_objects().unacked_events == 1U);
  rdma_destroy_id(std::exchange(from.id, nullptr));
  BOOST_TEST(violated("unacknowledged"));
  rdma_ack_cm_event(event);
}

BOOST_AUTO_TEST_CASE(blocking_calls_are_refused_on_the_loop) {
  mark_loop_thread();
  raw_pair p;
  p.request({roce, 1});
  BOOST_TEST(violated("rdma_resolve_route"));
  p.server.make_ready();
  BOOST_TEST(violated("ibv_modify_qp"));
  raw_pair q;
  q.request({siw, 2});
  BOOST_TEST(violated("rdma_connect"));
  rdma_destroy_id(std::exchange(q.client.id, nullptr));
  BOOST_TEST(violated("unanswered"));
}

BOOST_AUTO_TEST_CASE(silence_stops_requests_and_data) {
  raw_pair p;
  p.server.listen({roce, 1});
  p.client.resolve({roce, 1});
  silence(roce);
  rdma_connect(p.client.id, &p.client.param);
  BOOST_TEST(p.server.next().type == -1);
  unsilence(roce);
  p.server.take_request();
  p.accept();
  silence(roce);
  BOOST_TEST((p.client.post({}, IBV_SEND_SIGNALED, {}) == 0 && p.client.poll() == -1));
  unsilence(roce);
  BOOST_TEST(p.client.poll() == IBV_WC_SUCCESS);
}

BOOST_AUTO_TEST_CASE(a_silent_peer_stalls_an_iwarp_connect) {
  silence("198.51.100.2");
  raw_peer client;
  client.resolve({"198.51.100.2", 1});
  struct sigaction interrupting = {};
  interrupting.sa_handler = [](int) {};
  sigaction(SIGUSR1, &interrupting, nullptr);
  stalled_connect interrupted(client);
  while (interrupted.error == -1) pthread_kill(interrupted.thread.native_handle(), SIGUSR1);
  BOOST_TEST(interrupted.error == EINTR);

  stalled_connect released(client);
  unsilence("198.51.100.2");
  released.thread.join();
  BOOST_TEST(released.error == ECONNREFUSED);

  silence("198.51.100.2");
  const stalled_connect abandoned(client);
  mark_loop_thread();
  ibv_destroy_qp(std::exchange(client.qp, nullptr));
  BOOST_TEST(violated("stalled"));
}

BOOST_AUTO_TEST_CASE(removal_waits_for_every_reference) {
  ibv_context** list = rdma_get_devices(nullptr);
  {
    raw_pair p(siw);
    p.client.receive();
    remove_device("iwarp0");
    p.client.expect(RDMA_CM_EVENT_DEVICE_REMOVAL);
    BOOST_TEST((p.client.next().type == -1 && p.client.poll() == IBV_WC_WR_FLUSH_ERR));
    BOOST_TEST((rdma_disconnect(p.client.id) == -1 && errno == ENXIO));
  }
  rdma_free_devices(rdma_get_devices(nullptr));
  BOOST_TEST(!removal_finished("iwarp0"));
  rdma_free_devices(list);
  BOOST_TEST(removal_finished("iwarp0"));
  add_device("iwarp0");
  {
    const raw_pair again(siw);
  }
  remove_all_devices();
  BOOST_TEST((!rdma_create_event_channel() && !rdma_get_devices(nullptr) && errno == ENODEV));
}

BOOST_AUTO_TEST_CASE(native_addresses_connect_on_infiniband_only) {
  raw_pair p;
  p.client.param.private_data = "ab";
  p.client.param.private_data_len = 2;
  const std::string data = p.request({"fe80::2:c903:0:1", 1, AF_IB}).data;
  BOOST_TEST((data.size() == 92U && data[0] == 0 && data[1] == 'b'));
  ibv_ece ece{};
  BOOST_TEST((rdma_get_remote_ece(p.server.id, &ece) == 0 && ece.vendor_id != 0U));
  p.accept();

  const raw_peer given_path;
  rdma_resolve_addr(given_path.id, nullptr, place("fe80::2:c903:0:1", 1, AF_IB).get(), 1000);
  given_path.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
  ibv_path_data path{};
  path.flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL;
  path.path.tclass = 5;
  rdma_set_option(given_path.id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &path, sizeof path);
  given_path.expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
  BOOST_TEST(given_path.id->route.path_rec->traffic_class == 5);

  const raw_peer on_roce;
  rdma_resolve_addr(on_roce.id, nullptr, place(roce, 1, AF_IB).get(), 1000);
  on_roce.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
  BOOST_TEST((rdma_resolve_route(on_roce.id, 1000) == -1 && errno == ENODEV));
}

BOOST_AUTO_TEST_CASE(a_datagram_peer_is_looked_up_and_can_reply) {
  for (const char* where : {roce, "2001:db8::1", ib}) {
    raw_peer server(RDMA_PS_UDP);
    raw_peer client(RDMA_PS_UDP);
    server.listen({where, 1});
    client.resolve({where, 1});
    rdma_connect(client.id, &client.param);
    BOOST_TEST(server.take_request().data.size() == 180U);
    rdma_accept(server.id, &server.param);
    server.receive();
    send_datagram(client, client.expect(RDMA_CM_EVENT_ESTABLISHED).ud);
    BOOST_TEST((server.poll() == IBV_WC_SUCCESS && server.last.byte_len == 43U));

    rdma_ud_param back{nullptr, 0, {}, server.last.src_qp, RDMA_UDP_QKEY};
    ibv_init_ah_from_wc(server.id->verbs, 1, &server.last,
                        reinterpret_cast<ibv_grh*>(server.memory.data()), &back.ah_attr);
    client.receive();
    send_datagram(server, back);
    BOOST_TEST(client.poll() == IBV_WC_SUCCESS);
  }
}

BOOST_AUTO_TEST_CASE(a_member_hears_itself_and_must_leave_first) {
  for (const char* where : {roce, ib}) {
    raw_peer member(RDMA_PS_UDP);
    rdma_bind_addr(member.id, place(where, 0).get());
    member.make_queues();
    member.id->qp = member.qp;
    place group("239.0.0.1", 0);
    rdma_cm_join_mc_attr_ex join{RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
                                 RDMA_MC_JOIN_FLAG_FULLMEMBER, group.get()};
    rdma_join_multicast_ex(member.id, &join, &member);
    const rdma_ud_param joined = member.expect(RDMA_CM_EVENT_MULTICAST_JOIN).ud;
    member.receive();
    send_datagram(member, joined);
    BOOST_TEST((joined.private_data == &member && member.poll() == IBV_WC_SUCCESS));
    BOOST_TEST((ibv_destroy_qp(member.qp) == EBUSY && violated("multicast")));
    rdma_leave_multicast(member.id, group.get());
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::fabric::testing
