#pragma once

#include <memory>
#include <rdmasio/connection.hpp>
#include <rdmasio/stream.hpp>

#include "cm/handshake_codec.hpp"
#include "stream/stream_protocol.hpp"
#include "transport/connection_resources.hpp"
#include "transport/growing_buffer.hpp"
#include "transport/socket_protocol.hpp"
#include "verbs/queue_pair.hpp"

namespace rdmasio::detail {

const handshake_codec& stream_codec() noexcept;

/// Joins a `stream_protocol` to a QP: it owns the two rings, turns completions into words, and
/// turns words into work requests.
class stream_link {
 public:
  static constexpr std::size_t largest_buffer = std::size_t{256} << 20U;

  static connection_options connection_options_for(const stream_options& options);

  /// `owner` is deferred when a ring should change its size, which `resize` then does.
  stream_link(queue_pair& queues, deferred_task& owner, const stream_options& options) noexcept;

  /// A buffer grows to `size` at most. It also starts no larger if `may_resize`, which holds only
  /// before the regions are planned.
  void limit_buffer(buffer_side side, std::size_t size, bool may_resize) noexcept;
  [[nodiscard]] std::size_t buffer_limit(buffer_side side) const noexcept;
  [[nodiscard]] std::size_t window_size(buffer_side side) const noexcept;

  [[nodiscard]] region_plans plan_regions() const;
  void take_regions(connection_regions regions);
  [[nodiscard]] private_bytes hello(const connection_info& info) const;

  /// Starts the protocol. Returns whether the peer has our extension.
  bool negotiate(const connection_info& info);
  void forget() noexcept;

  bool take_arrivals();

  /// A small write that comes alone goes straight from the caller's buffer.
  [[nodiscard]] bool can_send_alone(std::size_t size) const noexcept {
    return !sends_words_ && protocol().can_bypass_ring(size) && queues_.chain().can_post_now(size);
  }
  void send_alone(asio::const_buffer bytes) {
    queues_.chain().write_now(protocol().bypass_ring(bytes.size()),
                              static_cast<std::uint32_t>(bytes.size()), bytes);
    queues_.count_sent(bytes.size());
    last_data_number_ = queues_.submitted_sends();
  }

  /// Posts the words that are due, as far as the send queue has room.
  void post_words();

  /// Posts a write that the peer's application does not see.
  void ping_device();

  /// Frees the bytes of the send ring that the device has finished with.
  void release_finished() noexcept {
    const std::uint64_t reached = queues_.reached_mark();
    // What went inline after the last zero-copy request is free as soon as that one is.
    protocol().release(reached == zero_copy_end_ ? protocol().total_sent() : reached);
  }

  /// If true, there is nothing to post, to release or to resize.
  [[nodiscard]] bool is_at_rest() const noexcept {
    return protocol().is_at_rest() && !send_growth_ && !receive_growth_;
  }

  /// A write has to wait.
  void note_full() noexcept;

  /// Grows the receive buffers if they are the limit, and moves to memory that has been grown or
  /// away from memory that is to be given back.
  void resize() {
    if (protocol().take_receive_limit()) [[unlikely]] {
      note_receive_limit();
    }
    if (send_growth_ || receive_growth_) [[unlikely]] {
      follow_growth();
    }
  }

  /// Only once the QP is gone. The receive ring stays for as long as it holds unread bytes.
  void release_rings() noexcept;

  [[nodiscard]] bool has_finished_data() const noexcept;

  /// Writes that follow each other are posted when this many bytes have gathered.
  [[nodiscard]] std::size_t batch_size() const noexcept { return batch_size_; }

  /// Only after `negotiate`.
  [[nodiscard]] stream_protocol& protocol() const noexcept {
    BOOST_ASSERT(protocol_ != nullptr);
    return *protocol_;
  }

 private:
  [[nodiscard]] stream_hello own_hello() const;
  void append_filler(std::optional<std::uint32_t> word);
  void note_receive_limit() noexcept;
  void note_limited(std::unique_ptr<growing_buffer>& growth, const std::uint64_t& total,
                    const growing_buffer::plan& sizes) noexcept;
  void follow_growth();
  void use_send_ring(const memory_region& grown) noexcept;

  queue_pair& queues_;
  deferred_task& owner_;
  std::unique_ptr<stream_protocol> protocol_;
  std::size_t send_size_;
  std::size_t receive_size_;
  std::size_t max_send_size_;
  std::size_t max_receive_size_;
  std::size_t batch_size_;
  memory_region outgoing_;              // The send ring, followed by the receive buffers for words.
  memory_region incoming_;              // The receive ring, followed by the target list.
  std::uint64_t zero_copy_end_ = 0;     // In the stream's bytes.
  std::uint64_t last_data_number_ = 0;  // In the send queue's requests.

  std::unique_ptr<growing_buffer> send_growth_;
  std::unique_ptr<growing_buffer> receive_growth_;
  memory_region grown_outgoing_;  // The send ring, unless it is empty.
  memory_region grown_incoming_;
  std::uint64_t first_ring_end_ = 0;  // The mark until which the device uses `outgoing_`.

  // On iWARP the rsocket protocol sends each word as a message, in place of immediate data.
  bool sends_words_ = false;

  // With the extension every word needs a credit, so receives can wait until credits are given.
  bool reposts_with_credits_ = false;
};

}  // namespace rdmasio::detail
