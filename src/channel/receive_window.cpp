#include "channel/receive_window.hpp"

#include <algorithm>
#include <atomic>
#include <bit>

#include "verbs/region_state.hpp"

namespace rdmasio::detail {
namespace {

/// With fewer, a few short frames would use up the window.
constexpr std::size_t least_large_buffers = 16;

/// The heap that all the channels of a process may fill with messages that nobody has asked for,
/// and what each may fill even when that is used up.
constexpr std::size_t heap_allowance = std::size_t{256} << 20U;
constexpr std::size_t heap_for_each = std::size_t{256} << 10U;

std::atomic<std::size_t> heap_in_use = 0;

std::uint8_t large_power_for(const channel_link& link) {
  const std::size_t least = std::max<std::size_t>(
      link.protocol.frame_size() + 4, link.max_buffer_size / frame_receiver::widest_window);
  return std::max(least_large_power, static_cast<std::uint8_t>(std::bit_width(least - 1)));
}

}  // namespace

receive_window::receive_window(channel_link& link, frame_receiver& frames, inbox& messages)
    : link_(link),
      frames_(frames),
      inbox_(messages),
      first_budget_(link.protocol.receive_budget().size()),
      large_power_(large_power_for(link)),
      shared_window_(frame_receiver::first_window * link.protocol.frame_size(),
                     std::min<std::size_t>(link.max_buffer_size, frame_receiver::widest_window *
                                                                     link.protocol.frame_size())) {
  const std::size_t least_region = least_large_buffers << large_power_;
  if (!frames.is_shared() && least_region <= link.max_buffer_size) {
    own_growth_.emplace(link.engine(), link.queues.domain(), link.owner,
                        link.queues.bytes_arrived(),
                        growing_buffer::plan{first_budget_, least_region, link.max_buffer_size,
                                             with_relaxed_ordering});
  }
  watch_for_idleness();
}

receive_window::~receive_window() { heap_in_use -= on_heap_; }

void receive_window::serve() {
  channel_protocol& protocol = link_.protocol;
  if (protocol.has_peer_run_out() && inbox_.take_demand()) {
    protocol.forget_peer_ran_out();
    note_limited();
  }
  frames_.is_shared() ? follow_shared_buffers() : follow_own_buffers();
  relieve_stalls();

  std::size_t buffered = 0;
  if (frames_.is_shared() && frames_.window() > frame_receiver::first_window && !is_narrowing_) {
    buffered = frames_.window() * protocol.eager_limit();
  } else if (frames_.large_memory() != nullptr && own_growth_) {
    buffered = own_growth_->region().size();
  }
  protocol.receive_budget().resize(std::max(
      {first_budget_, stalled_budget_, static_cast<std::uint32_t>(std::bit_floor(buffered))}));
}

bool receive_window::is_at_rest() const noexcept {
  const incoming_offers* const offers = inbox_.offers();
  return was_idle_ && link_.queues.bytes_arrived() == received_at_tick_ && on_heap_ == 0 &&
         !frames_.is_widened() && frames_.large_memory() == nullptr && !is_narrowing_ &&
         !link_.protocol.is_peer_short() && (offers == nullptr || offers->first_idle() == nullptr);
}

void receive_window::note_limited() {
  if (own_growth_) {
    own_growth_->note_limited();
  } else if (frames_.is_shared() && !wants_to_narrow_ && !is_narrowing_) {
    shared_window_.adjust(link_.queues.bytes_arrived());
    frames_.widen(static_cast<std::uint16_t>(shared_window_.size() / link_.protocol.frame_size()));
  }
}

/// The peer must learn of a change between small and large buffers before it gets their credits.
void receive_window::follow_own_buffers() {
  channel_protocol& protocol = link_.protocol;
  if (own_growth_ && own_growth_->region().data() != frames_.large_memory()) {
    const memory_region& wanted = own_growth_->region();
    const bool changes_size = wanted.size() == 0 || frames_.large_memory() == nullptr;
    if (!changes_size || (link_.may_send() && !protocol.is_shrinking())) {
      frames_.use(wanted, large_frame_size(large_power_));
      if (changes_size) {
        link_.send(wanted.size() != 0 ? protocol.grow(frames_.window(), large_power_)
                                      : protocol.shrink(frames_.window()));
      }
    }
  }
  frames_.refill();
  protocol.credits().resize(frames_.large_memory() != nullptr ? frames_.window()
                                                              : frame_receiver::first_window);
}

/// Borrowed buffers go back as the peer uses up its credits.
void receive_window::follow_shared_buffers() {
  channel_protocol& protocol = link_.protocol;
  const bool begins = wants_to_narrow_ && link_.may_send();
  if (begins || is_narrowing_) {
    protocol.credits().resize(frames_.least_window());
    frames_.narrow(protocol.credits().outstanding());
    if (begins) {
      wants_to_narrow_ = false;
      link_.send(protocol.shrink(protocol.credits().outstanding()));
    }
    is_narrowing_ = protocol.is_shrinking();
  } else {
    protocol.credits().resize(frames_.window());
  }
}

void receive_window::relieve_stalls() {
  channel_protocol& protocol = link_.protocol;
  const bool is_stalled = application_.is_stalled(protocol.receive_budget().released());
  bool must_watch = false;
  if (frames_.window() < credit_window::least_window) {
    must_watch = !buffers_.is_stalled(frames_.refills()) && !is_stalled;
    if (!must_watch) {
      frames_.evict();
      follow_own_buffers();
    }
  }
  incoming_offers* const offers = inbox_.offers();
  const std::size_t prefetched = offers != nullptr ? offers->prefetched() : 0;
  if (protocol.is_peer_short()) {
    const byte_budget& budget = protocol.receive_budget();
    const std::size_t doubled = 2 * std::bit_ceil(std::size_t{budget.held()} + budget.left());
    must_watch |= !is_stalled;
    if (is_stalled && !budget.is_update_due() && try_to_buffer(doubled, prefetched)) {
      stalled_budget_ = static_cast<std::uint32_t>(doubled);
    }
  }
  const bool may_prefetch =
      offers != nullptr && (!inbox_.has_waiting() || link_.engine().is_in_background());
  while (offered_message* const idle = may_prefetch ? offers->first_idle() : nullptr) {
    must_watch |= !is_stalled;
    if (!is_stalled || !try_to_buffer(stalled_budget_, offers->prefetched() + idle->size())) {
      break;
    }
    offers->prefetch(*idle);
  }
  if (must_watch) {
    watch_for_stall();
  } else {
    stall_timer_.cancel();
    application_.ticks = is_stalled ? application_.ticks : 0;
    buffers_.ticks = 0;
  }
}

bool receive_window::try_to_buffer(std::size_t budget, std::size_t prefetched) noexcept {
  const std::size_t total = budget + prefetched;
  const std::size_t more = total - std::min(total, on_heap_);
  if (std::max(budget, prefetched) > link_.max_buffer_size) {
    return false;
  }
  if (heap_in_use.fetch_add(more) + more > heap_allowance && total > heap_for_each) {
    heap_in_use -= more;
    return false;
  }
  on_heap_ += more;
  return true;
}

void receive_window::watch_for_stall() {
  if (!stall_timer_.is_set()) {
    stall_timer_.set(link_.engine(), stall_tick, [this] {
      application_.on_tick(link_.protocol.receive_budget().released());
      buffers_.on_tick(frames_.refills());
      link_.engine().defer(link_.owner);
    });
  }
}

void receive_window::watch_for_idleness() {
  received_at_tick_ = link_.queues.bytes_arrived();
  idle_timer_.set(link_.engine(), growth_idle_limit, [this] { on_idle_tick(); });
}

void receive_window::on_idle_tick() noexcept {
  const byte_budget& budget = link_.protocol.receive_budget();
  was_idle_ = link_.queues.bytes_arrived() - received_at_tick_ <
              std::max<std::size_t>(frames_.is_shared() ? shared_window_.size() : 0, first_budget_);
  if (was_idle_ && frames_.is_widened() && !is_narrowing_) {
    shared_window_.resize(0);
    wants_to_narrow_ = true;
  }
  if (!application_.is_stalled(budget.released()) || budget.held() == 0) {
    stalled_budget_ = 0;
    const std::size_t held =
        budget.held() + (inbox_.offers() != nullptr ? inbox_.offers()->prefetched() : 0);
    heap_in_use -= on_heap_ - std::min(on_heap_, held);
    on_heap_ = std::min(on_heap_, held);
  }
  attempt([this] {
    watch_for_idleness();
    link_.engine().defer(link_.owner);
  });
}

}  // namespace rdmasio::detail
