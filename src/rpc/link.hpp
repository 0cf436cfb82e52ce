#pragma once

#include <chrono>
#include <memory>
#include <rdmasio/any_stream.hpp>
#include <variant>
#include <vector>

#include "core/deadline.hpp"
#include "rpc/channel_transport.hpp"
#include "rpc/exchange.hpp"
#include "rpc/protocol.hpp"

namespace rdmasio::detail::calls {

/// A socket on which the hellos have been exchanged.
using connected = std::variant<channel*, any_stream*>;

/// Completes `op` with `cause`, which may be a success.
void complete_with(io_engine& engine, operation& op, diagnostics cause) noexcept;

/// What the two ends of a connection have in common. It reads and checks frames, moves large
/// bodies, and decides whose frame goes next. It runs on the engine, and needs its lock.
///
/// An exchange is driven by its state: whatever changes that has `step` called for it, which does
/// all that can be done, and puts it in line if it has a frame for which there is no room.
class link : private deferred_task {
 public:
  link(const link&) = delete;
  link& operator=(const link&) = delete;
  ~link() override = default;

  /// Lets go of the socket and of the application's memory, and closes every exchange. A `cause`
  /// that is clear, `eof` or `operation_aborted` leaves the socket to be closed in order, if it
  /// can.
  void end(diagnostics cause) noexcept;

  [[nodiscard]] bool has_ended() const noexcept { return transport_ == nullptr; }
  [[nodiscard]] const diagnostics& ending() const noexcept { return ending_; }
  [[nodiscard]] bool has_failed() const noexcept;

 protected:
  /// It ends the connection if the peer keeps it waiting for `patience` without progress.
  link(io_engine& engine, side own, connected socket, protocol rules,
       std::chrono::milliseconds patience);

  /// A frame that the protocol has accepted. It has the exchange, unless it is a `call` or
  /// `goodbye`. The kinds that both sides treat alike do not come here.
  virtual void on_frame(const frame& next, exchange* of, std::span<const std::byte> body) = 0;

  /// This side's part of `step`. It may `release` the exchange, and must not throw once the link
  /// has ended.
  virtual void advance(exchange& each) = 0;

  /// Writes a frame of no exchange that is open, if there is one.
  virtual bool write_next() = 0;

  /// Called after each run of the task, when all input has been read.
  virtual void after_run() = 0;
  /// The link is ending, and `each` still has its slot.
  virtual void on_unanswered(exchange& /*each*/) noexcept {}

  virtual void on_ended() noexcept = 0;

  /// What has happened since the last check on the peer.
  struct progress {
    bool has_read = false;
    bool has_written = false;
    bool has_transferred = false;  ///< A large body has moved, or has begun to wait for the peer.
  };

  /// What the peer is keeping this side waiting for.
  struct wait {
    std::string_view failure{};  ///< Empty if there is nothing.
    bool has_progressed = false;
    std::size_t periods = 1;  ///< How many times the patience it may take without progress.
  };

  [[nodiscard]] virtual wait awaited(const progress& seen) const noexcept = 0;

  /// Whether any frame may need the application's memory, so that the task must not run in the
  /// background.
  [[nodiscard]] virtual bool needs_context() const noexcept { return false; }

  /// Runs `action` unless the link has ended, and ends it if that throws.
  template <class Action>
  void or_end(Action&& action) noexcept {
    try {
      if (!has_ended()) {
        std::forward<Action>(action)();
      }
    } catch (const std::exception&) {
      end_for_current_failure();
    }
  }

  void run_later() { engine_.defer(*this); }
  void step(exchange& each);
  void step_later(exchange& each);

  /// Whether the application's memory may be touched now. If not, `each` gets a step when it may.
  bool may_touch(exchange& each);

  /// Whether a frame can be written now. If not, `each` gets a step when one can.
  bool may_write(exchange& each);

  /// Takes `next.body_size` bytes from `body`.
  void write(const frame& next, outgoing_body* body = nullptr);
  void read_frames();

  /// Writes what waits, for as long as there is room.
  void write_frames();

  /// Gives `each` the slot, and makes it this link's until `release`.
  void open(exchange& each, std::uint16_t slot);
  void close(exchange& each) noexcept;
  static void release(exchange& each) noexcept;

  void start_output(exchange& each, bool may_offer);
  void stop_output(exchange& each);
  void stop_input(exchange& each);
  [[nodiscard]] bool can_read_offer(const exchange& each) const noexcept;

  /// Call it when a large body begins to wait for the peer.
  void await_transfer();

  [[nodiscard]] frame_transport& transport() const noexcept { return *transport_; }
  [[nodiscard]] const protocol& rules() const noexcept { return protocol_; }
  [[nodiscard]] const tagged_list<exchange, of_link>& exchanges() const noexcept { return all_; }
  [[nodiscard]] tagged_list<exchange, of_link>& exchanges() noexcept { return all_; }
  [[nodiscard]] bool has_output() const noexcept;

 private:
  struct resumption final : deferred_task {
    explicit resumption(link& of) noexcept : owner(of) {}
    void run_deferred() override { owner.run_later(); }

    link& owner;
  };

  void run_deferred() final;
  void run();
  void end_for_current_failure() noexcept;
  bool take_frame(std::span<const std::byte> bytes);
  void advance_input(exchange& each);
  void advance_output(exchange& each);
  void offer(exchange& each);
  void write_data(exchange& each);
  void watch_peer();
  void check_on_peer();

  io_engine& engine_;
  side own_;
  protocol protocol_;
  std::unique_ptr<frame_transport> transport_;
  diagnostics ending_;
  resumption resumption_{*this};

  std::vector<exchange*> by_slot_;
  tagged_list<exchange, of_link> all_;
  tagged_list<exchange, due_for_step> due_;
  tagged_list<exchange, due_for_step> due_in_context_;
  tagged_list<exchange, blocked_on_output> blocked_;
  tagged_list<exchange, sending_data> sending_;
  const exchange* has_turn_ = nullptr;
  std::size_t written_since_data_ = 0;

  std::chrono::milliseconds patience_;
  deadline stall_timer_;
  progress progress_;
  std::size_t stalled_periods_ = 0;
  bool is_check_due_ = false;
};

}  // namespace rdmasio::detail::calls
