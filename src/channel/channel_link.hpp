#pragma once

#include <cstdint>

#include "channel/channel_protocol.hpp"
#include "verbs/queue_pair.hpp"
#include "verbs/work_chain.hpp"

namespace rdmasio::detail {

/// From this size on, a message in registered memory is sent without a copy. Below it, copying
/// takes less time than the round trip for which the send would otherwise wait.
inline constexpr std::size_t least_zero_copy_size = std::size_t{256} * 1024;

/// What the parts of a channel share.
struct channel_link {
  /// The most unfinished work requests. It bounds what a peer can make us queue by advertising
  /// credits while acknowledging nothing.
  static constexpr std::uint64_t longest_backlog = 4096;

  channel_link(queue_pair& pair, deferred_task& task, const channel_hello& own,
               const channel_hello& peer, std::uint32_t most_buffered)
      : queues(pair),
        owner(task),
        work(pair.chain()),
        protocol(own, peer),
        max_buffer_size(most_buffered) {}

  [[nodiscard]] io_engine& engine() const noexcept { return queues.engine(); }

  /// Whether work requests can be appended to the chain now.
  [[nodiscard]] bool is_up() const noexcept {
    return can_send && queues.unfinished_sends() < longest_backlog;
  }
  [[nodiscard]] bool may_send() const noexcept { return is_up() && protocol.may_send(); }

  /// Something cannot be sent now. That counts as a wait for credit if the peer is the reason.
  void note_waiting() noexcept {
    if (is_counting && protocol.has_run_out()) {
      queues.count_credit_wait(protocol.control().sent());
    }
  }

  /// Only a frame that is about messages or writes has to follow the application's earlier reads.
  void send(const control_frame& frame) {
    const frame_kind kind = frame.header.kind;
    const bool may_pass_reads =
        kind != frame_kind::offer && kind != frame_kind::flush && kind != frame_kind::close;
    std::memcpy(work.copied({.may_pass_reads = may_pass_reads}, frame.size()), &frame,
                frame.size());
  }

  [[nodiscard]] bool has_reached(std::uint64_t mark) const noexcept {
    return queues.reached_mark() >= mark;
  }

  queue_pair& queues;
  deferred_task& owner;  ///< It serves every part.
  work_chain work;
  channel_protocol protocol;
  std::uint64_t last_mark = 0;

  /// Counts of the reads and writes that later messages must follow: those that were started, and
  /// those before the first that is not fully posted.
  std::uint64_t ordered_started = 0;
  std::uint64_t ordered_posted = 0;

  std::uint32_t max_buffer_size;

  /// Whether the connection can send. `channel_core` updates it before any part sends.
  bool can_send = false;
};

}  // namespace rdmasio::detail
