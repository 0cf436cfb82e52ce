#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "stream/byte_ring.hpp"
#include "stream/receive_buffers.hpp"
#include "stream/stream_hello.hpp"
#include "transport/control_protocol.hpp"
#include "transport/credit_window.hpp"

namespace rdmasio::detail {

/// One end of the rsocket stream protocol and of our extension; see docs/wire-stream.md. It does no
/// I/O: words go in through `on_word`, and come out of `next_word`.
class stream_protocol {
 public:
  static constexpr std::size_t slot_count = 2;
  static constexpr std::size_t target_list_size = slot_count * stream_hello::slot_size;

  /// Receives posted beyond the credit window, for an rsocket peer's words that need no credit.
  static constexpr std::uint16_t spare_receives = 16;

  /// The most bytes in one RDMA write, and in one `write` to a grown ring. The peer can so begin to
  /// read, and the ring to refill, long before a large window has passed.
  static constexpr std::size_t largest_piece = std::size_t{64} * 1024;

  /// The memory to start with. The peer writes into `incoming` and `target_list`. Each half of
  /// `incoming` is one buffer.
  struct memory {
    std::span<std::byte> outgoing;
    std::span<std::byte> incoming;
    std::span<std::byte, target_list_size> target_list;
  };

  /// A word to send, and the payload to RDMA-write to `target` before it.
  struct outgoing_word {
    std::uint32_t word = 0;
    std::span<const std::byte> payload{};  ///< Valid until the next word, unless it `is_data`.
    remote_buffer target{};
    bool is_data = false;
  };

  /// `own` is the hello that we sent, which describes `buffers`.
  stream_protocol(const memory& buffers, const stream_hello& own, const stream_hello& peer,
                  bool is_iwarp);

  /// `written` is the length of the write that carried the word, if the transport reports it.
  /// Returns the bytes of data that it announces. Throws `protocol_error`.
  std::uint32_t on_word(std::uint32_t word, std::optional<std::uint32_t> written);

  /// The next word to send, which then counts as sent. A data payload stays in use until `release`.
  std::optional<outgoing_word> next_word(bool has_room_for_data);

  /// A payload and a target that change nothing at the peer: the key of our last advertisement,
  /// over itself. It takes the place of an empty write, which some RoCE networks drop.
  [[nodiscard]] outgoing_word filler() const noexcept;

  /// Whether `size` bytes can go as they are, past the send ring. They must not fill the buffer.
  [[nodiscard]] bool can_bypass_ring(std::size_t size) const noexcept {
    return outgoing_.size() == 0 && is_extended_ && credits_.has_spare() && target_count_ != 0 &&
           size < targets_[0].size;
  }

  /// Counts them as sent and released, and returns their target. Their word is `size`.
  remote_buffer bypass_ring(std::size_t size) noexcept {
    BOOST_ASSERT(can_bypass_ring(size));
    remote_buffer& target = targets_[0];
    credits_.spend();
    control_.count_sent();
    released_ = sent_ += size;
    target.size -= size;
    return {std::exchange(target.address, target.address + size), size, target.key};
  }

  /// Whether `word` gives the peer credits. The receives for them must be posted before it is sent.
  static bool is_credit(std::uint32_t word) noexcept;

  /// A cheap check: if true, `next_word` has nothing to return.
  [[nodiscard]] bool is_idle() const noexcept {
    return unsent() == 0 && !has_free_buffer() && !credits_.is_update_due() && !owes_shutdown() &&
           control_.is_idle() && recall_ != recall::due && !owes_buffers_;
  }

  /// Whether data is unsent for lack of a credit, or of a buffer at the peer.
  [[nodiscard]] bool waits_for_peer() const noexcept {
    return unsent() != 0 && (target_count_ == 0 || !credits_.has_spare());
  }

  [[nodiscard]] bool is_at_rest() const noexcept {
    return outgoing_.size() == 0 && !peer_ran_out_ && is_idle();
  }

  /// Frees the first `total` bytes of the stream, which the device has finished with. A total that
  /// was already released is ignored.
  void release(std::uint64_t total) noexcept;

  std::size_t write(boost::asio::const_buffer bytes) noexcept {
    return outgoing_.put(has_grown_ring_ ? boost::asio::buffer(bytes, writable()) : bytes);
  }
  std::size_t read(boost::asio::mutable_buffer bytes) noexcept {
    const std::size_t count = incoming_.take(bytes);
    consumed_ += count;
    return count;
  }

  [[nodiscard]] std::size_t peek(std::span<const boost::asio::mutable_buffer> to) const noexcept {
    return incoming_.peek(to);
  }

  void shut_down_output() noexcept;
  void drop_input() noexcept;

  [[nodiscard]] std::size_t readable() const noexcept { return incoming_.unread(); }
  [[nodiscard]] std::size_t writable() const noexcept;
  [[nodiscard]] std::size_t unsent() const noexcept { return outgoing_.size() - in_flight(); }
  [[nodiscard]] const std::uint64_t& total_sent() const noexcept { return sent_; }
  [[nodiscard]] const std::uint64_t& total_read() const noexcept { return consumed_; }

  /// Grows when data is sent, when the device finishes it, and when the peer says that it reads.
  [[nodiscard]] std::uint64_t delivery_progress() const noexcept {
    return sent_ + released_ + reading_reports_;
  }

  [[nodiscard]] bool is_shut_down() const noexcept { return output_ != output::open; }
  [[nodiscard]] bool owes_shutdown() const noexcept { return output_ == output::finishing; }

  /// Whether nothing more will become readable.
  [[nodiscard]] bool input_has_ended() const noexcept { return peer_is_done_ || drops_input_; }
  [[nodiscard]] bool accepts_writes() const noexcept {
    return output_ == output::open && !control_.peer_has_closed();
  }

  /// Whether reading has freed a buffer that should be advertised to the peer.
  [[nodiscard]] bool has_free_buffer() const noexcept {
    return incoming_.has_free() && !peer_is_done_ && recall_ == recall::none;
  }

  // ---- Growing and shrinking ----

  /// Whether the send ring is full of bytes in flight, and not of bytes that wait for the peer.
  [[nodiscard]] bool is_send_ring_the_limit() const noexcept {
    return outgoing_.room() == 0 && in_flight() >= unsent();
  }

  /// Goes on in `ring`, which the device must have finished with, and leaves the bytes in flight
  /// where they are. If the unsent bytes do not fit, it returns false and limits writes until they
  /// do.
  bool use_send_ring(std::span<std::byte> ring) noexcept;

  /// Whether the peer has used up its buffers, and the application has then read everything. It is
  /// true once each time. Never with a peer that cannot give buffers back.
  bool take_receive_limit() noexcept {
    return peer_ran_out_ && readable() == 0 && std::exchange(peer_ran_out_, false);
  }

  /// Later advertisements come from `grown`. If that is empty they come from the first memory, and
  /// the peer is asked to give back any other.
  void use_receive_memory(receive_buffers::memory grown);

  /// Lets go of grown receive memory, and keeps what is unread in it.
  void on_disconnected();

  [[nodiscard]] control_protocol& control() noexcept { return control_; }

 private:
  enum class output : std::uint8_t { open, finishing, finished };
  enum class recall : std::uint8_t { none, due, sent };

  [[nodiscard]] std::size_t in_flight() const noexcept { return sent_ - released_; }

  std::uint32_t on_data(std::uint32_t size, std::optional<std::uint32_t> written);
  void on_credit(std::uint32_t value, std::optional<std::uint32_t> written);
  void on_control(std::uint32_t value);
  bool take_advertisement();
  void close_if_rsocket_is_done() noexcept;

  std::optional<outgoing_word> next_extended_word(bool has_room_for_data);
  std::optional<outgoing_word> next_rsocket_word(bool has_room_for_data);
  void note_advertisement(const remote_buffer& buffer) noexcept;
  [[nodiscard]] remote_buffer last_slot() const noexcept;
  outgoing_word credit_word(bool advertises);
  outgoing_word data_word();
  [[nodiscard]] bool has_data_to_send() const noexcept {
    return unsent() != 0 && target_count_ != 0 && !control_.peer_has_closed();
  }
  bool take_shutdown() noexcept;
  std::optional<std::uint32_t> take_recall_value() noexcept;
  void note_peer_done();

  byte_ring outgoing_;
  std::size_t first_ring_size_;
  std::uint64_t sent_ = 0;
  std::uint64_t released_ = 0;
  std::array<remote_buffer, slot_count> targets_;  // What is left of the peer's buffers.
  std::size_t target_count_ = 1;
  std::span<std::byte, target_list_size> target_list_;
  std::size_t next_own_slot_ = 1;

  receive_buffers incoming_;
  std::uint64_t consumed_ = 0;
  std::uint64_t consumed_at_pong_ = 0;
  std::uint64_t reading_reports_ = 0;  // From the peer.
  remote_buffer peer_list_;
  std::array<std::byte, stream_hello::slot_size> advertisement_{};  // The last one.

  credit_window credits_;
  control_protocol control_;
  std::uint16_t unused_credits_;
  output output_ = output::open;
  recall recall_ = recall::none;
  bool is_extended_;
  bool has_recall_;
  bool swaps_slots_;
  bool peer_is_done_ = false;
  bool drops_input_ = false;
  bool has_grown_ring_ = false;
  bool waits_to_shrink_ring_ = false;
  bool owes_buffers_ = false;  // The peer has recalled them.
  bool peer_ran_out_ = false;
};

}  // namespace rdmasio::detail
