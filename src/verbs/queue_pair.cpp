#include "verbs/queue_pair.hpp"

#include <algorithm>
#include <new>
#include <utility>

#include "verbs/queue_pair_factory.hpp"
#include "verbs/work_status.hpp"

namespace rdmasio::detail {

queue_pair::queue_pair(loop& where, queue_observer& observer) : link(where, observer) {}

void queue_pair::open(rdma_cm_id& id, const std::shared_ptr<domain_state>& domain,
                      const queue_options& options,
                      const std::optional<shared_receive_queue>& shared) {
  const std::shared_ptr<device_state>& device = domain->device();
  capabilities limits = device->capabilities_of(id.port_num);
  check_queue_options(options, *device, limits);
  halted_ = heard_from_peer_ = receive_failed_ = faulted_ = false;
  failed_request_ = {};
  serial_ = next_serial();
  link.domain = domain;
  link.limits = limits;
  link.is_iwarp = device->port_at(id.port_num).transport == transport::iwarp;
  link.is_soft_iwarp = device->is_soft_iwarp();
  try {
    if (shared) {
      receives.share(shared_receives::of(
          link.where, domain,
          planner_ != nullptr ? planner_(*shared, link.is_iwarp) : shared_receives::plan{*shared}));
    }
    shared_receives* const common = receives.shared().get();
    seat_.emplace(link.where, device,
                  options.send_depth + spare_send_slots + (shared ? 0 : options.receive_depth),
                  static_cast<completion_sink&>(*this));
    created_queue_pair created =
        create_queue_pair(id, *domain, seat_->queue(), options, serial_, common);
    native_ = std::move(created.native);
    limits.max_queue_depth = options.send_depth;
    limits.max_slices = created.max_slices;
    limits.max_read_slices = std::min(limits.max_read_slices, created.max_slices);

    link.qp = native_.get();
    link.completions = &seat_->queue();
    link.arrivals = common != nullptr ? &common->completions() : link.completions;
    link.tag = seat_->tag();
    link.limits = limits;
    if (common != nullptr) {
      common->join(native_->qp_num, *this);
    }
    seat_->queue().events().add(*this, serial_);
    sends.reset();
    receives.open(options.receive_depth);
    sends.open(options.send_depth, created.inline_size);
  } catch (...) {
    release();
    throw;
  }
}

void queue_pair::catch_up() {
  if (seat_) {
    seat_->queue().drain();
  }
  if (link.arrivals != link.completions) {
    link.arrivals->drain();
  }
}

void queue_pair::halt() {
  sends.stop();
  if (native_ && !std::exchange(halted_, true)) {
    ibv_qp_attr attributes{};
    attributes.qp_state = IBV_QPS_ERR;
    // If this fails the device has gone, and it touches no memory either.
    ibv_modify_qp(native_.get(), &attributes, IBV_QP_STATE);
  }
}

void queue_pair::release() {
  faulted_ = true;
  link.qp = nullptr;
  if (native_ && seat_) {
    seat_->keep_for(native_);
    halt();
    // Soft-RoCE cannot destroy a pair that a window is bound to.
    while (!windows.empty()) {
      windows.front().close();
    }
    catch_up();  // Destroying the pair purges its completions on some devices,
    const std::uint32_t number = std::exchange(native_, nullptr)->qp_num;
    catch_up();  // and on others leaves them taking up room.
    if (receives.shared()) {
      receives.shared()->leave(number);
    }
  }
  stop_listening();
  link.completions = link.arrivals = nullptr;
  receives.share(nullptr);
  seat_.reset();
}

void queue_pair::forget() {
  sends.fail_all(asio::error::operation_aborted, asio::error::operation_aborted);
  receives.release_lent();
  receives.discard_messages();
  link.domain.reset();
  link.limits = {};
}

std::size_t queue_pair::on_completions(std::span<const ibv_wc> completions) {
  const ibv_wc& first = completions.front();
  if (first.status != IBV_WC_SUCCESS) [[unlikely]] {
    on_failure(first);
  } else if ((first.wr_id & receive_bit) == 0) {
    sends.on_completion(first.wr_id);
  } else if (!receive_failed_) {
    note_contact();
    return receives.on_completions(completions);
  }
  return 1;
}

void queue_pair::on_shared_completion(const ibv_wc& completion, memory_slice buffer) {
  if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
    on_failure(completion);
  } else if (!receive_failed_) {
    note_contact();
    try {
      receives.on_shared_message(completion, std::move(buffer));
    } catch (const std::bad_alloc&) {
      receive_failed_ = true;
      report(current_failure());
    }
  }
}

inline void queue_pair::note_contact() {
  if (!std::exchange(heard_from_peer_, true)) [[unlikely]] {
    link.observer.on_first_contact();
  }
}

void queue_pair::on_failure(const ibv_wc& completion) {
  const bool is_receive = (completion.wr_id & receive_bit) != 0;
  if (!is_receive && sends.is_garbled_receipt(completion)) {
    sends.on_completion(completion.wr_id);
    return;
  }
  const bool is_flush = completion.status == IBV_WC_WR_FLUSH_ERR;
  if (is_flush && !faulted_ && !halted_) {
    link.completions->events().read();  // A flush has a cause, which an event may name.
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
    sends.on_failure(completion.wr_id);
  }
}

diagnostics queue_pair::explain(const ibv_wc& completion, bool is_receive) const {
  // Soft-iWARP gives the second to the request that it was sending when the peer's TCP went away.
  const bool is_close =
      link.is_iwarp && (completion.status == IBV_WC_WR_FLUSH_ERR ||
                        (completion.status == IBV_WC_LOC_QP_OP_ERR && !is_receive));
  const error_code code = is_close ? asio::error::eof : code_for(completion.status, is_receive);
  return {.code = code,
          .step = is_receive ? "receive" : "transfer",
          .device = std::string(link.device_name()),
          .detail = code == error::message_too_long
                        ? fmt::format("the buffer held {} bytes", receives.next_capacity())
                        : fmt::format("{}, vendor code {:#x}", ibv_wc_status_str(completion.status),
                                      completion.vendor_err)};
}

void queue_pair::on_notice(const device_notice& notice) {
  if (notice.subject == serial_ && notice.type == IBV_EVENT_COMM_EST) {
    link.observer.on_first_contact();
    return;
  }
  const bool is_of_arrivals = notice.subject == link.arrivals->serial();
  diagnostics fault = fault_in(notice, serial_, is_of_arrivals ? *link.arrivals : *link.completions,
                               link.device_name());
  // Soft-iWARP could not answer a read, and has closed. It may be the receipt of a peer that
  // leaves.
  if (link.is_soft_iwarp && notice.subject == serial_ && notice.type == IBV_EVENT_QP_REQ_ERR) {
    fault.code = asio::error::eof;
  }
  if (fault.code) {
    report(fault);
  }
}

void queue_pair::report(const diagnostics& fault) {
  if (!std::exchange(faulted_, true)) {
    link.observer.on_fault(fault);
  }
}

}  // namespace rdmasio::detail
