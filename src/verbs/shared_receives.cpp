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
  const std::uint32_t depth = wanted.reserved_each != 0 ? wanted.sizes.depth : wanted.sizes.buffers;
  if (const auto most = static_cast<std::uint32_t>(std::min(limits.max_srq_wr, limits.max_cqe));
      depth > most) {
    fail(error::exceeds_device_limit, making_shared_queue, device.name(),
         fmt::format("it would hold {} buffers; the limit is {}", depth, most));
  }
  return depth;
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
      free_list_(std::make_shared<free_list>(engine, wanted.sizes.buffer_size,
                                             [this] { engine_.defer(*this); })),
      native_(create_native(*domain_, depth_)) {
  make_slots(target());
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

/// Slots are allocated ahead, so that posting and completing never have to.
void shared_receives::make_slots(std::size_t count) {
  if (free_slots_.capacity() < count) {
    free_slots_.reserve(std::min<std::size_t>(2 * count, depth_));
  }
  while (slots_.size() < count) {
    slots_.emplace_back();
    free_slots_.push_back(static_cast<std::uint32_t>(slots_.size() - 1));
  }
}

void shared_receives::join(std::uint32_t qp_number, member& joining) {
  const std::size_t needed = std::size_t{target()} + plan_.reserved_each;
  if (needed > depth_) {
    fail(error::exceeds_device_limit, "join a shared receive queue", domain_->device()->name(),
         fmt::format("on iWARP its depth of {} serves {} channels; raise it", depth_,
                     members_.size()));
  }
  make_slots(needed);
  members_.insert({qp_number, {&joining, highest_completed_}});
  BOOST_ASSERT(target() <= slots_.size() && slots_.size() <= depth_);
  try {
    if (plan_.reserved_each != 0 &&
        (free_list_->buffer_count() < needed + plan_.spares || !refill())) {
      add_buffers(members_per_growth * plan_.reserved_each);
    }
    refusal_ = 0;
    refill();
    check(refusal_, posting_shared, domain_->device()->name());
  } catch (...) {
    leave(qp_number);
    throw;
  }
}

void shared_receives::leave(std::uint32_t qp_number) noexcept {
  members_.erase(qp_number);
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
  const std::uint32_t wanted = target();
  BOOST_ASSERT(wanted <= slots_.size());
  while (posted_count_ < wanted) {
    std::array<ibv_recv_wr, post_batch> requests;
    std::array<ibv_sge, post_batch> elements;
    std::size_t count = 0;
    for (; count < post_batch && posted_count_ < wanted; ++count, ++posted_count_) {
      memory_slice buffer = free_list_->take(true);
      if (buffer.size() == 0) {
        break;
      }
      const std::uint32_t index = free_slots_.back();
      free_slots_.pop_back();
      elements[count] = element_for(buffer, buffer.size());
      requests[count] = {.wr_id = reservation_.tag() | receive_bit | index,
                         .next = requests.data() + count + 1,
                         .sg_list = &elements[count],
                         .num_sge = 1};
      slots_[index] = {std::move(buffer), next_sequence_++};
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
        release_slot(static_cast<std::uint32_t>(refused->wr_id) & (receive_bit - 1));
      }
      return false;
    }
  }
  return true;
}

memory_slice shared_receives::release_slot(std::uint32_t index) noexcept {
  free_slots_.push_back(index);
  --posted_count_;
  return std::move(slots_[index].buffer);
}

std::size_t shared_receives::on_completions(std::span<const ibv_wc> completions) {
  const ibv_wc& first = completions.front();
  const auto index = static_cast<std::uint32_t>(first.wr_id & (receive_bit - 1));
  const std::uint64_t sequence = slots_[index].sequence;
  highest_completed_ = std::max(highest_completed_, sequence);
  memory_slice buffer = release_slot(index);
  if (const auto found = members_.find(first.qp_num); found != members_.end()) {
    found->second.last_sequence = sequence;
    if (member* const receiver = found->second.receiver) {
      receiver->on_shared_completion(first, std::move(buffer));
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
  if (!refill() && refusal_ != 0) [[unlikely]] {
    on_refusal();
  }
}

/// Handles a failed post, after which the SRQ may have lost slots. New connections get another SRQ.
/// If senders retry on RNR, the members continue with the buffers still posted, and each completion
/// retries the post. Otherwise, or if none is posted, every member fails.
void shared_receives::on_refusal() {
  if (posted_count_ != 0 && domain_->device()->traits().retries_when_not_ready) {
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
  for (std::uint32_t index = 0; index < slots_.size(); ++index) {
    if (slots_[index].buffer.size() != 0 && slots_[index].sequence < oldest_in_use) {
      release_slot(index);
    }
  }
}

}  // namespace rdmasio::detail
