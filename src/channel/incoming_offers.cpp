#include "channel/incoming_offers.hpp"

#include <algorithm>
#include <numeric>

namespace rdmasio::detail {
namespace {

std::size_t total_size(const offer_ranges& ranges) noexcept {
  return std::transform_reduce(ranges.begin(), ranges.end(), std::size_t{0}, std::plus(),
                               [](const remote_buffer& each) { return each.size; });
}

bool is_idle(const offered_message* offer) noexcept {
  return offer->now == offered_message::stage::unanswered && offer->read == nullptr &&
         !offer->is_withdrawn;
}

}  // namespace

offered_message::offered_message(std::uint32_t number, const offer_ranges& where) noexcept
    : large_message(total_size(where), true), id(number), ranges(where) {}

void incoming_offers::remove(offered_message& offer) noexcept {
  BOOST_ASSERT(offer.read == nullptr);
  prefetched_ -= offer.is_prefetched ? offer.size() : 0;
  std::erase(offers_, &offer);
}

offered_message* incoming_offers::find(std::uint32_t id) const noexcept {
  const auto found = std::ranges::find(offers_, id, &offered_message::id);
  return found != offers_.end() ? *found : nullptr;
}

void incoming_offers::match(const fifo<inbox_entry>& entries,
                            operation_queue<receive_waiter>& waiters, bool declines) {
  // A receive that one offer lets go of may be the one that an earlier offer waits for.
  while (match_once(entries, waiters, declines)) {
  }
}

/// Returns whether it has freed a receive.
bool incoming_offers::match_once(const fifo<inbox_entry>& entries,
                                 operation_queue<receive_waiter>& waiters, bool declines) {
  bool has_freed = false;
  auto entry = entries.begin();
  auto waiter = waiters.begin();
  bool has_turn = !declines;
  for (offered_message* const offer : offers_) {
    has_turn = has_turn && &*entry == offer && !offer->is_withdrawn && waiter != waiters.end() &&
               !waiter->is_cancelled &&
               (!waiter->destination || waiter->destination->size() >= offer->size());
    const bool is_kept = has_turn && offer->reader == &*waiter;
    if (offer->read != nullptr && (!is_kept || (transfers_.is_over(*offer->read) &&
                                                !transfers_.has_succeeded(*offer->read)))) {
      stop_read(*offer);
      has_freed |= offer->read == nullptr;
    }
    if (offer->now == offered_message::stage::unanswered && offer->read == nullptr) {
      if (declines || offer->is_withdrawn) {
        answer(*offer, frame_kind::declined);
      } else if (has_turn) {
        fetch(*offer, *waiter);
      }
    }
    if (has_turn) {
      ++entry;
      ++waiter;
    }
  }
  // The peer can add offers as fast as it withdraws them, so those must not lengthen this list.
  std::erase_if(offers_, [this](offered_message* each) {
    const bool is_void = each->is_withdrawn && each->now != offered_message::stage::unanswered;
    prefetched_ -= is_void && std::exchange(each->is_prefetched, false) ? each->size() : 0;
    return is_void;
  });
  return has_freed;
}

void incoming_offers::fetch(offered_message& offer, receive_waiter& waiter) {
  if (!link_.can_send || link_.protocol.control().peer_has_closed()) {
    return;
  }
  if (waiter.slice.size() == 0 || !link_.queues.limits().reads) {
    answer(offer, frame_kind::pull);
  } else if (!waiter.is_read_into && !link_.engine().is_in_background()) {
    offer.read = &transfers_.start_read(waiter.slice, offer.ranges);
    offer.reader = &waiter;
    waiter.is_read_into = true;
  }
}

void incoming_offers::stop_read(offered_message& offer) noexcept {
  transfers_.stop(*offer.read, asio::error::operation_aborted);
  if (transfers_.is_over(*offer.read)) {
    transfers_.release(*std::exchange(offer.read, nullptr));
    std::exchange(offer.reader, nullptr)->is_read_into = false;
  }
}

bool incoming_offers::finish_read(offered_message& offer) noexcept {
  if (offer.read == nullptr || !transfers_.has_succeeded(*offer.read)) {
    return false;
  }
  stop_read(offer);
  answer(offer, frame_kind::taken);
  return true;
}

offered_message* incoming_offers::first_idle() const noexcept {
  const auto found = std::ranges::find_if(offers_, is_idle);
  return found != offers_.end() ? *found : nullptr;
}

void incoming_offers::prefetch(offered_message& offer) noexcept {
  offer.is_prefetched = true;
  prefetched_ += offer.size();
  answer(offer, frame_kind::pull);
}

void incoming_offers::answer(offered_message& offer, frame_kind kind) noexcept {
  link_.protocol.offers().answer(kind, offer.id);
  offer.now =
      kind == frame_kind::pull ? offered_message::stage::pulled : offered_message::stage::settled;
  offer.is_withdrawn |= kind == frame_kind::declined;
}

}  // namespace rdmasio::detail
