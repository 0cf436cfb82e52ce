// One end of a connection in raw verbs, for the fabric's own tests.
#pragma once

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <boost/test/unit_test.hpp>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "fabric/address.hpp"
#include "fabric/fabric.hpp"

namespace rdmasio::fabric::testing {

inline constexpr const char* roce = "192.0.2.1";
inline constexpr const char* siw = "198.51.100.1";
inline constexpr const char* hardware_iwarp = "198.51.101.1";
inline constexpr const char* ib = "192.0.4.1";

/// A socket address that converts to what librdmacm takes.
struct place {
  place(std::string_view text, std::uint16_t port, int family = AF_UNSPEC) {
    const host where = host::parse(text);
    if (family == AF_UNSPEC) family = where.is_v4() ? AF_INET : AF_INET6;
    address value(family);
    value.set_host(where);
    value.set_port(port, RDMA_PS_TCP);
    storage = value.storage();
  }
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

  sockaddr_storage storage{};
};

struct seen_event {
  int type = -1;  ///< -1 if there was none
  int status = 0;
  rdma_cm_id* id = nullptr;
  std::string data;
  rdma_ud_param ud{};
};

inline void make_nonblocking(int fd) { fcntl(fd, F_SETFL, O_NONBLOCK); }

/// Takes the violations, and says whether there was exactly one, with this in its text.
inline bool violated(std::string_view text) {
  const auto list = violations();
  return list.size() == 1 && list[0].find(text) != std::string::npos;
}

struct raw_peer {
  static constexpr std::uint32_t depth = 4;

  explicit raw_peer(rdma_port_space space = RDMA_PS_TCP) : channel(rdma_create_event_channel()) {
    make_nonblocking(channel->fd);
    BOOST_REQUIRE(rdma_create_id(channel, &id, nullptr, space) == 0);
  }
  raw_peer(const raw_peer&) = delete;
  raw_peer& operator=(const raw_peer&) = delete;
  ~raw_peer() {
    if (qp) ibv_destroy_qp(qp);
    if (srq) ibv_destroy_srq(srq);
    if (mr) ibv_dereg_mr(mr);
    if (cq) ibv_destroy_cq(cq);
    if (completions) ibv_destroy_comp_channel(completions);
    if (pd) ibv_dealloc_pd(pd);
    if (id) rdma_destroy_id(id);
    if (listener) rdma_destroy_id(listener);
    rdma_destroy_event_channel(channel);
  }

  seen_event next() const {
    rdma_cm_event* event = nullptr;
    if (rdma_get_cm_event(channel, &event) != 0) return {};
    seen_event seen{.status = event->status, .id = event->id, .data = {}, .ud = event->param.ud};
    std::memcpy(&seen.type, &event->event, sizeof seen.type);
    if (seen.ud.private_data_len != 0) {
      seen.data.assign(static_cast<const char*>(seen.ud.private_data), seen.ud.private_data_len);
    }
    rdma_ack_cm_event(event);
    return seen;
  }

  seen_event expect(rdma_cm_event_type type) const {
    seen_event seen = next();
    BOOST_REQUIRE_EQUAL(seen.type, type);
    return seen;
  }

  void listen(place where, int backlog = 0) {
    BOOST_REQUIRE(rdma_bind_addr(id, where.get()) == 0 && rdma_listen(id, backlog) == 0);
    listener = std::exchange(id, nullptr);
  }

  /// Leaves the id with a route and an external QP.
  void resolve(place where) {
    BOOST_REQUIRE(rdma_resolve_addr(id, nullptr, where.get(), 1000) == 0);
    expect(RDMA_CM_EVENT_ADDR_RESOLVED);
    BOOST_REQUIRE(rdma_resolve_route(id, 1000) == 0);
    expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
    make_queues();
  }

  seen_event take_request() {
    seen_event request = expect(RDMA_CM_EVENT_CONNECT_REQUEST);
    id = request.id;
    make_queues();
    return request;
  }

  ibv_qp_init_attr_ex qp_request() const {
    ibv_qp_init_attr_ex init{};
    init.send_cq = init.recv_cq = cq;
    init.cap = {depth, depth, 2, 2, 16};
    init.qp_type = id->qp_type;
    init.comp_mask = IBV_QP_INIT_ATTR_PD;
    init.pd = pd;
    init.srq = srq;
    return init;
  }

  void make_queues() {
    pd = ibv_alloc_pd(id->verbs);
    completions = ibv_create_comp_channel(id->verbs);
    make_nonblocking(completions->fd);
    make_nonblocking(id->verbs->async_fd);
    cq = ibv_create_cq(id->verbs, cq_size, nullptr, completions, 0);
    mr = ibv_reg_mr(pd, memory.data(), memory.size(), access);
    if (shared_depth != 0) {
      ibv_srq_init_attr size{.srq_context = nullptr, .attr = {shared_depth, 1, 0}};
      srq = ibv_create_srq(pd, &size);
    }
    ibv_qp_init_attr_ex init = qp_request();
    BOOST_REQUIRE(rdma_create_qp_ex(id, &init) == 0);
    qp = std::exchange(id->qp, nullptr);
    param.qp_num = qp->qp_num;
    param.srq = qp->srq != nullptr ? 1 : 0;
  }

  void make_ready() const {
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
      ibv_qp_attr attr{};
      attr.qp_state = state;
      int mask = 0;
      BOOST_REQUIRE(rdma_init_qp_attr(id, &attr, &mask) == 0);
      BOOST_REQUIRE(ibv_modify_qp(qp, &attr, mask) == 0);
    }
  }

  void move_to_error() const {
    ibv_qp_attr attr{};
    attr.qp_state = IBV_QPS_ERR;
    BOOST_REQUIRE(ibv_modify_qp(qp, &attr, IBV_QP_STATE) == 0);
  }

  ibv_sge slice(std::uint32_t size) const {
    return {reinterpret_cast<std::uintptr_t>(memory.data()), size, mr->lkey};
  }

  int post(ibv_sge sge, unsigned flags = IBV_SEND_SIGNALED, ibv_send_wr wr = send_request()) {
    wr.wr_id = ++posted;
    wr.sg_list = &sge;
    wr.num_sge = sge.length != 0 ? 1 : 0;
    wr.send_flags = flags;
    ibv_send_wr* bad = nullptr;
    return ibv_post_send(qp, &wr, &bad);
  }

  int receive(std::uint32_t size = 64) const {
    ibv_sge sge = slice(size);
    ibv_recv_wr wr{.wr_id = 0, .next = nullptr, .sg_list = &sge, .num_sge = 1};
    ibv_recv_wr* bad = nullptr;
    return srq ? ibv_post_srq_recv(srq, &wr, &bad) : ibv_post_recv(qp, &wr, &bad);
  }

  /// The status of the next completion, or -1.
  int poll() { return ibv_poll_cq(cq, 1, &last) == 1 ? static_cast<int>(last.status) : -1; }

  static ibv_send_wr send_request() {
    ibv_send_wr wr{};
    wr.opcode = IBV_WR_SEND;
    return wr;
  }

  /// A request aimed at this end's memory.
  ibv_send_wr target(ibv_wr_opcode opcode, std::uint64_t offset = 0) const {
    ibv_send_wr wr{};
    wr.opcode = opcode;
    if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
      wr.wr.atomic = {slice(0).addr + offset, 1, 0, mr->rkey};
    } else {
      wr.wr.rdma = {slice(0).addr + offset, mr->rkey};
    }
    return wr;
  }

  int cq_size = 16;
  std::uint32_t shared_depth = 0;  ///< if set, the QP gets a shared receive queue
  unsigned access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
                    IBV_ACCESS_REMOTE_ATOMIC;
  rdma_conn_param param{nullptr, 0, 1, 1, 0, 7, 7, 0, 0};
  alignas(8) std::array<char, 128> memory{};
  rdma_event_channel* channel;
  rdma_cm_id* listener = nullptr;
  rdma_cm_id* id = nullptr;
  ibv_pd* pd = nullptr;
  ibv_comp_channel* completions = nullptr;
  ibv_cq* cq = nullptr;
  ibv_mr* mr = nullptr;
  ibv_srq* srq = nullptr;
  ibv_qp* qp = nullptr;
  std::uint64_t posted = 0;
  ibv_wc last{};
};

/// The type of the next async event, or -1.
inline int next_async_event(const raw_peer& end) {
  ibv_async_event event{};
  if (ibv_get_async_event(end.id->verbs, &event) != 0) return -1;
  ibv_ack_async_event(&event);
  return event.event_type;
}

inline void accept_request(raw_peer& server, raw_peer& client) {
  server.make_ready();
  BOOST_REQUIRE(rdma_accept(server.id, &server.param) == 0);
  if (client.id->verbs->device->transport_type == IBV_TRANSPORT_IWARP) {
    client.expect(RDMA_CM_EVENT_ESTABLISHED);
    return;
  }
  client.expect(RDMA_CM_EVENT_CONNECT_RESPONSE);
  client.make_ready();
  BOOST_REQUIRE(rdma_establish(client.id) == 0);
}

struct raw_pair {
  raw_pair() = default;
  explicit raw_pair(std::string_view text) { connect({text, 7471}); }

  seen_event request(const place& where) {
    server.listen(where);
    client.resolve(where);
    BOOST_REQUIRE(rdma_connect(client.id, &client.param) == 0);
    return server.take_request();
  }

  void accept() { accept_request(server, client); }

  void connect(const place& where) {
    request(where);
    accept();
    server.expect(RDMA_CM_EVENT_ESTABLISHED);
  }

  raw_peer server;
  raw_peer client;
};

/// A second connection to a server, whose QP has the first one's domain and queues.
struct second_connection {
  second_connection(raw_peer& owner, const place& where) {
    client.resolve(where);
    BOOST_REQUIRE(rdma_connect(client.id, &client.param) == 0);
    rdma_destroy_id(server.id);
    server.id = owner.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id;
    ibv_qp_init_attr_ex init = owner.qp_request();
    BOOST_REQUIRE(rdma_create_qp_ex(server.id, &init) == 0);
    server.qp = std::exchange(server.id->qp, nullptr);
    server.param.qp_num = server.qp->qp_num;
    server.param.srq = owner.param.srq;
    accept_request(server, client);
    owner.expect(RDMA_CM_EVENT_ESTABLISHED);
  }

  raw_peer server;
  raw_peer client;
};

/// A test leaves nothing behind, and no violation that it did not claim.
struct clean_fabric {
  clean_fabric() { reset(); }
  void teardown() {
    for (const std::string& text : violations()) BOOST_ERROR(text);
    BOOST_TEST(live_objects() == object_counts{});
  }
};

}  // namespace rdmasio::fabric::testing
