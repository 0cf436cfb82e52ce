#include "verbs/queue_pair.hpp"

#include <algorithm>
#include <boost/assert.hpp>
#include <new>
#include <utility>

#include "core/log.hpp"
#include "core/sigpipe_guard.hpp"
#include "verbs/work_status.hpp"

namespace rdmasio::detail {

queue_pair::queue_pair(io_engine& engine, queue_observer& observer, deferred_task* protocol_task)
    : link_(engine, observer) {
  link_.watcher = protocol_task;
}

queue_pair_plan queue_pair::reserve(const std::shared_ptr<device_state>& device, std::uint8_t port,
                                    const std::shared_ptr<domain_state>& domain,
                                    const queue_options& options,
                                    const std::optional<shared_receive_queue>& shared) {
  const capabilities limits = device->capabilities_of(port);
  check_queue_options(options, *device, limits);
  halted_ = halt_failed_ = has_taken_last_receive_ = false;
  heard_from_peer_ = receive_failed_ = faulted_ = false;
  failed_request_ = {};
  serial_ = next_serial();
  link_.domain = domain;
  link_.traits = &device->traits();
  link_.limits = limits;
  link_.is_infiniband = device->port_at(port).transport == transport::infiniband;
  try {
    if (shared) {
      if (const auto plan = planner_ != nullptr ? planner_(*shared, device->traits())
                                                : shared_receives::plan{*shared}) {
        receives_.share(shared_receives::of(link_.engine, domain, *plan));
      }
    }
    const shared_receives* const srq = receives_.shared().get();
    reservation_.emplace(link_.engine, device,
                         options.send_depth + spare_send_slots + (srq ? 0 : options.receive_depth),
                         static_cast<completion_sink&>(*this));
    const std::shared_ptr<void> cq_room =
        device->traits().commands_sleep ? std::make_shared<char>() : nullptr;
    reservation_->keep_for(cq_room);
    return {
        .options = options,
        .serial = serial_,
        .send_cq = reservation_->queue().native(),
        .receive_cq = (srq != nullptr ? srq->completions() : reservation_->queue()).native(),
        .srq = srq != nullptr ? srq->native() : nullptr,
        .cq_room = cq_room,
        .wants_unbound_window = device->traits().unbinds_unbound_windows && !link_.is_infiniband};
  } catch (...) {
    release();
    throw;
  }
}

void queue_pair::open(const std::shared_ptr<domain_state>& domain, const queue_options& options,
                      created_queue_pair created) {
  BOOST_ASSERT(reservation_.has_value());
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): `reserve` comes first.
  const completion_queue::reservation& reservation = *reservation_;
  shared_receives* const srq = receives_.shared().get();
  native_ = std::move(created.native);
  link_.domain = domain;
  link_.qp = native_.get();
  link_.completions = &reservation.queue();
  link_.arrivals = srq != nullptr ? &srq->completions() : link_.completions;
  link_.tag = reservation.tag();
  link_.limits.max_queue_depth = options.send_depth;
  link_.limits.max_slices = created.max_slices;
  link_.limits.max_read_slices = std::min(link_.limits.max_read_slices, created.max_slices);
  link_.limits.max_inline = created.inline_size;
  try {
    // A removal or a CQ failure during the creation reached no listener, so check for both.
    static_cast<void>(domain->native());
    if (link_.completions->has_failed() || link_.arrivals->has_failed()) {
      fail(error::device_failure, "create a queue pair", link_.device_name(),
           "its completion queue has failed");
    }
    if (created.is_first_with_less_inline) {
      log(link_.engine, events::inline_size_reduced, field("device", link_.device_name()),
          field("bytes", created.inline_size), field("send_depth", options.send_depth));
    }
    if (srq != nullptr) {
      srq->join(native_->qp_num, *this);
    }
    link_.completions->events().add(*this, serial_);
    sends_.reset();
    receives_.open(options.receive_depth);
    sends_.open(options.send_depth, created.inline_size, created.unbound_window);
  } catch (...) {
    release();
    throw;
  }
}

void queue_pair::on_established(bool has_read_depth) {
  link_.limits.reads = has_read_depth;
  link_.limits.atomics = link_.limits.atomics && has_read_depth;
  receives_.start_delivering();
}

counters queue_pair::traffic() const noexcept {
  counters all = link_.traffic;
  all.bytes_received += link_.watcher == nullptr ? link_.bytes_arrived : 0;
  return all;
}

void queue_pair::drain() {
  sends_.flush(nullptr);
  // A finished send may be only in TCP's buffer, which a close can lose. The answer to a read shows
  // that it has arrived.
  if (!link_.traits->completion_proves_delivery && link_.limits.reads && sends_.has_unproven()) {
    sends_.post_delivery_read();
  }
  sends_.report_when_settled();
}

bool queue_pair::flush_can_show_more() const noexcept {
  return link_.traits->flush_is_exact && sends_.has_posted_unfinished();
}

void queue_pair::probe_flush() {
  halt();
  sends_.probe_after_error();
  link_.engine.keep_polling(*link_.completions);
}

void queue_pair::poll_now() const {
  if (link_.completions != nullptr) {
    link_.completions->drain();
  }
  if (link_.arrivals != link_.completions) {
    link_.arrivals->drain();
  }
}

void queue_pair::halt() {
  sends_.stop();
  if (native_ && !std::exchange(halted_, true) && !link_.domain->device()->is_inherited()) {
    const sigpipe_guard guard(link_.traits->raises_sigpipe);
    ibv_qp_attr attributes{};
    attributes.qp_state = IBV_QPS_ERR;
    halt_failed_ = ibv_modify_qp(native_.get(), &attributes, IBV_QP_STATE) != 0;
  }
}

void queue_pair::note_orderly_close() noexcept {
  halted_ = halted_ || link_.traits->destroy_may_block;
}

void queue_pair::release_native() {
  BOOST_ASSERT(native_ && halted_);
  const device_traits& traits = *link_.traits;
  std::shared_ptr<ibv_qp> stopped = std::exchange(native_, nullptr);
  const std::uint32_t number = stopped->qp_num;
  shared_receives* const srq = receives_.shared().get();
  // The device may access a buffer until its work request completes or the QP is destroyed. A
  // protocol's receive buffers are not the caller's, and are deregistered after the QP is
  // destroyed.
  const bool holds_callers_memory =
      sends_.has_memory_in_flight() || (link_.watcher == nullptr && receives_.has_posted());
  // Where destroying waits for the peer, the end of the TCP connection has already stopped the QP.
  if ((halt_failed_ || holds_callers_memory) && !traits.destroy_may_block) {
    stopped.reset();
  } else if (srq != nullptr && traits.srq_needs_last_wqe_event && !has_taken_last_receive_) {
    stop_listening();
    srq->leave_when_flushed(std::move(stopped), serial_);
    return;
  } else {
    dispose_of(std::move(stopped), traits, peer_host_);
  }
  poll_now();  // Some devices leave a destroyed QP's completions in the CQ.
  if (srq != nullptr) {
    srq->leave(number);
  }
}

void queue_pair::release() {
  faulted_ = true;
  link_.qp = nullptr;
  if (native_ && reservation_) {
    if (!link_.traits->commands_sleep) {
      reservation_->keep_for(native_);
    }
    halt();
    // Soft-RoCE cannot destroy a QP that a memory window is bound to.
    while (!windows_.empty()) {
      windows_.front().close();
    }
    // Poll first, because some devices purge a QP's completions when it is destroyed.
    link_.completions->drain_after_flush();
    if (link_.arrivals != link_.completions) {
      link_.arrivals->drain_after_flush();
    }
    release_native();
  }
  stop_listening();
  link_.completions = link_.arrivals = nullptr;
  receives_.share(nullptr);
  reservation_.reset();
}

void queue_pair::forget() {
  BOOST_ASSERT(link_.qp == nullptr && !reservation_);
  sends_.fail_all(asio::error::operation_aborted, asio::error::operation_aborted);
  receives_.release_buffers();
  receives_.discard_messages();
  link_.domain.reset();
  link_.traits = &cautious_traits;
  link_.limits = {};
}

[[gnu::flatten]] std::size_t queue_pair::on_completions(std::span<const ibv_wc> completions) {
  const ibv_wc& first = completions.front();
  if (first.status != IBV_WC_SUCCESS) [[unlikely]] {
    on_failure(first);
  } else if ((first.wr_id & receive_bit) == 0) {
    sends_.on_completion(first.wr_id);
  } else if (!receive_failed_) {
    note_contact();
    return receives_.on_completions(completions);
  }
  return 1;
}

void queue_pair::on_shared_completion(const ibv_wc& completion, memory_slice buffer) {
  if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
    on_failure(completion);
  } else if (!receive_failed_) {
    note_contact();
    try {
      receives_.on_shared_message(completion, std::move(buffer));
    } catch (const std::bad_alloc&) {
      receive_failed_ = true;
      report(current_failure());
    }
  }
}

void queue_pair::on_shared_loss() {
  receive_failed_ = true;
  if (!halted_) {
    report({asio::error::timed_out, "receive", std::string(link_.device_name()),
            "the peer stalled in the middle of a message, and its shared buffer was given up"});
  }
}

inline void queue_pair::note_contact() {
  if (!heard_from_peer_) [[unlikely]] {
    heard_from_peer_ = true;
    link_.observer.on_first_contact();
  }
}

[[gnu::noinline]] void queue_pair::on_failure(const ibv_wc& completion) {
  const bool is_receive = (completion.wr_id & receive_bit) != 0;
  if (!is_receive && sends_.is_garbled_delivery_read(completion)) {
    sends_.on_completion(completion.wr_id);
    return;
  }
  const bool is_flush = completion.status == IBV_WC_WR_FLUSH_ERR;
  if (is_flush && !faulted_ && !halted_) {
    link_.completions->events().read();  // An asynchronous event may give the flush's cause.
  }
  if (!is_flush && !failed_request_.code) {
    failed_request_ = explain(completion, is_receive);
  }
  if (!faulted_ && !halted_) {
    report(explain(completion, is_receive));
  }
  if (is_receive) {
    receive_failed_ = true;
  } else {
    sends_.on_failure(completion.wr_id);
  }
}

diagnostics queue_pair::explain(const ibv_wc& completion, bool is_receive) const {
  const bool is_flush = completion.status == IBV_WC_WR_FLUSH_ERR ||
                        (completion.status == IBV_WC_LOC_QP_OP_ERR && !is_receive &&
                         link_.traits->close_fails_current_send);
  const error_code code =
      is_flush ? link_.code_for_flush() : code_for(completion.status, is_receive);
  diagnostics cause{code, is_receive ? "receive" : "transfer", std::string(link_.device_name())};
  if (is_flush) {
    cause.detail = link_.words_for_flush();
  } else if (code == error::message_too_long) {
    cause.detail = fmt::format("the buffer held {} bytes", receives_.next_capacity());
  } else {
    cause.detail = fmt::format("{}, vendor code {:#x}", ibv_wc_status_str(completion.status),
                               completion.vendor_err);
  }
  return cause;
}

void queue_pair::on_notice(const device_notice& notice) {
  if (notice.subject == serial_ && notice.type == IBV_EVENT_COMM_EST) {
    link_.observer.on_first_contact();
    return;
  }
  has_taken_last_receive_ |=
      notice.subject == serial_ && notice.type == IBV_EVENT_QP_LAST_WQE_REACHED;
  const bool is_of_arrivals = notice.subject == link_.arrivals->serial();
  diagnostics fault = fault_in(
      notice, serial_, is_of_arrivals ? *link_.arrivals : *link_.completions, link_.device_name());
  // The device could not answer an RDMA read, and has closed the connection. That read may be the
  // delivery read of a peer that is disconnecting.
  if (link_.traits->garbles_empty_reads && notice.subject == serial_ &&
      notice.type == IBV_EVENT_QP_REQ_ERR) {
    fault.code = asio::error::eof;
    fault.detail = link_.words_for_flush();
  }
  if (fault.code) {
    report(fault);
  }
}

void queue_pair::report(const diagnostics& fault) {
  if (!std::exchange(faulted_, true)) {
    link_.observer.on_fault(fault);
  }
}

}  // namespace rdmasio::detail
