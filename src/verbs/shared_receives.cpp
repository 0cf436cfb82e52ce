#include "verbs/shared_receives.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <boost/assert.hpp>
#include <map>
#include <utility>

#include "verbs/locked_memory.hpp"
#include "verbs/per_device.hpp"
#include "verbs/queue_link.hpp"
#include "verbs/queue_pair_factory.hpp"

namespace rdmasio::detail {
namespace {

constexpr std::string_view making_shared_queue = "make a shared receive queue";
constexpr std::string_view posting_shared = "post a shared receive";
constexpr std::size_t bytes_per_slot = 64;  // An estimate of the memory for one SRQ entry.
constexpr std::size_t post_batch = 32;

/// How long to wait for `IBV_EVENT_QP_LAST_WQE_REACHED`. Hardware flushes a QP within microseconds,
/// but not every device raises the event.
constexpr std::chrono::seconds flush_limit{1};

constexpr std::chrono::milliseconds inspection_interval{100};

/// Members whose reserved buffers are registered together.
constexpr std::size_t members_per_growth = 16;

using shared_queues =
    std::map<std::pair<const domain_state*, shared_receives::plan>, std::weak_ptr<shared_receives>>;

std::uint32_t depth_for(const shared_receives::plan& wanted, const device_state& device) {
  const ibv_device_attr& limits = device.attributes();
  if (!device.traits().shared_receive_queues) {
    fail(error::not_supported, making_shared_queue, device.name(),
         std::string(device.traits().why_no_shared_queues));
  }
  const std::uint32_t needed =
      wanted.reserved_each != 0 ? wanted.sizes.depth : wanted.sizes.buffers;
  const std::uint32_t most = std::min(
      static_cast<std::uint32_t>(std::min(limits.max_srq_wr, limits.max_cqe)), shared_slots::most);
  if (needed > most) {
    fail(error::exceeds_device_limit, making_shared_queue, device.name(),
         fmt::format("it would hold {} buffers; the limit is {}", needed, most));
  }
  return std::min(wanted.sizes.depth, most);
}

std::shared_ptr<ibv_srq> create_native(const domain_state& domain, std::uint32_t depth) {
  const std::shared_ptr<ibv_pd> parent = domain.native();
  ibv_srq_init_attr attributes{.srq_context = nullptr,
                               .attr = {.max_wr = depth, .max_sge = 1, .srq_limit = 0}};
  ibv_srq* const created =
      pin(*domain.device(), [&] { return ibv_create_srq(parent.get(), &attributes); });
  if (created == nullptr) {
    fail_to_pin(depth * bytes_per_slot, making_shared_queue, domain.device()->name());
  }
  return own<ibv_destroy_srq>(created, parent);
}

}  // namespace

void check_shared_queue(const shared_receive_queue& sizes) {
  constexpr std::uint32_t largest_buffer = 1U << 30U;
  if (sizes.buffers == 0 || sizes.buffers > sizes.depth || sizes.buffer_size == 0 ||
      sizes.buffer_size > largest_buffer) {
    fail(error::invalid_option, making_shared_queue, {},
         fmt::format("buffers is {} and buffer_size {}; they can be 1 to depth ({}), and 1 to {}",
                     sizes.buffers, sizes.buffer_size, sizes.depth, largest_buffer));
  }
}

std::shared_ptr<shared_receives> shared_receives::of(io_engine& engine,
                                                     const std::shared_ptr<domain_state>& domain,
                                                     const plan& wanted) {
  BOOST_ASSERT(domain != nullptr);
  auto& queues = engine.service<shared_queues>();
  std::erase_if(queues, [](const auto& entry) {
    const std::shared_ptr<shared_receives> queue = entry.second.lock();
    return queue && queue->is_retired();
  });
  return shared_entry(queues, {domain.get(), wanted}, [&] {
    auto queue = std::make_shared<shared_receives>(engine, domain, wanted);
    queue->add_buffers(std::size_t{wanted.sizes.buffers} + wanted.spares);
    return queue;
  });
}

shared_receives::shared_receives(io_engine& engine, std::shared_ptr<domain_state> domain,
                                 const plan& wanted)
    : engine_(engine),
      domain_(std::move(domain)),
      plan_(wanted),
      depth_(depth_for(wanted, *domain_->device())),
      reservation_(engine, domain_->device(), depth_, *this),
      free_list_(make_list()),
      native_(create_native(*domain_, depth_)),
      hoards_(engine, domain_->device()->traits().retries_when_not_ready,
              [this] { engine_.defer(*this); }) {
  slots_.reserve(target());
}

shared_receives::~shared_receives() {
  for (leaving_pair& each : leaving_) {
    dispose_of(std::move(each.native), domain_->device()->traits());
  }
  reservation_.keep_for(native_);
  free_list_->close();
}

void shared_receives::add_buffers(std::size_t count) {
  register_buffers(*free_list_, domain_, buffer_size(), count);
}

std::shared_ptr<free_list> shared_receives::make_list() {
  return std::make_shared<free_list>(engine_, buffer_size(), [this] { engine_.defer(*this); });
}

void shared_receives::join(std::uint32_t qp_number, member& joining) {
  const std::size_t needed = std::size_t{target()} + plan_.reserved_each;
  if (needed > depth_) {
    fail(error::exceeds_device_limit, "join a shared receive queue", domain_->device()->name(),
         fmt::format("on iWARP its depth of {} serves {} channels; raise it", depth_,
                     members_.size()));
  }
  slots_.reserve(needed);
  members_.insert({qp_number, {&joining, highest_completed_}});
  BOOST_ASSERT(target() <= slots_.size() && slots_.size() <= depth_);
  try {
    if (plan_.reserved_each != 0 &&
        (free_list_->buffer_count() < needed + plan_.spares || !refill())) {
      add_buffers(members_per_growth * plan_.reserved_each);
    }
    refusal_ = 0;
    if (!refill()) {
      engine_.defer(*this);  // Another connection's messages may be in the way.
    }
    check(refusal_, posting_shared, domain_->device()->name());
    if (is_crowded()) {
      inspect_later();
    }
  } catch (...) {
    leave(qp_number);
    throw;
  }
}

void shared_receives::leave(std::uint32_t qp_number) noexcept {
  members_.erase(qp_number);
  ++departures_;
  has_member_left_ = true;
  inspect_later();
  engine_.defer(*this);
}

void shared_receives::leave_when_flushed(std::shared_ptr<ibv_qp> halted,
                                         object_serial serial) noexcept {
  const std::uint32_t number = halted->qp_num;
  const auto found = members_.find(number);
  if (found == members_.end()) {  // The QP failed to join, so it never took a buffer.
    dispose_of(std::move(halted), domain_->device()->traits());
    return;
  }
  found->second.receiver = nullptr;
  const diagnostics failure = attempt([&] {
    std::list<leaving_pair> added;
    leaving_pair& pair = added.emplace_back(*this, std::move(halted));
    pair.limit.set(engine_, flush_limit, [&pair] { pair.finish(); });
    completions().events().add(pair, serial);
    leaving_.splice(leaving_.end(), added);
  });
  if (failure.code) {
    leave(number);
  }
}

void shared_receives::leaving_pair::on_notice(const device_notice& notice) {
  if (notice.what == device_notice::kind::removed || notice.type == IBV_EVENT_QP_LAST_WQE_REACHED) {
    finish();
  }
}

void shared_receives::leaving_pair::finish() {
  is_finished = owner.has_flushed_pairs_ = true;
  owner.engine_.defer(owner);
}

void shared_receives::dispose_of_flushed_pairs() {
  completions().drain_after_flush();
  has_flushed_pairs_ = false;
  leaving_.remove_if([this](leaving_pair& each) {
    if (each.is_finished) {
      members_.erase(each.native->qp_num);
      dispose_of(std::move(each.native), domain_->device()->traits());
    }
    return each.is_finished;
  });
}

std::uint32_t shared_receives::borrow(std::uint32_t wanted) noexcept {
  const std::uint32_t count = std::min(wanted, (plan_.sizes.buffers - borrowed_) / 2);
  borrowed_ += count;
  return count;
}

/// Where RNR retries use processor time, those of many senders would leave none for posting
/// receives. The delay doubles with every two steps of the code, so this gives about 0.1 ms for
/// each member.
std::uint8_t shared_receives::not_ready_timer(std::uint8_t wanted) const noexcept {
  constexpr std::uint8_t longest = 0;
  if (wanted == longest || !domain_->device()->traits().retries_on_processor) {
    return wanted;
  }
  const int for_members = 5 + (2 * static_cast<int>(std::bit_width(members_.size())));
  return static_cast<std::uint8_t>(std::max<int>(wanted, std::min(for_members, 31)));
}

bool shared_receives::post_free_buffers() {
  const std::size_t wanted = std::min<std::size_t>(target(), slots_.size() - slots_.stuck());
  while (slots_.usable() < wanted) {
    std::array<ibv_recv_wr, post_batch> requests;
    std::array<ibv_sge, post_batch> elements;
    std::size_t count = 0;
    for (; count < post_batch && slots_.usable() < wanted; ++count) {
      memory_slice buffer = free_list_->take(true);
      if (buffer.size() == 0) {
        break;
      }
      elements[count] = element_for(buffer, buffer.size());
      requests[count] = {.wr_id = reservation_.tag() | receive_bit | slots_.put(std::move(buffer)),
                         .next = requests.data() + count + 1,
                         .sg_list = &elements[count],
                         .num_sge = 1};
    }
    if (count == 0) {
      return false;
    }
    requests[count - 1].next = nullptr;
    ibv_recv_wr* refused = nullptr;
    refusal_ = ibv_post_srq_recv(native_.get(), requests.data(), &refused);
    if (refusal_ != 0) {
      has_refused_ = true;
      for (refused = refused != nullptr ? refused : requests.data(); refused != nullptr;
           refused = refused->next) {
        slots_.take(static_cast<std::uint32_t>(refused->wr_id & (receive_bit - 1)));
      }
      return false;
    }
  }
  return wanted == target();
}

std::size_t shared_receives::on_completions(std::span<const ibv_wc> completions) {
  const ibv_wc& first = completions.front();
  auto [buffer, sequence] =
      slots_.take(static_cast<std::uint32_t>(first.wr_id & (receive_bit - 1)));
  highest_completed_ = std::max(highest_completed_, sequence);
  if (const auto found = members_.find(first.qp_num); found != members_.end()) {
    found->second.last_sequence = sequence;
    member* const receiver = found->second.receiver;
    if (receiver != nullptr && buffer.size() != 0) {
      receiver->on_shared_completion(first, std::move(buffer));
    } else if (receiver != nullptr) {
      receiver->on_shared_loss();
    }
  }
  engine_.defer(*this);
  return 1;
}

void shared_receives::run_deferred() {
  if (has_flushed_pairs_) [[unlikely]] {
    dispose_of_flushed_pairs();
  }
  // Recovery runs rarely, because it scans every member and every buffer.
  if (highest_completed_ >= next_recovery_) [[unlikely]] {
    next_recovery_ = highest_completed_ + members_.size() + (slots_.size() / 2);
    completions().drain();
    recover_lost_buffers();
  }
  refusal_ = 0;
  if (!refill() && 2 * slots_.usable() < target()) [[unlikely]] {
    hoards_.relieve();
    if (refusal_ == 0) {
      refill();
    }
  }
  if (refusal_ != 0) [[unlikely]] {
    on_refusal();
  }
}

/// Where each member has buffers reserved, one that is stuck is its own.
void shared_receives::inspect_later() noexcept {
  if (plan_.reserved_each == 0 && !inspection_.is_set()) {
    attempt([this] { inspection_.set(engine_, inspection_interval, [this] { inspect(); }); });
  }
}

void shared_receives::inspect() {
  completions().drain();
  recover_lost_buffers();
  const bool is_any_begun = slots_.inspect(std::exchange(has_member_left_, false));
  // What fails for lack of memory is tried again.
  const diagnostics failure = attempt([this] {
    attempt([this] { replace_buffers(); });
    const std::size_t posted = std::min(target() + slots_.stuck(), depth_);
    slots_.reserve(posted);
    if (const std::size_t needed = posted + plan_.spares; needed > free_list_->buffer_count()) {
      add_buffers(needed - free_list_->buffer_count());
    }
  });
  if (is_any_begun || failure.code || is_crowded()) {
    inspect_later();
  }
  engine_.defer(*this);
}

/// While a member is idle, nothing shows that it is not the one filling a buffer that was lost, and
/// substitutes would pile up. So when there are many, all buffers are replaced. The old ones are
/// never posted again, and a member that does go on with one harms no other.
void shared_receives::replace_buffers() {
  const std::uint32_t many = std::max(plan_.sizes.buffers / 4, 4U);
  if (domain_->device()->traits().srq_needs_last_wqe_event ||
      std::min(departures_, slots_.suspects()) < many) {
    return;
  }
  std::shared_ptr<free_list> fresh = make_list();
  register_buffers(*fresh, domain_, buffer_size(), std::size_t{target()} + plan_.spares);
  std::exchange(free_list_, std::move(fresh))->close();
  slots_.give_up_suspects();
  departures_ = 0;
}

/// Handles a failed post, after which the SRQ may have lost slots. New connections get another SRQ.
/// If senders retry on RNR, the members continue with the buffers still posted, and each completion
/// retries the post. Otherwise, or if none is posted, every member fails.
void shared_receives::on_refusal() {
  if (slots_.usable() != 0 && domain_->device()->traits().retries_when_not_ready) {
    return;
  }
  const diagnostics fault{system_error_from(refusal_), std::string(posting_shared),
                          domain_->device()->name()};
  for (const auto& [number, each] : members_) {
    if (each.receiver != nullptr) {
      each.receiver->on_shared_fault(fault);
    }
  }
}

/// A QP that is destroyed in mid-message consumes its receive without a completion. Such a buffer
/// is recognised by having been posted before any that a member can still be filling.
void shared_receives::recover_lost_buffers() noexcept {
  std::uint64_t oldest_in_use = highest_completed_;
  for (const auto& [number, each] : members_) {
    oldest_in_use = std::min(oldest_in_use, each.last_sequence);
  }
  slots_.release_before(oldest_in_use);
}

}  // namespace rdmasio::detail
