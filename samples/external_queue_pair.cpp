// Connects a queue pair that the program creates and drives with raw verbs. rdmasio does only the
// handshake, one step at a time. The client sends a text, and the server answers it.

#include <infiniband/verbs.h>
#include <unistd.h>

#include <array>
#include <boost/asio/as_tuple.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <cerrno>
#include <chrono>
#include <memory>
#include <stdexcept>
#include <system_error>

#include "common.hpp"

namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_text = 100;
constexpr std::string_view answer_prefix = "you said: ";
constexpr unsigned max_waits = 8;

/// Verbs return an `errno` value, which some providers negate.
void check(int result, const char* call) {
  if (result != 0) throw std::system_error(std::abs(result), std::generic_category(), call);
}

template <class Object>
using owned = std::unique_ptr<Object, int (*)(Object*)>;

template <class Object>
owned<Object> own(Object* created, int (*destroy)(Object*), const char* call) {
  if (created == nullptr) throw std::system_error(errno, std::generic_category(), call);
  return {created, destroy};
}

/// A queue pair and all that it needs, for one message in each direction.
class queue_pair {
 public:
  /// Leaves it in the INIT state, with a receive posted. `id` must know its device.
  explicit queue_pair(const rdmasio::cm_id& id)
      : device_(id.device()),
        pd_(own(ibv_alloc_pd(device_.native_handle()), ibv_dealloc_pd, "ibv_alloc_pd")),
        mr_(own(ibv_reg_mr(pd_.get(), &memory_, sizeof memory_, int{IBV_ACCESS_LOCAL_WRITE}),
                ibv_dereg_mr, "ibv_reg_mr")),
        channel_(own(ibv_create_comp_channel(pd_->context), ibv_destroy_comp_channel,
                     "ibv_create_comp_channel")),
        cq_(own(ibv_create_cq(pd_->context, send_depth + 1, nullptr, channel_.get(), 0),
                ibv_destroy_cq, "ibv_create_cq")),
        qp_(create_qp()),
        events_(id.get_executor(), dup(channel_->fd)) {  // Asio closes the descriptor that it has.
    events_.non_blocking(true);
    rdmasio::queue_pair_attributes init = id.attributes_for(IBV_QPS_INIT);
    check(ibv_modify_qp(qp_.get(), &init.attributes, init.mask), "ibv_modify_qp");

    ibv_sge buffer = describe(asio::buffer(memory_.inbox));
    ibv_recv_wr request{.wr_id = 0, .next = nullptr, .sg_list = &buffer, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    check(ibv_post_recv(qp_.get(), &request, &refused), "ibv_post_recv");
  }

  ibv_qp* native() const { return qp_.get(); }

  void send(std::string_view text) {
    const std::size_t size = asio::buffer_copy(asio::buffer(memory_.outbox), asio::buffer(text));
    ibv_sge buffer = describe(asio::buffer(memory_.outbox, size));
    post(IBV_WR_SEND, &buffer);
  }

  /// Traffic that the peer's program does not see.
  void write_nothing() { post(IBV_WR_RDMA_WRITE, nullptr); }

  /// The peer's message, or none if the completion queue stays quiet for `limit`.
  asio::awaitable<std::optional<std::string>> receive(std::chrono::milliseconds limit) {
    for (;;) {
      // Arming comes before polling, so that no completion falls between the two.
      check(ibv_req_notify_cq(cq_.get(), 0), "ibv_req_notify_cq");
      if (auto message = poll()) co_return message;

      const auto [ec] =
          co_await events_.async_wait(asio::posix::stream_descriptor::wait_read,
                                      rdmasio::timeout(limit, asio::as_tuple(asio::deferred)));
      if (ec == asio::error::timed_out) co_return std::nullopt;
      if (ec) throw boost::system::system_error(ec);
      ibv_cq* cq = nullptr;
      void* context = nullptr;
      while (ibv_get_cq_event(channel_.get(), &cq, &context) == 0) ibv_ack_cq_events(cq, 1);
    }
  }

 private:
  static constexpr int send_depth = 1 + max_waits;

  owned<ibv_qp> create_qp() {
    ibv_qp_init_attr attributes{};
    attributes.send_cq = attributes.recv_cq = cq_.get();
    attributes.cap.max_send_wr = send_depth;
    attributes.cap.max_recv_wr = attributes.cap.max_send_sge = attributes.cap.max_recv_sge = 1;
    attributes.qp_type = IBV_QPT_RC;
    attributes.sq_sig_all = 1;
    return own(ibv_create_qp(pd_.get(), &attributes), ibv_destroy_qp, "ibv_create_qp");
  }

  ibv_sge describe(asio::const_buffer bytes) const {
    return {reinterpret_cast<std::uintptr_t>(bytes.data()),
            static_cast<std::uint32_t>(bytes.size()), mr_->lkey};
  }

  void post(ibv_wr_opcode opcode, ibv_sge* buffer) {
    ibv_send_wr request{};
    request.opcode = opcode;
    request.sg_list = buffer;
    request.num_sge = buffer != nullptr ? 1 : 0;
    ibv_send_wr* refused = nullptr;
    check(ibv_post_send(qp_.get(), &request, &refused), "ibv_post_send");
  }

  std::optional<std::string> poll() {
    ibv_wc done{};
    int count = 0;
    while ((count = ibv_poll_cq(cq_.get(), 1, &done)) == 1) {
      if (done.status != IBV_WC_SUCCESS) throw std::runtime_error(ibv_wc_status_str(done.status));
      if (done.opcode == IBV_WC_RECV) {
        return sample::printable(asio::buffer(memory_.inbox, done.byte_len));
      }
    }
    check(count, "ibv_poll_cq");
    return std::nullopt;
  }

  struct {
    std::array<char, answer_prefix.size() + max_text> inbox;
    std::array<char, answer_prefix.size() + max_text> outbox;
  } memory_{};
  rdmasio::device device_;  // Keeps the device open.
  owned<ibv_pd> pd_;
  owned<ibv_mr> mr_;
  owned<ibv_comp_channel> channel_;
  owned<ibv_cq> cq_;
  owned<ibv_qp> qp_;
  asio::posix::stream_descriptor events_;
};

asio::awaitable<void> answer(rdmasio::cm_id& id) {
  queue_pair pair(id);
  co_await id.async_make_ready(pair.native());
  co_await id.async_accept(pair.native()->qp_num);

  const std::optional<std::string> text = co_await pair.receive(30s);
  if (!text) throw std::runtime_error("the client sent nothing");
  std::cout << "received: " << *text << '\n';
  pair.send(std::string(answer_prefix) + *text);

  rdmasio::cm_event event;
  do {
    event = co_await id.async_next_event();
  } while (event.type != rdmasio::cm_event_type::disconnected);
  std::cout << "the client has disconnected\n";
}

asio::awaitable<void> run_server(std::string address) {
  rdmasio::cm_id listener(co_await asio::this_coro::executor);
  listener.bind(co_await sample::resolve(address));
  listener.listen();
  sample::announce(listener.local_endpoint());
  rdmasio::cm_id id(co_await listener.async_next_request());
  listener.close();
  co_await answer(id);
}

asio::awaitable<std::string> await_answer(queue_pair& pair, bool is_iwarp) {
  for (unsigned waits = 0; waits < max_waits; ++waits) {
    const std::optional<std::string> text = co_await pair.receive(100ms * (1U << waits));
    if (text) co_return *text;
    // Soft-iWARP leaves a message that arrives during the accept unread until more follows.
    // rdmasio::connection sees to that by itself.
    if (is_iwarp) pair.write_nothing();
  }
  throw std::runtime_error("the server did not answer");
}

asio::awaitable<void> ask(rdmasio::cm_id& id, rdmasio::endpoint remote, std::string text) {
  co_await id.async_resolve_address(remote);
  co_await id.async_resolve_route();
  queue_pair pair(id);
  co_await id.async_connect(pair.native()->qp_num);
  // iWARP is connected by now, and there these two do nothing.
  co_await id.async_make_ready(pair.native());
  id.establish();

  pair.send(text);
  const bool is_iwarp = id.device().transport() == rdmasio::transport::iwarp;
  const std::string reply = co_await await_answer(pair, is_iwarp);
  std::cout << "received: " << reply << '\n';
  co_await id.async_disconnect();
}

asio::awaitable<void> run_client(std::string address, std::string text) {
  const rdmasio::endpoint remote = co_await sample::resolve(address);
  rdmasio::cm_id id(co_await asio::this_coro::executor);
  co_await ask(id, remote, text);
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> args(argv + 1, argv + argc);
  if (args.size() == 2 && args[0] == "server") return sample::run(run_server(args[1]));
  if (args.size() == 3 && args[0] == "client" && !args[2].empty() && args[2].size() <= max_text) {
    return sample::run(run_client(args[1], args[2]));
  }
  return sample::usage(
      "external_queue_pair server ADDRESS\n"
      "       external_queue_pair client ADDRESS TEXT\n"
      "TEXT has 1 to 100 bytes.");
}
