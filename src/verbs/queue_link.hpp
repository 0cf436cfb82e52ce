#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <rdmasio/counters.hpp>
#include <span>
#include <vector>

#include "core/tally.hpp"
#include "verbs/completion_queue.hpp"
#include "verbs/domain_state.hpp"
#include "verbs/internals.hpp"

namespace rdmasio::detail {

/// For a post to `qp` that returned `status`, which may be zero.
diagnostics explain_refused_post(int status, std::string_view step, const ibv_qp& qp);

/// Marks the `wr_id` of a receive, because the opcode of a failed completion is undefined.
inline constexpr std::uint64_t receive_bit = 1U << 31U;

/// Receives a QP's notifications, possibly during a poll, so it must leave teardown to a deferred
/// task.
class queue_observer {
 public:
  virtual ~queue_observer() = default;

  /// The QP has failed. On iWARP a flush is reported as `eof`, because a peer's close flushes the
  /// QP.
  virtual void on_fault(const diagnostics& cause) = 0;

  /// Every send is known to have finished or failed. Called only after
  /// `send_queue::report_when_settled`.
  virtual void on_sends_settled() = 0;

  /// The first message, or `IBV_EVENT_COMM_EST`, has arrived from the peer.
  virtual void on_first_contact() = 0;
};

/// The state that a QP's send queue and receive queue share.
struct queue_link {
  queue_link(io_engine& on, queue_observer& owner) : engine(on), observer(owner) {}

  [[nodiscard]] std::string_view device_name() const {
    return domain ? domain->device()->name() : std::string_view();
  }

  /// The fast check for a receive buffer: not empty, within the message size limit, and writable
  /// host memory of this domain. Always false before there is a domain.
  [[nodiscard]] bool is_plain(const memory_slice& slice) const noexcept {
    return slice.size() - 1 < limits.max_message_size &&
           internals::region_of(slice)->domain == domain.get() &&
           internals::region_of(slice)->is_writable && internals::region_of(slice)->is_host_memory;
  }

  /// Checks that `slices` are usable here, and returns their total size.
  std::size_t measure(std::span<const memory_slice> slices, std::uint32_t most_slices,
                      std::string_view step) const {
    std::size_t total = 0;
    for (const memory_slice& slice : slices) {
      if (slice.size() != 0 && internals::region_of(slice)->domain != domain.get()) {
        refuse_foreign(slice, step);
      }
      total += slice.size();
    }
    if (slices.size() > most_slices || total > limits.max_message_size) {
      refuse_excess(slices.size(), most_slices, total, step);
    }
    return total;
  }

  void require_writable(std::span<const memory_slice> slices, std::string_view step) const;

  void notify_watcher() const {
    if (watcher != nullptr) {
      engine.defer(*watcher);
    }
  }

  /// The error to report for a flushed work request when no event gives the cause.
  [[nodiscard]] error_code code_for_flush() const noexcept {
    return traits->close_spares_queues ? error_code(asio::error::connection_reset)
                                       : asio::error::eof;
  }

  /// What that means. The status of such a request, and its vendor's code, say nothing more.
  [[nodiscard]] const char* words_for_flush() const noexcept {
    return traits->close_spares_queues ? "the queue pair had stopped" : "the peer disconnected";
  }

  /// A status of zero stands for a post that failed without saying why.
  void report_refused_post(int status, std::string_view step) const;

  [[noreturn]] void refuse_foreign(const memory_slice& slice, std::string_view step) const;
  [[noreturn]] void refuse_excess(std::size_t slices, std::uint32_t most_slices, std::size_t bytes,
                                  std::string_view step) const;

  io_engine& engine;
  queue_observer& observer;
  // The protocol layer's task, if any, which is deferred after every completion.
  deferred_task* watcher = nullptr;
  std::shared_ptr<domain_state> domain;
  ibv_qp* qp = nullptr;  // Null before the QP is opened and once it is released.
  completion_queue* completions = nullptr;
  // The receive CQ: the same as `completions`, unless the QP uses an SRQ.
  completion_queue* arrivals = nullptr;
  std::uint64_t tag = 0;
  capabilities limits;
  const device_traits* traits = &cautious_traits;
  counters traffic;  // A protocol counts its own bytes, and `bytes_arrived` is left out.
  std::uint64_t bytes_arrived = 0;  // In messages, and in a protocol's reads.
  std::uint64_t last_credit_wait = UINT64_MAX;
  bool is_infiniband = false;
};

inline ibv_sge element_for(const memory_slice& slice, std::size_t length) noexcept {
  return {std::bit_cast<std::uintptr_t>(slice.data()), static_cast<std::uint32_t>(length),
          internals::region_of(slice)->local_key};
}

}  // namespace rdmasio::detail
