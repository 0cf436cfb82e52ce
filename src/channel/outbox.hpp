#pragma once

#include <array>
#include <span>
#include <vector>

#include "channel/channel_link.hpp"
#include "channel/frame_writer.hpp"
#include "channel/outgoing_message.hpp"
#include "verbs/node_pool.hpp"

namespace rdmasio::detail {

inline asio::const_buffer bytes_of(asio::const_buffer buffer) noexcept { return buffer; }
inline asio::const_buffer bytes_of(const memory_slice& slice) noexcept { return slice.buffer(); }

/// The sending half of a channel. Messages go in order, as records in frames: small ones share a
/// frame, and large ones span several. A large one in registered memory may instead be offered for
/// the peer to read. Only further offers follow one that is open.
class outbox {
 public:
  using send_operation = operation_for<std::size_t>;

  outbox(channel_link& link, std::shared_ptr<frame_pool> frames);
  outbox(const outbox&) = delete;
  outbox& operator=(const outbox&) = delete;
  ~outbox() = default;

  /// A message that comes alone and fits inline is posted without a buffer.
  [[nodiscard]] bool can_send_alone(std::size_t size) const noexcept {
    return link_.work.can_post_now(frame_overhead + size) && !writer_.is_open() && link_.can_send &&
           link_.protocol.may_send() && is_turn_of(size);
  }
  template <class Piece>
  void send_alone(std::span<const Piece> pieces, std::size_t size) {
    std::array<std::byte, max_unregistered_size> frame;
    charge(size);
    const frame_header header = link_.protocol.data(frame_kind::messages, 1);
    std::memcpy(frame.data(), &header, sizeof header);
    gather(record::begin_at(frame.data() + sizeof header, size), pieces);
    link_.work.send_now({frame.data(), frame_overhead + size});
  }

  /// Puts a small message into a frame at once if it can. `Piece` is a buffer or a slice.
  /// `is_alone` means that the caller flushes right after this message, so it need not wait for
  /// others to share its frame.
  template <class Piece>
  bool try_send(send_operation& op, std::span<const Piece> pieces, std::size_t size,
                bool is_alone) {
    std::byte* const place = find_place(size, is_alone);
    if (place == nullptr) {
      return false;
    }
    gather(place, pieces);
    op.results = {size};
    link_.engine().complete(op);
    return true;
  }

  /// Queues a message of any size.
  template <class Piece>
  outgoing_message& add(send_operation& op, std::span<const Piece> pieces, std::size_t size) {
    outgoing_message& added = pool_.take();
    try {
      for (const Piece& each : pieces) {
        if (each.size() != 0) {
          added.sources.emplace_back(each);
        }
      }
    } catch (...) {
      recycle(added);
      throw;
    }
    enqueue(added, op, size, std::is_same_v<Piece, memory_slice>);
    return added;
  }

  // ---- For a protocol on top of the channel ----

  /// Moves what is left of a waiting send from unregistered memory to `store`, which must then stay
  /// as it is until the send completes.
  void copy_rest(const operation& op, std::vector<std::byte>& store);

  /// Lets the peer read `slices`, through windows that are used again. Returns none if the memory
  /// can have no window, or if windows or locked memory are short.
  offer_windows expose(std::span<const memory_slice> slices);

  /// Takes the windows, and completes `op` once they are closed.
  void retract(send_operation& op, offer_windows& windows);

  // ---- For `channel_core` ----

  /// Appends what can be sent to the link's work chain, and completes the finished sends. The last
  /// frame stays open.
  void serve() {
    if (has_waiting() || !finishing_.empty() || owes_abandonment_) {
      serve_all();
    }
  }

  /// Returns true if no frame is open afterwards.
  bool flush() { return writer_.flush(); }

  /// `answer` is `taken`, `declined` or `pull`.
  void on_answer(frame_kind answer, std::uint32_t offer) noexcept;

  /// These are for `socket_protocol`'s cancelling. The first returns whether `op` is here. A send
  /// stays pending while a device may read its memory.
  bool cancel(operation& op, asio::cancellation_type type);
  void cancel_all();
  [[nodiscard]] bool has_cancelled() const noexcept { return cancelled_ != 0; }

  /// Whether a window is open on memory that the library did not allocate.
  [[nodiscard]] bool exposes_borrowed_memory() const noexcept;

  /// Completes every send. Call when the QP is gone.
  void fail_all(const error_code& cause);

  /// Whether a frame holds messages whose sends have completed, but is not posted yet.
  [[nodiscard]] bool has_open_frame() const noexcept { return writer_.is_open(); }
  [[nodiscard]] bool is_busy() const noexcept { return writer_.is_busy(); }
  [[nodiscard]] bool has_waiting() const noexcept { return !waiting_.empty() || !offered_.empty(); }
  [[nodiscard]] bool is_drained() const noexcept { return !has_open_frame() && !has_waiting(); }

  /// Whether a message would be lost, or has been, if the peer took no more.
  [[nodiscard]] bool has_undelivered() const noexcept;

  /// Whether the peer has yet to say that its application took a send that has completed.
  [[nodiscard]] bool has_unconfirmed() const noexcept {
    const byte_budget& budget = link_.protocol.send_budget();
    return confirmed_at_ - budget.released() - 1 < budget.held();
  }

 private:
  using queue = operation_queue<outgoing_message>;
  using stage = outgoing_message::stage;
  using bindable_regions =
      boost::container::static_vector<std::shared_ptr<ibv_mr>, most_offer_ranges>;

  template <class Piece>
  static void gather(std::byte* place, std::span<const Piece> pieces) noexcept {
    for (const Piece& each : pieces) {
      const asio::const_buffer bytes = bytes_of(each);
      place = std::copy_n(static_cast<const std::byte*>(bytes.data()), bytes.size(), place);
    }
  }

  /// Whether nothing has to go before a new message, and the budget has room for all of it.
  [[nodiscard]] bool is_turn_of(std::size_t size) const noexcept {
    return !has_waiting() && size + message_overhead <= link_.protocol.send_budget().left() &&
           !owes_abandonment_ && link_.ordered_posted == link_.ordered_started;
  }
  void charge(std::size_t size) noexcept {
    link_.protocol.send_budget().charge(size + message_overhead);
    link_.queues.count_sent(size);
    note_sent();
  }

  /// Where all of a message's bytes go, or null if it has to wait or be split.
  std::byte* find_place(std::size_t size, bool is_alone);
  void enqueue(outgoing_message& added, send_operation& op, std::size_t size, bool is_registered);
  void note_sent() noexcept { confirmed_at_ = link_.protocol.send_budget().charged(); }
  void serve_all();
  bool settle_abandonment();
  bool advance(outgoing_message& first);
  bool begin_record(outgoing_message& first);
  bool open_frame(outgoing_message& from, frame_kind kind);
  bool write_bytes(outgoing_message& from, frame_kind kind);
  bool finish_frame();
  bindable_regions prepare_windows(std::span<const memory_slice> slices) noexcept;
  void bind_windows(std::span<const memory_slice> slices, bindable_regions regions,
                    offer_windows& bound);
  void invalidate_windows(outgoing_message& of);
  bool offer(outgoing_message& first);
  void advance_offer(outgoing_message& offered);
  void withdraw(queue& from, outgoing_message& cancelled);
  void retire(queue& from, outgoing_message& done, const error_code& outcome);
  void finish(outgoing_message& done, const error_code& outcome);
  void recycle(outgoing_message& unused) noexcept;

  channel_link& link_;
  frame_writer writer_;
  node_pool<outgoing_message>& pool_;
  queue waiting_;
  queue offered_;
  // Sends that are fully posted or have failed, while the device still uses their memory.
  queue finishing_;
  std::vector<window_state::pointer> spare_windows_;

  std::uint32_t confirmed_at_ = 0;  // The peer releases this much by taking every completed send.
  std::uint32_t cancelled_ = 0;
  bool owes_abandonment_ = false;
  bool has_lost_message_ = false;
};

}  // namespace rdmasio::detail
