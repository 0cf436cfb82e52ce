#include "selftest/raw_queue_pair.hpp"

#include <cerrno>
#include <cstdlib>
#include <system_error>

namespace rdmasio::command::selftest {
namespace {

/// Verbs return an `errno` value, which some providers negate.
void expect_success(int returned, const char* call) {
  if (returned != 0) throw std::system_error(std::abs(returned), std::generic_category(), call);
}

template <class Object>
Object* created(Object* object, const char* call) {
  if (object == nullptr) throw std::system_error(errno, std::generic_category(), call);
  return object;
}

}  // namespace

task raw_queue_pair::connect(side& me) {
  me.step("connect");
  if (const std::optional<endpoint> source = me.source()) id_.bind(*source);
  const endpoint server = co_await me.server_endpoint();
  co_await id_.async_resolve_address(server, use_awaitable);
  co_await id_.async_resolve_route(use_awaitable);
  create();
  co_await id_.async_connect(qp_->qp_num, {}, {}, use_awaitable);
  co_await id_.async_make_ready(qp_.get(), {}, use_awaitable);
  id_.establish();
}

void raw_queue_pair::create() {
  constexpr int depth = 8;
  const protection_domain domain = id_.device().default_domain();
  memory_ = domain.allocate(memory_size);
  cq_.reset(created(ibv_create_cq(id_.device().native_handle(), 2 * depth, nullptr, nullptr, 0),
                    "ibv_create_cq"));
  ibv_qp_init_attr wanted{};
  wanted.send_cq = wanted.recv_cq = cq_.get();
  wanted.cap.max_send_wr = wanted.cap.max_recv_wr = depth;
  wanted.cap.max_send_sge = wanted.cap.max_recv_sge = 1;
  wanted.qp_type = IBV_QPT_RC;
  qp_.reset(created(ibv_create_qp(domain.native_handle(), &wanted), "ibv_create_qp"));
  queue_pair_attributes init = id_.attributes_for(IBV_QPS_INIT);
  expect_success(ibv_modify_qp(qp_.get(), &init.attributes, init.mask), "ibv_modify_qp");
}

ibv_sge raw_queue_pair::element(std::size_t size) const {
  return {reinterpret_cast<std::uintptr_t>(memory_.data()), static_cast<std::uint32_t>(size),
          memory_.native_handle()->lkey};
}

void raw_queue_pair::post(std::span<const work> chain) {
  std::vector<ibv_sge> elements(chain.size());
  std::vector<ibv_send_wr> requests(chain.size());
  for (std::size_t index = 0; index < chain.size(); ++index) {
    const work& each = chain[index];
    elements[index] = element(each.size);
    ibv_send_wr& native = requests[index];
    native.wr_id = index + 1;
    native.next = index + 1 < chain.size() ? &requests[index + 1] : nullptr;
    native.sg_list = &elements[index];
    native.num_sge = each.size != 0 ? 1 : 0;
    native.opcode = each.opcode;
    native.send_flags = each.flags;
    native.wr.rdma = {.remote_addr = each.target.address, .rkey = each.target.key};
  }
  ibv_send_wr* refused = nullptr;
  expect_success(ibv_post_send(qp_.get(), requests.data(), &refused), "ibv_post_send");
}

void raw_queue_pair::post_receive() {
  ibv_sge whole = element(memory_size);
  ibv_recv_wr native{.wr_id = 0, .next = nullptr, .sg_list = &whole, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  expect_success(ibv_post_recv(qp_.get(), &native, &refused), "ibv_post_recv");
}

asio::awaitable<ibv_wc> raw_queue_pair::next_completion() {
  for (ibv_wc done{};;) {
    const int count = ibv_poll_cq(cq_.get(), 1, &done);
    expect(count >= 0, "ibv_poll_cq failed");
    if (count == 1) co_return done;
    co_await pause_for(std::chrono::milliseconds(1));
  }
}

asio::awaitable<ibv_wc> raw_queue_pair::next_success() {
  const ibv_wc done = co_await next_completion();
  expect(done.status == IBV_WC_SUCCESS, "request {} ended with \"{}\"", done.wr_id,
         ibv_wc_status_str(done.status));
  co_return done;
}

task raw_queue_pair::wait_for_disconnect() {
  for (cm_event event; event.type != cm_event_type::disconnected;) {
    event = co_await id_.async_next_event(use_awaitable);
  }
}

ibv_qp_state raw_queue_pair::state() const {
  ibv_qp_attr attributes{};
  ibv_qp_init_attr initial{};
  expect_success(ibv_query_qp(qp_.get(), &attributes, IBV_QP_STATE, &initial), "ibv_query_qp");
  return attributes.qp_state;
}

}  // namespace rdmasio::command::selftest
