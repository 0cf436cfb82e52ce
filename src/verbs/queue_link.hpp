#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <rdmasio/counters.hpp>
#include <span>
#include <vector>

#include "verbs/completion_queue.hpp"
#include "verbs/domain_state.hpp"
#include "verbs/internals.hpp"

namespace rdmasio::detail {

/// Marks the `wr_id` of a receive. On an error, nothing else in a completion tells.
inline constexpr std::uint64_t receive_bit = 1U << 31U;

/// Hears from a queue pair, possibly in mid-poll: it must leave teardown to a chore.
class queue_observer {
 public:
  virtual ~queue_observer() = default;

  /// The queue pair can do no more. `eof` stands for a flush on iWARP, where a peer's close is one.
  virtual void on_fault(const diagnostics& cause) = 0;

  /// The fate of every send is known. Only after `send_queue::report_when_settled`.
  virtual void on_sends_settled() = 0;

  /// Something came from the peer, for the first time.
  virtual void on_first_contact() = 0;
};

/// What the two queues of a pair share.
struct queue_link {
  queue_link(io_engine& on, queue_observer& owner) : engine(on), observer(owner) {}

  [[nodiscard]] std::string_view device_name() const {
    return domain ? domain->device()->name() : std::string_view();
  }

  /// Whether a slice can be received into here and has bytes, as nearly all can. None can before
  /// there is a domain.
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

  /// What a flush means when nothing names its cause.
  [[nodiscard]] error_code code_for_flush() const noexcept {
    return traits->close_spares_queues ? error_code(asio::error::connection_reset)
                                       : asio::error::eof;
  }

  /// A status of zero stands for a post that failed without saying why.
  void report_refused_post(int status, std::string_view step) const;

  [[noreturn]] void refuse_foreign(const memory_slice& slice, std::string_view step) const;
  [[noreturn]] void refuse_excess(std::size_t slices, std::uint32_t most_slices, std::size_t bytes,
                                  std::string_view step) const;

  io_engine& engine;
  queue_observer& observer;
  deferred_task* watcher = nullptr;  // A protocol above, which looks again after every change.
  std::shared_ptr<domain_state> domain;
  ibv_qp* qp = nullptr;  // Null unless it can take work.
  completion_queue* completions = nullptr;
  completion_queue* arrivals = nullptr;  // The same, unless the receive queue is shared.
  std::uint64_t tag = 0;
  capabilities limits;
  const device_traits* traits = &cautious_traits;
  counters traffic;
};

inline ibv_sge element_for(const memory_slice& slice, std::size_t length) noexcept {
  return {std::bit_cast<std::uintptr_t>(slice.data()), static_cast<std::uint32_t>(length),
          internals::region_of(slice)->local_key};
}

}  // namespace rdmasio::detail
