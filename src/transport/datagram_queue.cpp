#include "transport/datagram_queue.hpp"

#include <utility>

#include "core/core.hpp"
#include "core/tally.hpp"
#include "verbs/queue_link.hpp"
#include "verbs/queue_pair_factory.hpp"
#include "verbs/region_state.hpp"
#include "verbs/work_status.hpp"

namespace rdmasio::detail {
namespace {

/// Room for the largest MTU of any peer: a datagram that overran its slot would break the socket.
constexpr std::size_t slot_size = datagram_header_size + 4096;

/// Before rdma-core 46, Broadcom's provider leaves other fields in the high bits of `byte_len`.
constexpr std::uint32_t length_bits = 0x3fff;
static_assert(slot_size <= length_bits);

/// The part of a `wr_id` that holds a receive's slot, or the low bits of a send's number.
constexpr std::uint64_t number_bits = receive_bit - 1;

queue_options queue_options_for(const datagram_options& options) {
  return {.send_depth = options.send_depth,
          .receive_depth = options.receive_depth,
          .max_slices = 1,
          .inline_size = 0,
          .creation_flags = options.creation_flags};
}

std::shared_ptr<domain_state> checked_domain(const connection_info& info,
                                             const datagram_options& options) {
  const std::shared_ptr<device_state>& device = info.known_device();
  const capabilities limits = device->capabilities_of(info.addresses.port);
  if (!limits.datagrams) {
    fail(error::not_supported, "open a datagram socket", device->name(),
         fmt::format("this {} device has no datagrams", to_string(info.over)));
  }
  check_queue_options(queue_options_for(options));
  check_queue_options(queue_options_for(options), *device, limits);
  return device->default_domain();
}

}  // namespace

datagram_queue::datagram_queue(io_engine& engine, const managed_id& id,
                               const datagram_options& options, counters& traffic, reports report)
    : engine_(engine),
      options_(options),
      traffic_(traffic),
      report_(std::move(report)),
      pool_(engine.service<node_pool<request>>()),
      domain_(checked_domain(id.info(), options)),
      home_{.address = id.info().addresses.local,
            .gid = id.native()->route.addr.addr.ibaddr.sgid,
            .device_guid = id.info().addresses.device_guid,
            .port = id.info().addresses.port,
            .is_roce = id.info().over == transport::roce},
      max_size_(bytes_in(domain_->device()->active_mtu(home_.port))),
      slots_(allocate_region(domain_,
                             (std::size_t{options.receive_depth} + options.send_depth) * slot_size,
                             with_relaxed_ordering)),
      reservation_(engine, domain_->device(), options.send_depth + options.receive_depth, *this),
      routes_(engine, domain_, options.cached_addresses,
              std::bind_front(&datagram_queue::on_route, this)),
      arrived_(options.receive_depth) {
  const std::shared_ptr<ibv_cq>& completions = reservation_.queue().native();
  native_ = create_queue_pair(*id.native(), *domain_,
                              {queue_options_for(options), serial_, completions, completions})
                .native;
  for (std::uint32_t slot = 0; slot < options.receive_depth; ++slot) {
    check(post_receive(slot), "open a datagram socket", device_name());
  }
  reservation_.queue().events().add(*this, serial_);
}

datagram_queue::~datagram_queue() {
  fail_all(asio::error::operation_aborted);
  reservation_.queue().drain();  // The destroyed QP's completions still occupy the CQ.
}

memory_slice datagram_queue::slot_at(std::size_t index) const {
  return slots_.slice(index * slot_size, slot_size);
}

int datagram_queue::post_receive(std::uint32_t slot) {
  ibv_sge element = element_for(slot_at(slot), slot_size);
  ibv_recv_wr native{.wr_id = reservation_.tag() | receive_bit | slot,
                     .next = nullptr,
                     .sg_list = &element,
                     .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  return ibv_post_recv(native_.get(), &native, &refused);
}

void datagram_queue::send(size_operation& op, std::span<const asio::const_buffer> buffers,
                          const datagram_peer& peer, std::optional<immediate> data) {
  constexpr std::string_view step = "send a datagram";
  const std::size_t size = asio::buffer_size(buffers);
  if (size > max_size_) {
    fail(asio::error::message_size, step, device_name(),
         fmt::format("{} bytes; the link's MTU allows {}", size, max_size_));
  }
  if (peer.queue_pair_number() == 0 || peer_access::device_of(peer) != home_.device_guid) {
    fail(error::invalid_option, step, device_name(),
         "the peer is empty, or came from a socket on another device");
  }
  std::shared_ptr<ibv_ah> route = routes_.find_or_make(peer);
  request& sending = pool_.take();
  sending.source.assign(buffers.begin(), buffers.end());
  sending.op = &op;
  sending.peer = peer;
  sending.data = data;
  sending.route = std::move(route);
  op.results = {size};
  if (!sending.route) {
    need_route_.push(sending);
    return;
  }
  // A send that comes alone goes at once. Those that follow it gather, up to half the depth: a
  // chain of that size keeps the device busy while the other half is filled.
  const bool is_alone = need_slot_.empty() && last_post_burst_ != engine_.burst();
  need_slot_.push(sending);
  if (is_alone || ++sends_gathered_ >= half_depth()) {
    post_sends();
  } else {
    engine_.defer(*this);
  }
}

void datagram_queue::on_route(const peer_access::route_key& key,
                              const std::shared_ptr<ibv_ah>& route, const diagnostics& outcome) {
  if (outcome.code) {
    report_.on_failed_operation(outcome);
  }
  need_route_.for_each([&](request& each) {
    if (peer_access::key_of(each.peer) == key) {
      need_route_.erase(each);
      each.route = route;
      route ? need_slot_.push(each) : finish(each, outcome.code);
    }
  });
  post_sends();
}

/// If not, the sends and receives that are due are made in the context.
bool datagram_queue::may_use_buffers() {
  if (engine_.is_in_background()) [[unlikely]] {
    engine_.defer_to_context(*this);
  }
  return !engine_.is_in_background();
}

void datagram_queue::run_deferred() {
  post_sends();
  if (!faulted_) {
    deliver();
  }
}

bool datagram_queue::can_post_next() const noexcept {
  return !faulted_ && !need_slot_.empty() && sends_posted_ - sends_finished_ < options_.send_depth;
}

void datagram_queue::post_sends() {
  while (can_post_next() && may_use_buffers()) {
    post_chain();
  }
}

/// Copies the first waiting send to the next slot, and returns its work request.
ibv_send_wr& datagram_queue::stage_next() {
  request& sending = need_slot_.pop();
  posted_.push(sending);
  const memory_slice slot = slot_at(options_.receive_depth + (sends_posted_ % options_.send_depth));
  const std::size_t size = asio::buffer_copy(slot.buffer(), sending.source);
  sending.element = element_for(slot, size);
  ibv_send_wr& native = sending.native = {};
  native.wr_id = reservation_.tag() | (++sends_posted_ & number_bits);
  native.sg_list = &sending.element;
  native.num_sge = size != 0 ? 1 : 0;
  native.opcode = sending.data ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND;
  native.imm_data = htobe32(sending.data.value_or(immediate()).value);
  native.wr.ud = {sending.route.get(), sending.peer.queue_pair_number(),
                  peer_access::queue_key_of(sending.peer)};
  tally(traffic_.sends);
  tally(traffic_.bytes_sent, size);
  return native;
}

/// Each send's handler waits for a completion, so the last one is signalled. So is the one at half
/// the depth, which frees slots while the device still has work.
void datagram_queue::post_chain() {
  const bool chains_empty = domain_->device()->traits().chains_empty_requests;
  ibv_send_wr& first = stage_next();
  ibv_send_wr* last = &first;
  for (std::uint32_t length = 1; can_post_next(); ++length) {
    if (!chains_empty && last->num_sge != 0 && need_slot_.front().size() == 0) {
      break;
    }
    if (length == half_depth()) {
      last->send_flags = IBV_SEND_SIGNALED;
    }
    last = last->next = &stage_next();
  }
  last->send_flags = IBV_SEND_SIGNALED;
  sends_gathered_ = 0;
  last_post_burst_ = engine_.burst();
  tally(traffic_.send_posts);
  ibv_send_wr* refused = nullptr;
  if (const int status = ibv_post_send(native_.get(), &first, &refused);
      status != 0 || refused != nullptr) {
    report_fault(explain_refused_post(status, "send a datagram", *native_));
  }
  engine_.expect(reservation_.queue());
}

/// The number of sends that were posted after the last one that finished, and before this one.
std::uint64_t datagram_queue::sends_before(const ibv_wc& completion) const noexcept {
  return (completion.wr_id - sends_finished_ - 1) & number_bits;
}

void datagram_queue::finish_sends(std::uint64_t count) {
  for (; count != 0 && !posted_.empty(); --count, ++sends_finished_) {
    request& sent = posted_.pop();
    finish(sent, {}, sent.size());
  }
}

void datagram_queue::receive(size_operation& op, std::span<const asio::mutable_buffer> buffers,
                             datagram_peer& sender) {
  request& receiver = pool_.take();
  receiver.destination.assign(buffers.begin(), buffers.end());
  receiver.op = &op;
  receiver.sender = &sender;
  receivers_.push(receiver);
  deliver();
  engine_.expect(reservation_.queue());
}

void datagram_queue::deliver() {
  for (; !receivers_.empty() && !arrived_.empty() && may_use_buffers(); arrived_.pop_front()) {
    const ibv_wc& completion = arrived_.front();
    const auto index = static_cast<std::uint32_t>(completion.wr_id & number_bits);
    const memory_slice slot = slot_at(index);
    const asio::const_buffer payload =
        asio::buffer(slot.buffer(), completion.byte_len) + datagram_header_size;
    request& receiver = receivers_.pop();
    *receiver.sender = peer_access::sender_of(
        completion, std::span(slot.data(), slot_size).first<datagram_header_size>(), home_);
    const std::size_t size = asio::buffer_copy(receiver.destination, payload);
    const error_code outcome = size < payload.size() ? asio::error::message_size : error_code();
    if (outcome) {
      report_.on_failed_operation(
          {outcome, "receive a datagram", device_name(),
           fmt::format("it had {} bytes, and the buffer {}", payload.size(), size)});
    }
    finish(receiver, outcome, size);
    if (const int status = post_receive(index); status != 0) {
      report_fault({system_error_from(status), "receive a datagram", device_name()});
    }
  }
}

std::size_t datagram_queue::on_completions(std::span<const ibv_wc> completions) {
  const ibv_wc& completion = completions.front();
  const bool is_receive = (completion.wr_id & receive_bit) != 0;
  if (faulted_) {
    return 1;
  }
  if (completion.status != IBV_WC_SUCCESS) {
    if (!is_receive && domain_->device()->traits().flush_is_exact) {
      finish_sends(sends_before(completion));
    }
    report_fault({completion.status == IBV_WC_WR_FLUSH_ERR
                      ? error_code(asio::error::network_down)
                      : code_for(completion.status, is_receive),
                  is_receive ? "receive a datagram" : "send a datagram", device_name(),
                  ibv_wc_status_str(completion.status)});
  } else if (is_receive) {
    tally(traffic_.receives);
    arrived_.push_back(completion);
    arrived_.back().byte_len &= length_bits;
    tally(traffic_.bytes_received, arrived_.back().byte_len - datagram_header_size);
    deliver();
  } else {
    tally(traffic_.send_completions);
    finish_sends(sends_before(completion) + 1);
    if (!need_slot_.empty()) {
      engine_.defer(*this);
    }
  }
  return 1;
}

void datagram_queue::on_notice(const device_notice& notice) {
  if (notice.what == device_notice::kind::address_change || notice.type == IBV_EVENT_GID_CHANGE ||
      notice.type == IBV_EVENT_LID_CHANGE) {
    routes_.clear();
  }
  if (const diagnostics fault = fault_in(notice, serial_, reservation_.queue(), device_name());
      fault.code) {
    report_fault(fault);
  }
}

void datagram_queue::report_fault(const diagnostics& fault) {
  if (!std::exchange(faulted_, true)) {
    report_.on_fault(fault);
  }
}

void datagram_queue::finish(request& done, const error_code& outcome, std::size_t size) {
  done.op->results = {size};
  engine_.complete(*done.op, outcome);
  done.route.reset();
  pool_.give_back(done);
}

void datagram_queue::cancel(operation& op) {
  for (operation_queue<request>* queue : {&need_slot_, &need_route_, &receivers_}) {
    if (request* const found = queue->find(op)) {
      queue->erase(*found);
      finish(*found, asio::error::operation_aborted);
      return;
    }
  }
}

void datagram_queue::fail_waiting(const error_code& cause) {
  for (operation_queue<request>* queue : {&need_slot_, &need_route_, &receivers_}) {
    while (!queue->empty()) {
      finish(queue->pop(), cause);
    }
  }
}

void datagram_queue::fail_all(const error_code& cause) {
  faulted_ = true;
  native_.reset();  // The QP must be destroyed before the address handles of its posted sends.
  while (!posted_.empty()) {
    finish(posted_.pop(), cause);
  }
  fail_waiting(cause);
}

}  // namespace rdmasio::detail
