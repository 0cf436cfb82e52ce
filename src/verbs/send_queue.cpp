#include "verbs/send_queue.hpp"

#include <algorithm>
#include <boost/assert.hpp>
#include <cstring>
#include <utility>

#include "core/sigpipe_guard.hpp"
#include "verbs/region_state.hpp"

namespace rdmasio::detail {
namespace {

using kind = send_request::kind;

constexpr std::uint32_t bounce_buffer_count = 16;
constexpr std::uint64_t sequence_mask = receive_bit - 1;

void make_empty(ibv_send_wr& native, ibv_wr_opcode opcode) {
  native = {};
  native.opcode = opcode;
}

/// Gives a zero-length request a valid `sg_list`, because several providers read the first SGE even
/// if `num_sge` is zero.
void describe_empty(send_request& request, const device_traits& traits) noexcept {
  ibv_send_wr& native = request.native;
  request.element = {};
  native.sg_list = &request.element;
  if (native.opcode == IBV_WR_RDMA_READ && traits.empty_read_needs_sge) {
    // No device checks these keys, but iWARP hardware drivers avoid zero in their own empty reads.
    constexpr std::uint32_t unused_key = 1;
    request.element.lkey = native.wr.rdma.rkey = unused_key;
    native.num_sge = 1;
  }
}

/// Whether the provider would mishandle `request` and the next one in the same post.
bool must_end_post(const ibv_send_wr& request, bool is_first, const device_traits& traits) {
  const ibv_send_wr& next = *request.next;
  constexpr std::uint32_t fused_send_size = 16;
  const bool would_fuse = is_first && next.next == nullptr && request.opcode == IBV_WR_RDMA_WRITE &&
                          next.opcode == IBV_WR_SEND && next.sg_list->length == fused_send_size;
  return (traits.fuses_write_and_send && would_fuse) ||
         (!traits.chains_empty_requests && request.num_sge != 0 && next.num_sge == 0);
}

bool skips_fence(const send_request& request, const device_traits& traits) noexcept {
  return request.may_pass_reads && traits.completes_in_order && traits.fence_is_honoured;
}

/// For a device that needs a chain to be split, or that raises SIGPIPE.
[[gnu::noinline]] int post_with_care(const queue_link& link, ibv_send_wr* first,
                                     ibv_send_wr** refused) {
  const sigpipe_guard guard(link.traits->raises_sigpipe);
  int status = 0;
  while (first != nullptr && status == 0 && *refused == nullptr) {
    ibv_send_wr* last = first;
    while (last->next != nullptr && !must_end_post(*last, last == first, *link.traits)) {
      last = last->next;
    }
    ibv_send_wr* const rest = std::exchange(last->next, nullptr);
    status = ibv_post_send(link.qp, std::exchange(first, rest), refused);
  }
  return status;
}

}  // namespace

send_queue::send_queue(queue_link& link, receive_queue& receives)
    : link_(link), receives_(receives), pool_(link.engine.service<node_pool<send_request>>()) {}

void send_queue::open(std::uint32_t depth, std::uint32_t inline_size, ibv_mw* unbound_window) {
  const device_traits& traits = *link_.traits;
  pool_.reserve(depth + 1);
  depth_ = std::min(depth, traits.max_posted_sends);
  // Unless a flush shows which work requests had arrived, only a signalled completion can. And
  // without a marker, nothing could ask for one afterwards.
  unbound_window_ = unbound_window;
  const bool has_marker = unbound_window != nullptr || link_.is_infiniband;
  signals_every_post_ = !traits.flush_is_exact || !has_marker;
  posts_with_care_ =
      traits.fuses_write_and_send || !traits.chains_empty_requests || traits.raises_sigpipe;
  inline_size_ = std::min<std::uint32_t>(inline_size, max_unregistered_size);
  stopped_ = false;
}

void send_queue::reset() noexcept {
  posted_ = finished_ = last_signal_end_ = last_transfer_end_ = last_post_burst_ = 0;
  reached_mark_ = last_read_end_ = answered_end_ = delivery_read_end_ = 0;
  bounce_buffers_taken_ = bounce_buffers_returned_ = 0;
  failed_ = dropped_ = read_needs_fence_ = comes_in_bursts_ = false;
}

void send_queue::register_bounce_buffers() {
  if (bounce_buffers_.size() == 0) {
    bounce_buffers_ =
        allocate_connection_region(link_.domain, bounce_buffer_count * max_unregistered_size, {});
  }
}

void send_queue::flush(operation* op) {
  waiting_.push(new_request(kind::barrier, op));
  post_waiting();
}

void send_queue::post_zero_length_write() { post_empty(IBV_WR_RDMA_WRITE); }

void send_queue::post_delivery_read() {
  // A Soft-iWARP peer that is still sending its reply may close instead of answering. The reply
  // then has to do as the proof, or an exchange that succeeded would end in an error now and then.
  if (link_.traits->garbles_empty_reads && link_.traffic.receives != receives_at_last_transfer_) {
    answered_end_ = last_transfer_end_;
  }
  post_empty(IBV_WR_RDMA_READ);
}

bool send_queue::holds_borrowed_memory() const noexcept {
  const auto is_borrowed = [](const send_request& request) {
    return std::ranges::any_of(request.regions, [](const auto& each) { return each->is_borrowed; });
  };
  return std::ranges::any_of(in_flight_, is_borrowed) || std::ranges::any_of(waiting_, is_borrowed);
}

bool send_queue::is_garbled_delivery_read(const ibv_wc& failure) const noexcept {
  return link_.traits->garbles_empty_reads && delivery_read_end_ != 0 &&
         end_of(failure.wr_id) == delivery_read_end_ &&
         (failure.status == IBV_WC_GENERAL_ERR || failure.status == IBV_WC_LOC_PROT_ERR);
}

void send_queue::post_empty(ibv_wr_opcode opcode) {
  send_request& request = new_request(kind::zero_length, nullptr);
  make_empty(request.native, opcode);
  waiting_.push(request);
  post_waiting();
}

void send_queue::probe_after_error() {
  BOOST_ASSERT(stopped_ && link_.qp != nullptr);
  ibv_sge no_bytes{};
  ibv_send_wr zero_length{};
  make_empty(zero_length, IBV_WR_RDMA_WRITE);
  zero_length.sg_list = &no_bytes;
  zero_length.send_flags = IBV_SEND_SIGNALED;
  zero_length.wr_id = link_.tag | (++posted_ & sequence_mask);
  ibv_send_wr* refused = nullptr;
  failed_ = post_with_care(link_, &zero_length, &refused) != 0;
  report_when_settled();
}

void send_queue::run_deferred() {
  comes_in_bursts_ = waiting_transfers_ > 1 || last_post_burst_ == link_.engine.burst();
  post_waiting();
  update_work();
}

void send_queue::post_alone(ibv_send_wr& request) {
  BOOST_ASSERT(can_post_alone());
  last_transfer_end_ = ++posted_;
  receives_at_last_transfer_ = link_.traffic.receives;
  request.wr_id = link_.tag | (posted_ & sequence_mask);
  chain only{&request, &request};
  post(only);
}

void send_queue::post_waiting() {
  if (stopped_) {
    return;
  }
  chain next;
  auto unposted = waiting_.begin();
  while (unposted != waiting_.end()) {
    if (const auto after_run = link_inlined(next, unposted); after_run != unposted) {
      unposted = after_run;
    } else if (link_other(next, *unposted)) {
      ++unposted;
    } else {
      break;
    }
  }
  if (next.first != nullptr) {
    post(next);
  }
  while (waiting_.begin() != unposted) {
    send_request& request = waiting_.pop();
    if (request.is_done_when_posted() && request.op == nullptr) {
      pool_.give_back(request);
    } else {
      keep_until_finished(request);
    }
  }
  if (!in_flight_.empty()) {
    advance(finished_);  // A barrier may have had nothing to wait for.
  }
}

void send_queue::keep_until_finished(send_request& request) {
  if (request.is_copied() && request.op != nullptr && !failed_) {
    link_.engine.complete(*std::exchange(request.op, nullptr));
    if (request.is_done_when_posted()) {
      pool_.give_back(request);
      return;
    }
  }
  in_flight_.push(request);
}

/// A barrier finishes with the completion of the request before it, which this signals if it is
/// still in `next`. If that request was already posted unsignalled, a marker is needed.
bool send_queue::barrier_needs_marker(chain& next) {
  if (next.last != nullptr) {
    next.last->send_flags |= IBV_SEND_SIGNALED;
    last_signal_end_ = posted_;
  }
  return last_signal_end_ < posted_;
}

/// A request that does nothing but complete after those before it. Some RoCE networks drop a
/// zero-length write, so there it is one that stays in the device. It keeps the window's key, so
/// that QPs can share the window, and Soft-RoCE can repeat it when it resends.
void send_queue::make_marker(ibv_send_wr& native) const {
  if (unbound_window_ == nullptr) {
    BOOST_ASSERT(link_.is_infiniband);
    make_empty(native, IBV_WR_RDMA_WRITE);
    return;
  }
  static ibv_mr no_region{};  // Soft-RoCE's provider reads a key from it, which nothing uses.
  make_empty(native, IBV_WR_BIND_MW);
  native.bind_mw.mw = unbound_window_;
  native.bind_mw.rkey = unbound_window_->rkey;
  native.bind_mw.bind_info.mr = &no_region;
}

/// Appends consecutive inline requests to `next`, as they need nothing but a send queue slot.
/// Returns the first request that it did not append.
[[gnu::always_inline]] inline send_queue::position send_queue::link_inlined(
    chain& next, position from) noexcept {
  const std::uint64_t tag = link_.tag;
  const std::uint64_t full = read_needs_fence_ ? posted_ : finished_ + depth_;
  std::uint64_t posted = posted_;
  ibv_send_wr* last = next.last;
  ibv_send_wr** end = last != nullptr ? &last->next : &next.first;
  for (; from != waiting_.end() && from->is_done_when_posted() && posted < full; ++from) {
    from->end = ++posted;
    last = &from->native;
    last->wr_id = tag | (posted & sequence_mask);
    *std::exchange(end, &last->next) = last;
  }
  if (posted != posted_) {
    next.last = last;
    BOOST_ASSERT(posted - posted_ <= waiting_transfers_);
    waiting_transfers_ -= posted - posted_;
    last_transfer_end_ = posted_ = posted;
    receives_at_last_transfer_ = link_.traffic.receives;
  }
  return from;
}

/// Without a fence, the peer may see a later request before an RDMA read has fetched its bytes. A
/// device that also completed the later request first would break the in-order count `finished_`.
bool send_queue::must_follow_reads(const send_request& request) const noexcept {
  return read_needs_fence_ && request.native.opcode != IBV_WR_RDMA_READ &&
         !skips_fence(request, *link_.traits);
}

/// Returns false if the request has to wait.
bool send_queue::link_other(chain& next, send_request& request) {
  if (request.what == kind::barrier) {
    if (!barrier_needs_marker(next)) {
      request.end = posted_;
      return true;
    }
    make_marker(request.native);
  }
  const device_traits& traits = *link_.traits;
  const bool is_fenced = must_follow_reads(request);
  if (posted_ - finished_ == depth_ ||
      (is_fenced && !traits.fence_is_honoured && finished_ < last_read_end_)) {
    return false;
  }
  if (request.uses_bounce_buffer()) {
    if (bounce_buffers_taken_ - bounce_buffers_returned_ == bounce_buffer_count) {
      return false;
    }
    stage(request);
  }
  if (is_fenced) {
    request.native.send_flags |= IBV_SEND_FENCE;
    read_needs_fence_ = false;
  }
  if (request.native.num_sge == 0) {
    describe_empty(request, traits);
  }
  next.needs_signal |= !request.is_done_when_posted();
  request.end = ++posted_;
  if (request.native.opcode == IBV_WR_RDMA_READ) {
    read_needs_fence_ |= !skips_fence(request, traits);
    last_read_end_ = request.end;
    delivery_read_end_ = request.is_zero_copy() ? delivery_read_end_ : request.end;
  } else if (traits.keeps_unsignalled_pages && request.is_zero_copy()) {
    request.native.send_flags |= IBV_SEND_SIGNALED;
  }
  request.native.wr_id = link_.tag | (request.end & sequence_mask);
  (next.last != nullptr ? next.last->next : next.first) = &request.native;
  next.last = &request.native;
  if (request.is_transfer()) {
    BOOST_ASSERT(waiting_transfers_ != 0);
    --waiting_transfers_;
    last_transfer_end_ = request.end;
    receives_at_last_transfer_ = link_.traffic.receives;
  }
  return true;
}

void send_queue::stage(send_request& request) {
  BOOST_ASSERT(bounce_buffers_.size() != 0);
  BOOST_ASSERT(request.element.length <= max_unregistered_size);
  const memory_slice bounce_buffer =
      bounce_buffers_.slice(bounce_buffers_taken_++ % bounce_buffer_count * max_unregistered_size,
                            request.element.length);
  std::memcpy(bounce_buffer.data(), request.payload.data(), bounce_buffer.size());
  request.element = element_for(bounce_buffer, bounce_buffer.size());
}

[[gnu::always_inline]] inline void send_queue::post(chain& next) {
  BOOST_ASSERT(!stopped_ && link_.qp != nullptr);
  // Only a signalled completion frees slots.
  if (next.needs_signal || signals_every_post_ || 2 * (posted_ - last_signal_end_) >= depth_) {
    next.last->send_flags |= IBV_SEND_SIGNALED;
    last_signal_end_ = posted_;
  }
  next.last->next = nullptr;
  receives_.post_queued();  // Receives go first, so that a reply always finds a buffer.
  tally(link_.traffic.send_posts);
  last_post_burst_ = link_.engine.burst();
  ibv_send_wr* refused = nullptr;
  const int status = posts_with_care_ ? post_with_care(link_, next.first, &refused)
                                      : ibv_post_send(link_.qp, next.first, &refused);
  if (status != 0 || refused != nullptr) {
    failed_ = stopped_ = true;
    link_.report_refused_post(status, "post a transfer");
  } else if (last_signal_end_ > finished_) {
    link_.engine.expect(*link_.completions);
  }
}

std::uint64_t send_queue::end_of(std::uint64_t wr_id) const noexcept {
  return finished_ + ((wr_id - finished_) & sequence_mask);
}

void send_queue::on_completion(std::uint64_t wr_id) {
  tally(link_.traffic.send_completions);
  if (!failed_) {
    advance(end_of(wr_id));
    if (!waiting_.empty()) {
      link_.engine.defer(*this);
    }
    link_.notify_watcher();
  }
}

void send_queue::on_failure(std::uint64_t wr_id) {
  stopped_ = true;
  if (!std::exchange(failed_, true) && link_.traits->flush_is_exact) {
    advance(end_of(wr_id) - 1);
  }
  check_settled();
}

void send_queue::advance(std::uint64_t finished) {
  finished_ = finished;
  while (!in_flight_.empty() && in_flight_.front().end <= finished_) {
    send_request& request = in_flight_.pop();
    if (request.op != nullptr) {
      if (request.what == kind::atomic) {
        std::memcpy(&std::get<0>(static_cast<operation_for<std::uint64_t>*>(request.op)->results),
                    std::bit_cast<const void*>(static_cast<std::uintptr_t>(request.element.addr)),
                    sizeof(std::uint64_t));
      }
      const bool flushes_a_loss = dropped_ && request.what == kind::barrier;
      link_.engine.complete(*request.op, flushes_a_loss ? error::undelivered : error_code());
    }
    if (request.what == kind::marked) {
      reached_mark_ = request.mark;
    }
    if (request.what != kind::barrier && request.native.opcode == IBV_WR_RDMA_READ) {
      answered_end_ = request.end;
    }
    bounce_buffers_returned_ += request.uses_bounce_buffer() ? 1U : 0U;
    recycle(request);
  }
  check_settled();
}

void send_queue::report_when_settled() {
  wants_settled_ = true;
  check_settled();
}

void send_queue::check_settled() {
  if (wants_settled_ && (failed_ || (finished_ == posted_ && waiting_.empty()))) {
    wants_settled_ = false;
    link_.observer.on_sends_settled();
  }
}

void send_queue::recycle(send_request& request) noexcept {
  request.regions.clear();
  pool_.give_back(request);
}

void send_queue::abort_operation(send_request& request, const error_code& cause) {
  if (operation* const op = std::exchange(request.op, nullptr)) {
    if (request.is_transfer() && request.what != kind::atomic) {
      static_cast<operation_for<std::size_t>*>(op)->results = {0};
    }
    link_.engine.complete(*op, cause);
  }
}

void send_queue::withdraw(send_request& unposted) {
  BOOST_ASSERT(!unposted.is_transfer() || waiting_transfers_ != 0);
  waiting_.erase(unposted);
  waiting_transfers_ -= unposted.is_transfer() ? 1U : 0U;
  abort_operation(unposted, asio::error::operation_aborted);
  recycle(unposted);
  link_.engine.defer(*this);  // It may have held up the requests behind it.
}

bool send_queue::cancel(operation& op) {
  if (send_request* const unposted = waiting_.find(op)) {
    withdraw(*unposted);
    return true;
  }
  send_request* const posted = in_flight_.find(op);
  if (posted != nullptr && !posted->is_transfer()) {
    abort_operation(*posted, asio::error::operation_aborted);
  }
  return posted != nullptr;
}

bool send_queue::cancel_all() {
  waiting_.for_each([this](send_request& request) {
    if (request.op != nullptr) {
      withdraw(request);
    }
  });
  bool is_any_held = false;
  for (send_request& request : in_flight_) {
    if (!request.is_transfer()) {
      abort_operation(request, asio::error::operation_aborted);
    } else if (request.op != nullptr) {
      request.op->outcome = asio::error::operation_aborted;
      is_any_held = true;
    }
  }
  return is_any_held;
}

void send_queue::fail_all(const error_code& cause, const error_code& lost) {
  unlink();
  stopped_ = true;
  wants_settled_ = false;
  dropped_ = has_unfinished();
  while (!in_flight_.empty() || !waiting_.empty()) {
    send_request& request = (in_flight_.empty() ? waiting_ : in_flight_).pop();
    if (request.op != nullptr && request.op->outcome) {
      abort_operation(request, error_code(request.op->outcome));  // It was cancelled.
    } else if (request.is_transfer()) {
      abort_operation(request, cause);
    } else {
      abort_operation(request, dropped_ ? lost : error_code());
    }
    recycle(request);
  }
  waiting_transfers_ = 0;
  bounce_buffers_ = {};
  update_work();
}

}  // namespace rdmasio::detail
