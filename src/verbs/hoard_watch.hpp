#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "core/deadline.hpp"
#include "core/tagged_list.hpp"

namespace rdmasio::detail {

/// Keeps messages that one application does not receive from using up an SRQ that others need.
///
/// An SRQ cannot slow one sender down and let the others pass. So it gets those buffers back a few
/// at a time, which gives every sender a chance, and only while another connection wants a message.
class hoard_watch {
 public:
  /// A `connection` that uses the SRQ, or has ended with messages in its buffers.
  class holder : public tagged_hook<holder> {
   public:
    virtual ~holder() = default;

    /// Whether a message that the application has not received is in a shared buffer.
    [[nodiscard]] virtual bool holds_buffers() const noexcept = 0;

    /// These tell of the time since they were last called: whether the application has asked for a
    /// message in vain, and whether it has received none.
    virtual bool take_demand() noexcept = 0;
    virtual bool take_stall() noexcept = 0;

    /// Moves up to `count` messages to the heap. If it has too many there already, it ends the
    /// connection if it `may_end`, and otherwise does nothing.
    virtual void park(std::size_t count, bool may_end) noexcept = 0;

   private:
    friend hoard_watch;

    std::uint32_t stalled_ticks_ = 0;
  };

  /// `on_tick` must call `relieve` again if the SRQ is still short.
  hoard_watch(io_engine& engine, bool senders_retry, std::function<void()> on_tick)
      : engine_(engine), on_tick_(std::move(on_tick)), senders_retry_(senders_retry) {}

  void add(holder& joining) noexcept { holders_.push_back(joining); }

  /// The SRQ is short of buffers. This may free some, now or later.
  void relieve() noexcept;

 private:
  void park_the_stalled() noexcept;

  io_engine& engine_;
  std::function<void()> on_tick_;
  tagged_list<holder> holders_;
  deadline timer_;
  bool senders_retry_;
};

}  // namespace rdmasio::detail
