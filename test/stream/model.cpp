#include "stream/model.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "stream/words.hpp"

namespace rdmasio::test {
namespace {

using detail::stream_hello;
using detail::stream_protocol;

remote_buffer slot_at(const std::byte* bytes) {
  remote_buffer slot;
  std::uint32_t size = 0;
  std::memcpy(&slot.address, bytes, 8);
  std::memcpy(&slot.key, bytes + 8, 4);
  std::memcpy(&size, bytes + 12, 4);
  slot.size = size;
  return slot;
}

}  // namespace

void require(bool holds, const char* rule) {
  if (!holds) {
    throw std::logic_error(rule);
  }
}

stream_hello end_shape::hello(bool is_extended) const {
  return {.is_extended = is_extended,
          .credits = window,
          .target_list = {address + (2 * buffer_size), stream_protocol::slot_count, key},
          .first_buffer = {address, buffer_size, key}};
}

model_end::model_end(const end_shape& own, const stream_hello& peer, wire_style style)
    : outgoing(own.send_size),
      incoming(2 * own.buffer_size),
      protocol({outgoing, incoming, target_list}, own.hello(style.is_extended), peer,
               style.is_iwarp),
      hello_(own.hello(style.is_extended)),
      style_(style),
      offers_{hello_.first_buffer} {}

bool model_end::post(std::size_t queue_depth, std::size_t inline_size) {
  if (requests_.size() > queue_depth) {
    return false;
  }
  const auto next = protocol.next_word(requests_.size() < queue_depth);
  if (!next) {
    return false;
  }
  request& queued = requests_.emplace_back(request{*next, {}, {}});
  if (next->is_data && next->payload.size() > inline_size) {
    queued.mark = last_mark_ = protocol.total_sent();
    queued.grown_ring = grown_ring_;
    first_ring_mark_ = grown_ring_ ? first_ring_mark_ : last_mark_;
  } else {
    queued.copy.assign(next->payload.begin(), next->payload.end());
    queued.what.payload = queued.copy;
  }
  data_words += next->is_data ? 1U : 0U;
  return true;
}

bool model_end::deliver(model_end& peer) {
  if (requests_.empty()) {
    return false;
  }
  request& next = requests_.front();
  const auto size = static_cast<std::uint32_t>(next.what.payload.size());
  if (size != 0 && !std::exchange(next.is_placed, true)) {
    place(next, peer);
    if (style_.is_iwarp) {
      return true;
    }
  }
  // The extension needs none of the spare receives.
  const std::size_t spare = style_.is_extended ? 0 : stream_protocol::spare_receives;
  require(peer.arrivals_.size() < peer.hello_.credits + spare, "a word finds a receive");
  peer.arrivals_.push_back({next.what.word, style_.is_iwarp ? std::nullopt : std::optional(size)});
  if (next.what.word == word::returned) {
    peer.offers_.clear();
    ++peer.returns;
  }
  reached_mark_ = next.mark.value_or(reached_mark_);
  requests_.pop_front();
  return true;
}

void model_end::place(const request& next, model_end& peer) {
  const stream_protocol::outgoing_word& what = next.what;
  require(what.target.key == peer.hello_.first_buffer.key, "a write has the peer's key");
  if (what.word >> 29U == 0) {
    require((what.word & ~word::ran_out) == what.payload.size(),
            "a DATA word gives the size of its write");
    peer.take_data(what.target, what.payload);
  } else {
    peer.take_advertisement(what.target, what.payload);
    offers_.push_back(slot_at(what.payload.data()));
  }
}

void model_end::take_data(const remote_buffer& target, std::span<const std::byte> bytes) {
  require(!offers_.empty() && target.address == offers_.front().address &&
              bytes.size() <= offers_.front().size,
          "data goes where the offered buffer continues, and fits it");
  const auto after = grown_incoming_.upper_bound(target.address);
  const bool is_grown = after != grown_incoming_.begin();
  std::vector<std::byte>& memory = is_grown ? std::prev(after)->second : incoming;
  const std::uint64_t offset =
      target.address - (is_grown ? std::prev(after)->first : hello_.first_buffer.address);
  require(offset < memory.size() && bytes.size() <= memory.size() - offset,
          "an offered buffer lies in the ring");
  std::ranges::copy(bytes, memory.data() + offset);
  offers_.front() = offers_.front().slice(bytes.size(), offers_.front().size - bytes.size());
  if (offers_.front().size == 0) {
    offers_.pop_front();
  }
}

void model_end::take_advertisement(const remote_buffer& target, std::span<const std::byte> bytes) {
  const std::size_t offset = next_slot_++ % stream_protocol::slot_count * stream_hello::slot_size;
  require(target.address == hello_.target_list.address + offset &&
              bytes.size() == stream_hello::slot_size,
          "an advertisement fills the next slot");
  require(slot_at(target_list.data() + offset).size == 0, "a slot is taken before it is reused");
  std::ranges::copy(bytes, target_list.data() + offset);
}

bool model_end::poll() {
  if (arrivals_.empty()) {
    return false;
  }
  const std::uint32_t word = arrivals_.front().word;
  protocol.on_word(word, arrivals_.front().written);
  bytes_arrived += word >> 29U == 0 ? word & ~word::ran_out : 0;
  arrivals_.pop_front();
  return true;
}

bool model_end::resize_send_ring(std::size_t size) {
  const auto next = size != 0 ? std::make_shared<std::vector<std::byte>>(size) : nullptr;
  if ((!next && (!grown_ring_ || reached_mark_ < first_ring_mark_)) ||
      !protocol.use_send_ring(next ? *next : outgoing)) {
    return false;
  }
  grown_ring_ = next;
  return true;
}

void model_end::resize_receive_buffers(std::size_t size) {
  if (size == 0) {
    protocol.use_receive_memory({});
    return;
  }
  const std::uint64_t address = hello_.first_buffer.address + ((grown_incoming_.size() + 1) << 20U);
  std::vector<std::byte>& memory = grown_incoming_[address] = std::vector<std::byte>(size);
  protocol.use_receive_memory({memory, {address, size, hello_.first_buffer.key}, {}});
}

bool model_end::exposes_grown_memory() const noexcept {
  return std::ranges::any_of(offers_, [this](const remote_buffer& each) {
    return each.address >= hello_.first_buffer.address + incoming.size();
  });
}

bool model_end::release() {
  const std::size_t before = protocol.writable();
  protocol.release(reached_mark_ == last_mark_ ? protocol.total_sent() : reached_mark_);
  require(protocol.writable() >= before, "releasing takes no room away");
  return protocol.writable() != before;
}

}  // namespace rdmasio::test
