#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/io_engine.hpp"
#include "verbs/device_watch.hpp"

namespace rdmasio::detail {

class completion_channel;

class completion_sink {
 public:
  virtual ~completion_sink() = default;

  /// Handles the first completion, and optionally those directly after it that also belong to this
  /// sink; returns how many. It must neither poll nor destroy a CQ reservation: leave that to a
  /// deferred task.
  virtual std::size_t on_completions(std::span<const ibv_wc> completions) = 0;
};

/// A CQ that is shared by the QPs of one device on one engine.
class completion_queue final : public poller, private device_listener {
 public:
  /// Reserves CQ entries for all the completions of one QP or SRQ, and routes those to a sink.
  class reservation {
   public:
    /// Finds a CQ with `entries` unreserved entries, or creates one.
    reservation(io_engine& engine, const std::shared_ptr<device_state>& device,
                std::uint32_t entries, completion_sink& sink);
    reservation(const reservation&) = delete;
    reservation& operator=(const reservation&) = delete;
    ~reservation();

    [[nodiscard]] completion_queue& queue() const noexcept { return *queue_; }

    /// Keeps the entries reserved after this object is destroyed, for as long as `user` exists.
    void keep_for(std::weak_ptr<void> user) noexcept { user_ = std::move(user); }

    /// The upper 32 bits of every `wr_id`. The sink chooses the lower 32.
    [[nodiscard]] std::uint64_t tag() const noexcept { return std::uint64_t{tag_} << 32U; }

   private:
    std::shared_ptr<completion_queue> queue_;
    std::uint32_t entries_;
    std::uint32_t tag_;
    std::weak_ptr<void> user_;
  };

  completion_queue(io_engine& engine, std::shared_ptr<completion_channel> channel,
                   std::uint32_t entries);
  completion_queue(const completion_queue&) = delete;
  completion_queue& operator=(const completion_queue&) = delete;
  ~completion_queue() override;

  bool poll() override;
  void request_wakeup() override;

  /// Delivers everything that has completed.
  void drain();

  /// Like `drain`, for use just after a QP has entered the error state.
  void drain_after_flush();

  [[nodiscard]] const std::shared_ptr<ibv_cq>& native() const noexcept { return native_; }
  [[nodiscard]] bool is_retired() const noexcept { return retired_; }
  [[nodiscard]] bool has_failed() const noexcept { return failed_; }
  [[nodiscard]] object_serial serial() const noexcept { return serial_; }
  [[nodiscard]] device_watch& events() const noexcept;

 private:
  friend completion_channel;

  struct sink_slot {
    completion_sink* sink = nullptr;
    // The generation in the upper 16 bits, and the index in the lower. The generation exposes the
    // stale completions that a destroyed QP can leave.
    std::uint32_t tag = 0;
  };

  struct held_entries {
    std::weak_ptr<void> user;
    std::uint32_t entries;
  };

  bool has_room(std::uint32_t entries);
  int poll_batch();
  bool dispatch(std::span<const ibv_wc> left);
  void on_wakeup();
  void on_notice(const device_notice& notice) override;
  void report_failure();

  io_engine& engine_;
  std::shared_ptr<completion_channel> channel_;
  object_serial serial_ = next_serial();
  std::shared_ptr<ibv_cq> native_;
  std::vector<sink_slot> slots_;
  std::vector<std::uint16_t> free_slots_;
  std::vector<held_entries> held_;
  std::uint32_t unreserved_;
  unsigned unacknowledged_ = 0;
  bool armed_ = false;
  bool retired_ = false;  // Takes no new reservations.
  bool failed_ = false;
  // A completion was lost. Completions are matched by order, so no later one can be used.
  bool has_gap_ = false;
};

}  // namespace rdmasio::detail
