#pragma once

#include <rdma/rdma_cma.h>

#include <memory>
#include <optional>
#include <rdmasio/queue_options.hpp>

#include "verbs/queue_link.hpp"
#include "verbs/queue_pair_factory.hpp"
#include "verbs/receive_queue.hpp"
#include "verbs/send_queue.hpp"
#include "verbs/window_state.hpp"

namespace rdmasio::detail {

/// A send queue and a receive queue, and the native queue pair behind them while there is one.
class queue_pair final : private completion_sink,
                         private device_listener,
                         private shared_receives::member {
 public:
  queue_pair(io_engine& engine, queue_observer& observer);

  /// Reserves CQ entries, and returns the plan for creating the native QP. `domain` may be null
  /// unless the receive queue is `shared`.
  queue_pair_plan reserve(const std::shared_ptr<device_state>& device, std::uint8_t port,
                          const std::shared_ptr<domain_state>& domain, const queue_options& options,
                          const std::optional<shared_receive_queue>& shared);

  /// Takes the native QP that was created from that plan, and posts the receives queued so far.
  void open(const std::shared_ptr<domain_state>& domain, const queue_options& options,
            created_queue_pair created);

  /// Lets a protocol ask for more SRQ buffers than the user's sizes give, or return nothing to do
  /// without an SRQ.
  using shared_planner = std::optional<shared_receives::plan> (*)(const shared_receive_queue&,
                                                                  const device_traits&);
  void plan_shared_receives(shared_planner planner) noexcept { planner_ = planner; }

  /// Delivers what has completed so far.
  void poll_now() const;

  /// Moves the QP to the error state, in which the device starts no more work requests.
  void halt();

  /// Records that an orderly close has begun. Where `destroy_may_block`, that close stops the QP,
  /// and `halt` must not modify it.
  void note_orderly_close() noexcept;

  /// Halts the native QP, delivers its completions, and releases it. It may be destroyed later, and
  /// on a helper thread.
  void release();

  /// Releases every buffer, and the domain. Only after `release`.
  void forget();

  [[nodiscard]] const std::shared_ptr<ibv_qp>& native() const noexcept { return native_; }

  /// The first work request that failed with a status other than a flush. Its completion can come
  /// after the event or disconnect that it caused.
  [[nodiscard]] const diagnostics& failed_request() const noexcept { return failed_request_; }

  queue_link link;
  receive_queue receives{link};
  send_queue sends{link, receives};
  tagged_list<window_state> windows;

 private:
  std::size_t on_completions(std::span<const ibv_wc> completions) override;
  void on_shared_completion(const ibv_wc& completion, memory_slice buffer) override;
  void on_shared_fault(const diagnostics& fault) override { report(fault); }
  void release_native();
  void note_contact();
  void on_failure(const ibv_wc& completion);
  void on_notice(const device_notice& notice) override;
  void report(const diagnostics& fault);
  [[nodiscard]] diagnostics explain(const ibv_wc& completion, bool is_receive) const;

  std::optional<completion_queue::reservation> reservation_;
  std::shared_ptr<ibv_qp> native_;
  shared_planner planner_ = nullptr;
  object_serial serial_ = object_serial::none;
  diagnostics failed_request_;
  bool halted_ = false;
  bool halt_failed_ = false;
  bool has_taken_last_receive_ = false;
  bool heard_from_peer_ = false;
  bool receive_failed_ = false;
  bool faulted_ = false;
};

}  // namespace rdmasio::detail
