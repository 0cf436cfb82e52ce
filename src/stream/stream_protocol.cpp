#include "stream/stream_protocol.hpp"

#include <atomic>
#include <boost/assert.hpp>
#include <boost/endian/conversion.hpp>
#include <cstring>
#include <limits>
#include <utility>

namespace rdmasio::detail {
namespace {

enum class word_type : std::uint8_t { data = 0, credit = 4, control = 7 };

constexpr unsigned type_shift = 29;
constexpr std::uint32_t value_mask = (1U << type_shift) - 1;

constexpr std::uint32_t disconnect_value = 0;
constexpr std::uint32_t shutdown_value = 2;

// Used only by the extension.
constexpr std::uint32_t advertisement_bit = 1U << 16U;
constexpr std::uint32_t ping_value = 0x100;
constexpr std::uint32_t pong_value = 0x101;
constexpr std::uint32_t reading_value = 0x102;
constexpr std::uint32_t close_bit = 1U << 28U;
constexpr std::uint32_t left_unread_bit = 1U << 16U;

// Used only by version 2 of the extension.
constexpr std::uint32_t ran_out_bit = 1U << 28U;
constexpr std::uint32_t recall_value = 0x103;
constexpr std::uint32_t returned_value = 0x104;

/// A slot of a target list, in its owner's byte order.
struct slot {
  std::uint64_t address;
  std::uint32_t key;
  std::uint32_t size;
};

constexpr std::uint32_t make_word(word_type type, std::uint32_t value) {
  return (static_cast<std::uint32_t>(type) << type_shift) | value;
}

stream_protocol::outgoing_word control_word(std::uint32_t value) {
  return {.word = make_word(word_type::control, value)};
}

}  // namespace

stream_protocol::stream_protocol(const memory& buffers, const stream_hello& own,
                                 const stream_hello& peer, bool is_iwarp)
    : outgoing_(buffers.outgoing),
      first_ring_size_(buffers.outgoing.size()),
      targets_{peer.first_buffer},
      target_list_(buffers.target_list),
      incoming_({.bytes = buffers.incoming, .remote = own.first_buffer}),
      peer_list_(peer.target_list),
      credits_(own.credits, peer.credits),
      // An rsocket peer posts no receives for the words that need no credit, and iWARP has no RNR
      // retry, so some credits stay unused.
      unused_credits_(is_iwarp ? std::min<std::uint16_t>(spare_receives, peer.credits / 2) : 0),
      is_extended_(own.is_extended && peer.is_extended),
      has_recall_(is_extended_ && own.gives_buffers_back && peer.gives_buffers_back),
      swaps_slots_(peer.byte_order != std::endian::native) {
  BOOST_ASSERT(buffers.incoming.size() == 2 * own.first_buffer.size);
  note_advertisement(own.first_buffer);
}

bool stream_protocol::is_credit(std::uint32_t word) noexcept {
  return static_cast<word_type>(word >> type_shift) == word_type::credit;
}

std::uint32_t stream_protocol::on_word(std::uint32_t word, std::optional<std::uint32_t> written) {
  const auto type = static_cast<word_type>(word >> type_shift);
  if (is_extended_ || type == word_type::data) {
    credits_.count_arrival();
  }
  switch (type) {
    case word_type::data:
      return on_data(word & value_mask, written);
    case word_type::credit:
      on_credit(word & value_mask, written);
      return 0;
    case word_type::control:
      on_control(word & value_mask);
      return 0;
  }
  fail_protocol("the peer sent a word of an unknown type");
}

std::uint32_t stream_protocol::on_data(std::uint32_t size, std::optional<std::uint32_t> written) {
  if ((size & ran_out_bit) != 0 && has_recall_) [[unlikely]] {
    size &= ~ran_out_bit;
    peer_ran_out_ = !drops_input_;
  }
  if (peer_is_done_) {
    fail_protocol("the peer sent data after it had shut down");
  }
  // The write that carried the word may be the last of several, so `written` can be below `size`.
  if (size == 0 || size > incoming_.room() || written.value_or(0) > size) {
    fail_protocol("the peer announced data that is empty, or does not fit the buffer it was given");
  }
  incoming_.fill(size);
  control_.count_arrived();
  if (drops_input_) [[unlikely]] {
    drop_input();
  }
  return size;
}

void stream_protocol::on_credit(std::uint32_t value, std::optional<std::uint32_t> written) {
  credits_.raise_limit(static_cast<std::uint16_t>(value));
  if (!is_extended_ && !written) {
    while (take_advertisement()) {
    }
  } else if (is_extended_ ? (value & advertisement_bit) != 0 : written == stream_hello::slot_size) {
    if (!take_advertisement()) {
      fail_protocol("the peer advertised an empty buffer");
    }
  }
}

/// The peer can write the list at any time, so each field is read once, the length first.
bool stream_protocol::take_advertisement() {
  auto& shared = *reinterpret_cast<slot*>(target_list_.data() + (next_own_slot_ * sizeof(slot)));
  const std::uint32_t size = std::atomic_ref(shared.size).load(std::memory_order_acquire);
  if (size == 0) {
    return false;
  }
  const remote_buffer offered{std::atomic_ref(shared.address).load(std::memory_order_relaxed), size,
                              std::atomic_ref(shared.key).load(std::memory_order_relaxed)};
  std::atomic_ref(shared.size).store(0, std::memory_order_relaxed);
  if (target_count_ == slot_count) {
    fail_protocol("the peer advertised more buffers than there are slots");
  }
  if (offered.address > std::numeric_limits<std::uint64_t>::max() - size) {
    fail_protocol("the peer advertised memory beyond the end of the address space");
  }
  targets_.at(target_count_++) = offered;
  next_own_slot_ = (next_own_slot_ + 1) % slot_count;
  return true;
}

void stream_protocol::on_control(std::uint32_t value) {
  if (value == shutdown_value) {
    note_peer_done();
    close_if_rsocket_is_done();
  } else if (value == disconnect_value) {
    note_peer_done();
    control_.on_close(std::nullopt, unsent() != 0);
  } else if (is_extended_ && (value & close_bit) != 0) {
    note_peer_done();
    control_.on_close(
        close_report{static_cast<std::uint16_t>(value), (value & left_unread_bit) != 0},
        unsent() != 0);
  } else if (is_extended_ && value == ping_value) {
    control_.on_ping();
  } else if (is_extended_ && value == reading_value) {
    ++reading_reports_;
  } else if (has_recall_ && value == recall_value) {
    if (std::exchange(owes_buffers_, true)) {
      fail_protocol("the peer recalled its buffers twice");
    }
  } else if (has_recall_ && value == returned_value) {
    if (std::exchange(recall_, recall::none) != recall::sent) {
      fail_protocol("the peer gave back buffers that were not recalled");
    }
    incoming_.take_back();
  }
}

/// A peer that sends no more data has no use for its buffers, and need not be asked for them.
void stream_protocol::note_peer_done() {
  peer_is_done_ = true;
  recall_ = recall_ == recall::due ? recall::none : recall_;
  if (incoming_.wants_buffers_back()) {
    incoming_.take_back();
  }
}

void stream_protocol::use_receive_memory(receive_buffers::memory grown) {
  BOOST_ASSERT(has_recall_ || grown.bytes.empty());
  incoming_.use(std::move(grown));
  if (peer_is_done_) {
    note_peer_done();
  } else if (recall_ == recall::none && incoming_.wants_buffers_back()) {
    recall_ = recall::due;
  }
}

void stream_protocol::on_disconnected() {
  incoming_.use({});
  if (incoming_.wants_buffers_back()) {
    incoming_.take_back();
  }
}

/// Beyond the first ring's size, a grown ring takes only bytes for which the peer has room. It can
/// therefore always shrink without waiting for the peer's application.
std::size_t stream_protocol::writable() const noexcept {
  if (!has_grown_ring_) {
    return outgoing_.room();
  }
  std::size_t most_unsent = first_ring_size_;
  for (std::size_t i = 0; i < target_count_ && !owes_buffers_ && !waits_to_shrink_ring_; ++i) {
    most_unsent += targets_.at(i).size;
  }
  return std::min({outgoing_.room(), most_unsent - std::min(most_unsent, unsent()), largest_piece});
}

bool stream_protocol::use_send_ring(std::span<std::byte> ring) noexcept {
  waits_to_shrink_ring_ = unsent() > ring.size();
  if (waits_to_shrink_ring_) {
    return false;
  }
  release(sent_);
  byte_ring next(ring);
  while (next.size() != outgoing_.size()) {
    const std::span<const std::byte> run = outgoing_.run_at(next.size());
    next.put({run.data(), run.size()});
  }
  outgoing_ = next;
  has_grown_ring_ = ring.size() > first_ring_size_;
  return true;
}

void stream_protocol::shut_down_output() noexcept {
  if (output_ == output::open) {
    output_ = output::finishing;
    close_if_rsocket_is_done();
  }
}

/// An rsocket peer treats the connection as closed once both sides have called `shutdown`.
void stream_protocol::close_if_rsocket_is_done() noexcept {
  if (!is_extended_ && peer_is_done_ && output_ != output::open) {
    output_ = output::finished;
    control_.begin_close();
  }
}

void stream_protocol::drop_input() noexcept {
  drops_input_ = true;
  if (const std::size_t unread = incoming_.unread(); unread != 0) {
    control_.note_dropped();
    incoming_.drop_unread();
    consumed_ += unread;
  }
}

void stream_protocol::release(std::uint64_t total) noexcept {
  BOOST_ASSERT(total <= sent_);
  if (total > released_) {
    outgoing_.drop(total - std::exchange(released_, total));
    outgoing_.rewind_if_empty();
  }
}

std::optional<stream_protocol::outgoing_word> stream_protocol::next_word(bool has_room_for_data) {
  if (!is_extended_) [[unlikely]] {
    return next_rsocket_word(has_room_for_data);
  }
  std::optional<outgoing_word> next = next_extended_word(has_room_for_data);
  if (next) {
    credits_.spend();
  }
  return next;
}

std::optional<stream_protocol::outgoing_word> stream_protocol::next_extended_word(
    bool has_room_for_data) {
  if (credits_.available() == 0 || control_.is_over()) {
    return std::nullopt;
  }
  const bool advertises = has_free_buffer() && !control_.has_sent_close();
  if (credits_.is_update_due() || (advertises && credits_.has_spare())) {
    return credit_word(advertises);
  }
  if (!credits_.has_spare()) {
    return std::nullopt;
  }
  if (take_shutdown()) {
    return control_word(shutdown_value);
  }
  if (const std::optional<std::uint32_t> value = take_recall_value()) [[unlikely]] {
    return control_word(*value);
  }
  switch (control_.next(unsent() == 0)) {
    case control_protocol::control_message::ping:
      return control_word(ping_value);
    case control_protocol::control_message::pong:
      return control_word(std::exchange(consumed_at_pong_, consumed_) == consumed_ ? pong_value
                                                                                   : reading_value);
    case control_protocol::control_message::close: {
      const close_report& own = control_.own_report();
      return control_word(close_bit | (own.left_unread ? left_unread_bit : 0) | own.arrived);
    }
    case control_protocol::control_message::none:
      break;
  }
  return has_room_for_data && has_data_to_send() ? std::optional(data_word()) : std::nullopt;
}

std::optional<stream_protocol::outgoing_word> stream_protocol::next_rsocket_word(
    bool has_room_for_data) {
  if (control_.has_sent_close() || control_.peer_has_closed()) {
    return std::nullopt;
  }
  if (has_free_buffer() || (credits_.is_update_due() && !peer_is_done_)) {
    return credit_word(has_free_buffer());
  }
  if (take_shutdown()) {
    return control_word(shutdown_value);
  }
  if (control_.next(unsent() == 0) == control_protocol::control_message::close) {
    return control_word(disconnect_value);
  }
  if (has_room_for_data && has_data_to_send() && credits_.available() > unused_credits_) {
    credits_.spend();
    return data_word();
  }
  return std::nullopt;
}

bool stream_protocol::take_shutdown() noexcept {
  if (output_ != output::finishing || unsent() != 0 || control_.is_ending()) {
    return false;
  }
  output_ = output::finished;
  return true;
}

std::optional<std::uint32_t> stream_protocol::take_recall_value() noexcept {
  if (recall_ == recall::due && !control_.has_sent_close()) {
    recall_ = recall::sent;
    return recall_value;
  }
  // The bytes that were taken on the strength of those buffers go first.
  if (owes_buffers_ && unsent() <= first_ring_size_ && !control_.has_sent_close()) {
    owes_buffers_ = false;
    target_count_ = 0;
    return returned_value;
  }
  return std::nullopt;
}

stream_protocol::outgoing_word stream_protocol::credit_word(bool advertises) {
  BOOST_ASSERT(!advertises || has_free_buffer());
  outgoing_word next{.word = make_word(word_type::credit, credits_.advertise())};
  if (!advertises) {
    return next;
  }
  // The slot is safe to overwrite: with two buffers, one becomes free only after the peer has taken
  // every advertisement but the last.
  note_advertisement(incoming_.advertise());
  next.word |= is_extended_ ? advertisement_bit : 0;
  next.payload = advertisement_;
  next.target = last_slot();
  return next;
}

void stream_protocol::note_advertisement(const remote_buffer& buffer) noexcept {
  slot offer{buffer.address, buffer.key, static_cast<std::uint32_t>(buffer.size)};
  if (swaps_slots_) {
    boost::endian::endian_reverse_inplace(offer.address);
    boost::endian::endian_reverse_inplace(offer.key);
    boost::endian::endian_reverse_inplace(offer.size);
  }
  advertisement_ = std::bit_cast<decltype(advertisement_)>(offer);
}

remote_buffer stream_protocol::last_slot() const noexcept {
  const std::uint64_t index = (incoming_.advertised() - 1) % peer_list_.size;
  return {peer_list_.address + (index * sizeof(slot)), sizeof(slot), peer_list_.key};
}

/// A sender changes the address and the length in a slot as it uses the buffer, but never the key.
stream_protocol::outgoing_word stream_protocol::filler() const noexcept {
  constexpr std::size_t offset = offsetof(slot, key);
  constexpr std::size_t size = sizeof(slot::key);
  const remote_buffer whole = last_slot();
  return {.payload = std::span(advertisement_).subspan(offset, size),
          .target = {whole.address + offset, size, whole.key}};
}

stream_protocol::outgoing_word stream_protocol::data_word() {
  BOOST_ASSERT(has_data_to_send());
  remote_buffer& target = targets_[0];
  std::span<const std::byte> bytes = outgoing_.run_at(in_flight());
  bytes = bytes.first(std::min<std::size_t>({bytes.size(), target.size, largest_piece}));
  outgoing_word next{.word = make_word(word_type::data, static_cast<std::uint32_t>(bytes.size())),
                     .payload = bytes,
                     .target = target,
                     .is_data = true};
  sent_ += bytes.size();
  control_.count_sent();
  target.address += bytes.size();
  target.size -= bytes.size();
  if (target.size == 0) {
    target = targets_[1];
    next.word |= --target_count_ == 0 && has_recall_ ? ran_out_bit : 0;
  }
  return next;
}

}  // namespace rdmasio::detail
