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

  /// Takes the first completion, and as many after it as are its own too; returns how many. It
  /// must neither poll nor give up a seat: leave that to a chore.
  virtual std::size_t on_completions(std::span<const ibv_wc> completions) = 0;
};

/// A completion queue that the queue pairs of one device share on one loop.
class completion_queue final : public poller, private device_listener {
 public:
  /// Room for all the completions of one queue pair.
  class reservation {
   public:
    /// Finds a queue with room for `entries`, or makes one.
    reservation(io_engine& engine, const std::shared_ptr<device_state>& device,
                std::uint32_t entries, completion_sink& sink);
    reservation(const reservation&) = delete;
    reservation& operator=(const reservation&) = delete;
    ~reservation();

    [[nodiscard]] completion_queue& queue() const noexcept { return *queue_; }

    /// Keeps the room taken after the seat has gone, for as long as `user` exists.
    void keep_for(std::weak_ptr<void> user) noexcept { user_ = std::move(user); }

    /// The upper half of every `wr_id`; the lower half is the sink's own.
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

  /// The same, when a queue pair has just entered the error state.
  void drain_after_flush();

  [[nodiscard]] const std::shared_ptr<ibv_cq>& native() const noexcept { return native_; }
  [[nodiscard]] bool is_retired() const noexcept { return retired_; }
  [[nodiscard]] bool has_failed() const noexcept { return failed_; }
  [[nodiscard]] object_serial serial() const noexcept { return serial_; }
  [[nodiscard]] device_watch& events() const noexcept;

 private:
  friend completion_channel;

  struct place {
    completion_sink* sink = nullptr;
    std::uint32_t tag = 0;  // Generation, then index: a destroyed pair can leave stale entries.
  };

  struct kept_room {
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
  std::vector<place> places_;
  std::vector<std::uint16_t> free_places_;
  std::vector<kept_room> kept_;
  std::uint32_t room_;
  unsigned unacknowledged_ = 0;
  bool armed_ = false;
  bool retired_ = false;  // It seats nobody new.
  bool failed_ = false;
  bool has_gap_ = false;  // Completions are matched by order, so none counts after a lost one.
};

}  // namespace rdmasio::detail
