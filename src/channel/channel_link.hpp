#pragma once

#include <cstdint>

#include "channel/channel_protocol.hpp"
#include "verbs/queue_pair.hpp"
#include "verbs/work_chain.hpp"

namespace rdmasio::detail {

/// What the sending and the receiving half of a channel share.
struct channel_link {
  /// The most unfinished work requests. It bounds what a peer can make us queue by advertising
  /// credits while acknowledging nothing.
  static constexpr std::uint64_t longest_backlog = 4096;

  channel_link(queue_pair& pair, const channel_hello& own, const channel_hello& peer)
      : queues(pair), work(pair.chain()), protocol(own, peer) {}

  [[nodiscard]] io_engine& engine() const noexcept { return queues.engine(); }

  /// Whether work requests can be appended to the chain now.
  [[nodiscard]] bool is_up() const noexcept {
    return can_send && queues.unfinished_sends() < longest_backlog;
  }
  [[nodiscard]] bool may_send() const noexcept { return is_up() && protocol.may_send(); }

  void send(const control_frame& frame) {
    const frame_kind kind = frame.header.kind;
    const bool may_pass_reads =
        kind == frame_kind::credit || kind == frame_kind::ping || kind == frame_kind::pong;
    std::memcpy(work.copied({.may_pass_reads = may_pass_reads}, frame.size()), &frame,
                frame.size());
  }

  [[nodiscard]] bool has_reached(std::uint64_t mark) const noexcept {
    return queues.reached_mark() >= mark;
  }

  queue_pair& queues;
  work_chain work;
  channel_protocol protocol;
  std::uint64_t last_mark = 0;
  /// Whether the connection can send. `channel_core` updates it before either half sends.
  bool can_send = false;
};

}  // namespace rdmasio::detail
