#include "channel/offer_ledger.hpp"

#include <algorithm>
#include <boost/assert.hpp>
#include <limits>
#include <utility>

#include "transport/credit_window.hpp"

namespace rdmasio::detail {

offer_ledger::offers::iterator offer_ledger::find(offers& among, std::uint32_t id) noexcept {
  return std::ranges::find(among, id, &offer::id);
}

void offer_ledger::erase(offers& from, offers::iterator which) noexcept {
  due_steps_ -= which->due ? 1U : 0U;
  from.erase(which);
}

void offer_ledger::make_due(offer& which, frame_kind kind) noexcept {
  due_steps_ += std::exchange(which.due, kind) ? 0U : 1U;
}

std::optional<offer_ledger::step> offer_ledger::take_due_step() noexcept {
  for (offers* const among : {&peers_, &own_}) {
    for (auto each = among->begin(); each != among->end(); ++each) {
      if (const std::optional<frame_kind> due = std::exchange(each->due, std::nullopt)) {
        --due_steps_;
        const step next{*due, each->id};
        // An offer stays open for its fragments, or until a withdrawal has been answered.
        const bool stays =
            *due == frame_kind::pull || (*due == frame_kind::withdraw && !each->is_pulled);
        (*due == frame_kind::pull ? each->is_pulled : each->is_withdrawn) = true;
        if (!stays) {
          erase(*among, each);
        }
        return next;
      }
    }
  }
  return std::nullopt;
}

std::uint32_t offer_ledger::open(std::uint32_t size) {
  BOOST_ASSERT(can_open());
  own_.push_back({.id = last_own_id_ + 1, .left = size});
  return ++last_own_id_;
}

void offer_ledger::withdraw(std::uint32_t id) noexcept {
  if (const auto found = find(own_, id); found != own_.end() && !found->is_withdrawn) {
    make_due(*found, frame_kind::withdraw);
  }
}

void offer_ledger::count_fragment(std::uint32_t id, std::size_t size) noexcept {
  const auto found = find(own_, id);
  BOOST_ASSERT(found != own_.end() && found->is_pulled && size <= found->left);
  found->left -= static_cast<std::uint32_t>(size);
  if (found->left == 0) {
    erase(own_, found);
  }
}

void offer_ledger::on_answer(frame_kind answer, std::uint32_t id) {
  const auto found = find(own_, id);
  if (found == own_.end() || found->is_pulled) {
    fail_protocol("the peer answered an offer that was not made, or answered it twice");
  }
  found->is_pulled = true;
  if (answer != frame_kind::pull || found->is_withdrawn) {
    erase(own_, found);
  }
}

std::uint32_t offer_ledger::on_offer(std::uint32_t size) {
  if (peers_.size() == most_offers) {
    fail_protocol("the peer has too many offers open");
  }
  peers_.push_back({.id = last_peer_id_ + 1, .left = size});
  return ++last_peer_id_;
}

void offer_ledger::on_withdrawal(std::uint32_t id) {
  const auto found = find(peers_, id);
  if (last_peer_id_ - id > std::numeric_limits<std::int32_t>::max()) {
    fail_protocol("the peer withdrew a message that it had not offered");
  }
  if (found == peers_.end()) {
    return;  // It has crossed our answer.
  }
  if (found->is_pulled) {
    erase(peers_, found);
  } else if (found->due == frame_kind::pull) {
    make_due(*found, frame_kind::declined);
  }
}

void offer_ledger::on_fragment(std::uint32_t id, std::size_t size) {
  const auto found = find(peers_, id);
  if (found == peers_.end() || !found->is_pulled || size > found->left) {
    fail_protocol("the peer sent a fragment that was not asked for");
  }
  found->left -= static_cast<std::uint32_t>(size);
  if (found->left == 0) {
    erase(peers_, found);
  }
}

void offer_ledger::answer(frame_kind answer, std::uint32_t id) noexcept {
  const auto found = find(peers_, id);
  BOOST_ASSERT(found != peers_.end() && !found->is_pulled && !found->due);
  make_due(*found, answer);
}

}  // namespace rdmasio::detail
