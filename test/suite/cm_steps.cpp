// `cm_id`, one step at a time, with queue pairs of the caller's own.
#include <poll.h>
#include <rdma/rdma_cma.h>

#include <memory>
#include <thread>

#include "support/duet.hpp"

namespace rdmasio::test {
namespace {

template <class T>
using owned = std::unique_ptr<T, int (*)(T*)>;

/// A queue pair in its INIT state.
class own_queue_pair {
 public:
  explicit own_queue_pair(const cm_id& id)
      : domain_(id.device().default_domain()),
        completions_(ibv_create_cq(id.device().native_handle(), 8, nullptr, nullptr, 0),
                     ibv_destroy_cq) {
    ibv_qp_init_attr shape{};
    shape.send_cq = shape.recv_cq = completions_.get();
    shape.qp_type = IBV_QPT_RC;
    shape.cap = {2, 2, 1, 1, 0};
    pair_.reset(ibv_create_qp(domain_.native_handle(), &shape));
    BOOST_TEST_REQUIRE(pair_.get() != nullptr);
    auto [attributes, mask] = id.attributes_for(IBV_QPS_INIT);
    BOOST_TEST_REQUIRE(ibv_modify_qp(pair_.get(), &attributes, mask) == 0);
  }

  own_queue_pair(const own_queue_pair&) = delete;
  own_queue_pair& operator=(const own_queue_pair&) = delete;

  /// On some iWARP adapters this waits for the peer, which a loop's thread must not.
  ~own_queue_pair() {
    std::jthread([this] { pair_.reset(); }).join();
  }

  void send(std::string_view text) {
    put(memory_, text);
    ibv_sge element{std::bit_cast<std::uintptr_t>(memory_.data()),
                    static_cast<std::uint32_t>(text.size()), memory_.native_handle()->lkey};
    ibv_send_wr request{};
    request.sg_list = &element;
    request.num_sge = 1;
    request.opcode = IBV_WR_SEND;
    ibv_send_wr* refused = nullptr;
    BOOST_TEST_REQUIRE(ibv_post_send(pair_.get(), &request, &refused) == 0);
  }

  ibv_qp* get() const { return pair_.get(); }

 private:
  protection_domain domain_;
  memory_region memory_ = domain_.allocate(16);
  owned<ibv_cq> completions_;
  owned<ibv_qp> pair_{nullptr, ibv_destroy_qp};
};

ibv_qp_attr attributes_of(ibv_qp* pair) {
  ibv_qp_attr attributes{};
  ibv_qp_init_attr shape{};
  BOOST_TEST_REQUIRE(ibv_query_qp(pair, &attributes, IBV_QP_STATE | IBV_QP_AV, &shape) == 0);
  return attributes;
}

/// Accepts one client with a `cm_id`, and waits for it to leave.
task serve_by_hand(cm_id id) {
  const own_queue_pair pair(id);
  co_await id.async_make_ready(pair.get());
  co_await id.async_accept(pair.get()->qp_num, asio::buffer("welcome"));
  id.notify();
  const cm_event event = co_await id.async_next_event();
  BOOST_TEST((event.type == cm_event_type::disconnected));
  BOOST_TEST((id.state() == cm_state::disconnected));
  co_await id.async_disconnect();
}

}  // namespace

BOOST_AUTO_TEST_SUITE(two_sided)
BOOST_FIXTURE_TEST_SUITE(cm_steps, with_context)

BOOST_AUTO_TEST_CASE(a_client_takes_each_step_with_its_own_queue_pair) {
  duet(
      io,
      [](acceptor& listener, cue& other) -> task {
        connection link(co_await listener.async_next_request());
        BOOST_TEST(unpadded(link.private_data()) == "hello");
        post_receives(link, 1);
        co_await link.async_accept(asio::buffer("welcome"));
        co_await other.meet();
        const received message = co_await link.async_receive();
        BOOST_TEST(text_of(message.data()) == "by hand");
        co_await other.meet();
        co_await link.async_wait_disconnect();
      },
      [this](endpoint where, cue& other) -> task {
        cm_id id(io);
        const error_code early = co_await code_of(id.async_resolve_route());
        BOOST_TEST(is(early, error::wrong_state));
        BOOST_TEST(mentions(id.diagnostics(), "the id is closed"));
        id.bind(site::here().local);
        id.set_option(option::type_of_service{32});
        id.set_option(option::ack_timeout{16});
        co_await id.async_resolve_address(where);
        const bool is_iwarp = id.device().transport() == transport::iwarp;
        BOOST_TEST(id.addresses().remote == where);
        BOOST_TEST(id.addresses().device_guid == id.device().guid());
        BOOST_TEST(id.addresses().port == 1);
        BOOST_TEST((is_iwarp || id.addresses().partition_key == 0xffff));
        BOOST_TEST(is(failure_of([&] { std::ignore = id.route(); }).code, error::wrong_state));
        if (id.device().transport() != transport::infiniband) {
          const error_code supplied = co_await code_of(id.async_set_route(ibv_sa_path_rec()));
          BOOST_TEST(is(supplied, error::not_supported));
        }
        co_await id.async_resolve_route();
        BOOST_TEST(id.route().paths.size() == (is_iwarp ? 0U : 1U));

        own_queue_pair pair(id);
        co_await id.async_connect(pair.get()->qp_num, asio::buffer("hello"));
        BOOST_TEST((id.state() == (is_iwarp ? cm_state::established : cm_state::responded)));
        BOOST_TEST(unpadded(id.private_data()) == "welcome");
        co_await id.async_make_ready(pair.get());
        id.establish();
        BOOST_TEST((is_iwarp || attributes_of(pair.get()).timeout == 16));
        co_await other.meet();
        pair.send("by hand");
        co_await other.meet();
        co_await id.async_disconnect();
        BOOST_TEST((id.state() == cm_state::disconnected));
      });
}

BOOST_AUTO_TEST_CASE(a_server_rejects_and_accepts_with_its_own_queue_pair) {
  duet(
      io,
      [](acceptor& listener, cue& /*other*/) -> task {
        cm_id refused(co_await listener.async_next_request());
        refused.reject(asio::buffer("later"));
        BOOST_TEST((refused.state() == cm_state::closed));
        co_await serve_by_hand(cm_id(co_await listener.async_next_request()));
      },
      [this](endpoint where, cue& /*other*/) -> task {
        connection link(io);
        const error_code ec = co_await code_of(link.async_connect(where));
        BOOST_TEST(is(ec, error::rejected));
        BOOST_TEST(unpadded(link.rejection().data()) == "later");
        co_await link.async_connect(where);
        BOOST_TEST(unpadded(link.private_data()) == "welcome");
        co_await link.async_disconnect();
      });
}

BOOST_AUTO_TEST_CASE(parameters_reach_both_queue_pairs) {
  link_options options;
  options.client.parameters = {.outgoing_reads = 4,
                               .incoming_reads = 2,
                               .retries = 3,
                               .not_ready_retries = 5,
                               .not_ready_timer = 9,
                               .ack_timeout = 16,
                               .type_of_service = 32};
  options.server.parameters = {.not_ready_retries = 4, .ack_timeout = 15};
  connected_duet(
      io,
      [](end& self) -> task {
        const ibv_qp_attr agreed = attributes_of(self.link.native_queue_pair());
        BOOST_TEST(agreed.qp_state == IBV_QPS_RTS);
        if (self.link.domain().device().transport() != transport::iwarp) {
          BOOST_TEST(agreed.max_rd_atomic == 2);
          BOOST_TEST(agreed.max_dest_rd_atomic == 4);
          BOOST_TEST(agreed.retry_cnt == 3);
          BOOST_TEST(agreed.rnr_retry == 5);
          BOOST_TEST(agreed.timeout == 15);
        }
        co_return;
      },
      [](end& self) -> task {
        const ibv_qp_attr agreed = attributes_of(self.link.native_queue_pair());
        const transport over = self.link.domain().device().transport();
        BOOST_TEST(agreed.qp_state == IBV_QPS_RTS);
        if (over != transport::iwarp) {
          BOOST_TEST(agreed.max_rd_atomic == 4);
          BOOST_TEST(agreed.rnr_retry == 4);
          BOOST_TEST(agreed.min_rnr_timer == 9);
          BOOST_TEST(agreed.timeout == 16);
          BOOST_TEST((over != transport::roce || agreed.ah_attr.grh.traffic_class == 32));
        }
        co_return;
      },
      options);
}

BOOST_AUTO_TEST_SUITE_END()
BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(cm_options, with_context)

BOOST_AUTO_TEST_CASE(reuse_address_shares_a_bound_port) {
  cm_id first(io);
  first.set_option(option::reuse_address{true});
  first.bind(site::here().local);
  cm_id second(io);
  error_code ec;
  second.bind(first.local_endpoint(), ec);
  BOOST_TEST(is(ec, asio::error::address_in_use));
  second.close();
  second.set_option(option::reuse_address{true});
  second.bind(first.local_endpoint());
  BOOST_TEST(second.local_endpoint() == first.local_endpoint());
  BOOST_TEST(mentions(failure_of([&] { second.set_option(option::ack_timeout{32}); }), "0 to 31"));
}

BOOST_AUTO_TEST_CASE(family_only_keeps_ipv4_clients_off_an_ipv6_wildcard) {
  for (const bool only : {true, false}) {
    cm_id listener(io);
    listener.set_option(option::family_only{only});
    listener.bind(at("::"));
    listener.listen();
    listener.async_next_request([](error_code ec, connection_request request) {
      if (!ec) request.reject(asio::buffer("heard"));
    });
    connection client(io);
    const endpoint over_roce = at("192.0.2.1", listener.local_endpoint().port());
    BOOST_TEST(wait_for(io, client.async_connect(over_roce)).failed());
    BOOST_TEST(unpadded(client.rejection().data()) == (only ? "" : "heard"));
  }
}

BOOST_AUTO_TEST_CASE(a_refused_creation_flag_is_named) {
  const acceptor listener(io, site::here().local);
  const connection_options flagged{.queues = {.creation_flags = IBV_QP_CREATE_SCATTER_FCS}};
  connection client(io, flagged);
  BOOST_TEST(
      is(wait_for(io, client.async_resolve(listener.local_endpoint())), error::not_supported));
  BOOST_TEST(mentions(client.diagnostics(), "IBV_QP_CREATE_SCATTER_FCS"));
  BOOST_TEST(client.diagnostics().device == client.domain().device().name());
}

BOOST_AUTO_TEST_CASE(an_id_moves_to_another_context_with_its_unread_events) {
  acceptor listener(io, site::here().local);
  asio::io_context elsewhere;
  connection client(elsewhere);
  const auto run_both_until = [&](const std::function<bool()>& condition) {
    run_until(io, [&] {
      elsewhere.restart();
      elsewhere.poll();
      return condition();
    });
  };
  outcome steps;
  cm_id id(io);
  client.async_connect(listener.local_endpoint(), steps.handler());
  listener.async_next_request([&](error_code, connection_request request) {
    id = cm_id(std::move(request));
    ++steps.calls;
  });
  run_both_until([&] { return steps.calls == 1; });
  const own_queue_pair pair(id);
  BOOST_TEST(is(wait_for(io, id.async_make_ready(pair.get())), {}));
  id.async_accept(pair.get()->qp_num, {}, {}, steps.handler());
  BOOST_TEST(is(failure_of([&] { id.migrate(elsewhere); }).code, error::wrong_state));
  run_both_until([&] { return steps.calls == 3; });

  // The first context never runs again, so it cannot have read the disconnect.
  client.close();
  pollfd first_channel{id.native_handle()->channel->fd, POLLIN, 0};
  BOOST_TEST_REQUIRE(poll(&first_channel, 1, -1) == 1);
  id.migrate(elsewhere);
  BOOST_TEST((id.get_executor() == asio::any_io_executor(elsewhere.get_executor())));
  cm_event event;
  id.async_next_event([&event](error_code, cm_event next) { event = next; });
  elsewhere.restart();
  elsewhere.run();
  BOOST_TEST((event.type == cm_event_type::disconnected));
  id.close();

  cm_id listening(io);
  listening.listen();
  BOOST_TEST(mentions(failure_of([&] { listening.migrate(elsewhere); }), "the id is listening"));
}

BOOST_AUTO_TEST_CASE(a_request_moves_to_another_context) {
  asio::io_context elsewhere;
  acceptor listener(io, site::here().local);
  connection client(io);
  outcome connect;
  client.async_connect(listener.local_endpoint(), connect.handler());
  std::jthread server;
  listener.async_next_request([&](error_code, connection_request request) {
    spawn(elsewhere, [](connection link) -> task {
      co_await link.async_accept();
      co_await link.async_wait_disconnect();
    }(connection(elsewhere, std::move(request))));
    server = std::jthread([&elsewhere] { elsewhere.run(); });
  });
  run_until(io, [&] { return connect.calls == 1; });
  BOOST_TEST(is(connect.code, {}));
  BOOST_TEST(is(wait_for(io, client.async_disconnect()), {}));
  server.join();
  BOOST_TEST(counters_of(elsewhere.get_executor()).connections == 1U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
