#pragma once

#include <boost/container/small_vector.hpp>
#include <span>

#include "channel/channel_link.hpp"
#include "channel/frame_pool.hpp"
#include "verbs/node_pool.hpp"

namespace rdmasio::detail {

inline asio::const_buffer bytes_of(asio::const_buffer buffer) noexcept { return buffer; }
inline asio::const_buffer bytes_of(const memory_slice& slice) noexcept { return slice.buffer(); }

/// The sending half of a channel. Eager messages are batched in one open frame. A large message is
/// offered, and blocks later ones until the peer has pulled it.
class outbox {
 public:
  using send_operation = operation_for<std::size_t>;

  outbox(channel_link& link, std::shared_ptr<frame_pool> frames, deferred_task& owner);
  outbox(const outbox&) = delete;
  outbox& operator=(const outbox&) = delete;
  ~outbox() = default;

  /// `Piece` is a buffer or a slice. `is_alone` means that the caller flushes right after this
  /// message, so it need not wait for others to share its frame.
  template <class Piece>
  void send(send_operation& op, std::span<const Piece> pieces, std::size_t size, bool is_alone) {
    std::byte* const place = waiting_.empty() ? find_place(size, is_alone) : nullptr;
    if (place != nullptr) {
      gather(place, pieces);
      op.results = {size};
      link_.engine().complete(op);
      return;
    }
    entry& added = pool_.take();
    try {
      for (const Piece& each : pieces) {
        added.pieces.emplace_back(each);
      }
    } catch (...) {
      recycle(added);
      throw;
    }
    added.op = &op;
    added.size = size;
    waiting_.push(added);
  }

  /// Appends what can be sent to the link's work chain, and completes the finished sends.
  void serve() {
    if (!is_drained() || !finishing_.empty() || owes_withdrawal_) {
      serve_all();
    }
  }

  /// These are for `socket_protocol`'s cancelling. The first returns whether `op` is here. A send
  /// stays pending while the device reads its memory.
  bool cancel(operation& op);
  bool cancel_all();

  /// Completes every send. Call when the QP is gone.
  void fail_all(const error_code& cause);

  /// Whether a frame holds messages whose sends have completed, but is not posted yet.
  [[nodiscard]] bool has_open_frame() const noexcept { return frame_count_ != 0; }
  [[nodiscard]] bool has_waiting() const noexcept { return !waiting_.empty(); }
  [[nodiscard]] bool is_drained() const noexcept { return !has_open_frame() && waiting_.empty(); }
  [[nodiscard]] bool has_lost_message() const noexcept { return has_lost_message_; }

 private:
  struct piece {
    explicit piece(asio::const_buffer unregistered) : bytes(unregistered) {}
    explicit piece(const memory_slice& slice) : bytes(slice.buffer()), region(slice) {}

    asio::const_buffer bytes;
    memory_slice region;
  };

  struct entry : queue_hook, wait_hook {
    send_operation* op = nullptr;
    boost::container::small_vector<piece, 2> pieces;
    std::size_t size = 0;
    // Earlier pieces are sent, and this one is trimmed to its unsent bytes.
    std::size_t next_piece = 0;
    std::uint64_t zero_copy_end = 0;  // The mark until which the device uses the caller's memory.
  };

  template <class Piece>
  static void gather(std::byte* place, std::span<const Piece> pieces) noexcept {
    for (const Piece& each : pieces) {
      const asio::const_buffer bytes = bytes_of(each);
      place = std::copy_n(static_cast<const std::byte*>(bytes.data()), bytes.size(), place);
    }
  }

  /// Where an eager message's bytes go, or null if it has to wait or is large.
  std::byte* find_place(std::size_t size, bool is_alone);
  void serve_all();
  bool flush();
  bool settle_withdrawal();
  bool advance(entry& first);
  bool advance_large(entry& first);
  bool push_fragment(entry& from, std::uint32_t most);
  bool push_write(entry& from, std::uint32_t most);
  void send_frame(const memory_slice& buffer, std::size_t size);
  std::uint64_t next_mark();
  [[nodiscard]] bool can_post_zero_copy() const noexcept;
  static void copy_out(entry& from, std::byte* place, std::size_t size) noexcept;
  void withdraw(entry& unsent);
  void retire_first(const error_code& outcome);
  void finish(entry& done, const error_code& outcome);
  void recycle(entry& unused) noexcept;

  channel_link& link_;
  std::shared_ptr<frame_pool> frame_pool_;
  frame_pool::waiter waiter_;
  node_pool<entry>& pool_;
  operation_queue<entry> waiting_;
  // Sends that are fully posted or have failed, while the device still uses their memory.
  operation_queue<entry> finishing_;

  memory_slice frame_;
  std::size_t frame_end_ = 0;
  std::uint32_t frame_count_ = 0;
  bool first_is_offered_ = false;
  bool owes_withdrawal_ = false;
  bool has_lost_message_ = false;
};

}  // namespace rdmasio::detail
