#include "verbs/queue_pair.hpp"

#include <algorithm>
#include <utility>

#include "verbs/queue_pair_factory.hpp"
#include "verbs/work_status.hpp"

namespace rdmasio::detail {

queue_pair::queue_pair(loop& where, queue_observer& observer) : link(where, observer) {}

void queue_pair::open(rdma_cm_id& id, const std::shared_ptr<domain_state>& domain,
                      const queue_options& options) {
  const std::shared_ptr<device_state>& device = domain->device();
  capabilities limits = device->capabilities_of(id.port_num);
  check_queue_options(options, *device, limits);
  halted_ = heard_from_peer_ = receive_failed_ = faulted_ = false;
  failed_request_ = {};
  serial_ = next_serial();
  link.domain = domain;
  link.limits = limits;
  try {
    seat_.emplace(link.where, device, options.send_depth + spare_send_slots + options.receive_depth,
                  static_cast<completion_sink&>(*this));
    created_queue_pair created = create_queue_pair(id, *domain, seat_->queue(), options, serial_);
    native_ = std::move(created.native);
    limits.max_queue_depth = options.send_depth;
    limits.max_buffers = created.max_buffers;
    limits.max_read_buffers = std::min(limits.max_read_buffers, created.max_buffers);

    link.is_iwarp = device->port_at(id.port_num).transport == transport::iwarp;
    link.qp = native_.get();
    link.completions = &seat_->queue();
    link.tag = seat_->tag();
    link.limits = limits;
    seat_->queue().events().add(*this);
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
    catch_up();  // Destroying the pair purges its completions on some devices,
    native_.reset();
    catch_up();  // and on others leaves them taking up room.
  }
  unlink();
  link.completions = nullptr;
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
    if (!std::exchange(heard_from_peer_, true)) [[unlikely]] {
      link.observer.on_first_contact();
    }
    return receives.on_completions(completions);
  }
  return 1;
}

void queue_pair::on_failure(const ibv_wc& completion) {
  const bool is_receive = (completion.wr_id & receive_bit) != 0;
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
  const bool is_close = completion.status == IBV_WC_WR_FLUSH_ERR && link.is_iwarp;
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
  } else if (const diagnostics fault =
                 fault_in(notice, serial_, *link.completions, link.device_name());
             fault.code) {
    report(fault);
  }
}

void queue_pair::report(const diagnostics& fault) {
  if (!std::exchange(faulted_, true)) {
    link.observer.on_fault(fault);
  }
}

}  // namespace rdmasio::detail
