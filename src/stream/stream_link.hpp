#pragma once

#include <memory>
#include <rdmasio/connection.hpp>
#include <rdmasio/stream.hpp>

#include "cm/handshake_codec.hpp"
#include "stream/stream_protocol.hpp"
#include "transport/connection_resources.hpp"
#include "verbs/queue_pair.hpp"

namespace rdmasio::detail {

const handshake_codec& stream_codec() noexcept;

/// Joins a `stream_protocol` to a QP: it owns the two rings, turns completions into words, and
/// turns words into work requests.
class stream_link {
 public:
  static connection_options connection_options_for(const stream_options& options);

  stream_link(queue_pair& queues, const stream_options& options) noexcept;

  [[nodiscard]] region_plans plan_regions() const;
  void take_regions(connection_regions regions);
  [[nodiscard]] private_bytes hello(const connection_info& info) const;

  /// Starts the protocol. Returns whether the peer has our extension.
  bool negotiate(const connection_info& info);
  void forget() noexcept;

  bool take_arrivals();

  /// Posts the words that are due, as far as the send queue has room.
  void post_words();

  /// Frees the bytes of the send ring that the device has finished with.
  void release_finished() noexcept {
    const std::uint64_t reached = queues_.reached_mark();
    // What went inline after the last zero-copy request is free as soon as that one is.
    protocol().release(reached == zero_copy_end_ ? protocol().total_sent() : reached);
  }

  /// Only once the QP is gone. The receive ring stays for as long as it holds unread bytes.
  void release_rings() noexcept;

  [[nodiscard]] bool has_finished_data() const noexcept;
  [[nodiscard]] std::size_t send_buffer_size() const noexcept { return send_size_; }

  /// Only after `negotiate`.
  [[nodiscard]] stream_protocol& protocol() const noexcept {
    BOOST_ASSERT(protocol_ != nullptr);
    return *protocol_;
  }

 private:
  [[nodiscard]] stream_hello own_hello() const;

  queue_pair& queues_;
  std::unique_ptr<stream_protocol> protocol_;
  std::size_t send_size_;
  std::size_t receive_size_;
  memory_region outgoing_;              // The send ring, followed by the receive buffers for words.
  memory_region incoming_;              // The receive ring, followed by the target list.
  std::uint64_t zero_copy_end_ = 0;     // In the stream's bytes.
  std::uint64_t last_data_number_ = 0;  // In the send queue's requests.

  // On iWARP the rsocket protocol sends each word as a message, in place of immediate data.
  bool sends_words_ = false;
};

}  // namespace rdmasio::detail
