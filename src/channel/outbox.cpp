#include "channel/outbox.hpp"

#include <algorithm>
#include <boost/assert.hpp>
#include <utility>

#include "verbs/region_state.hpp"

namespace rdmasio::detail {
namespace {

/// A message is not cut into parts smaller than this because the budget or a frame is nearly full.
constexpr std::size_t least_part = 256;

/// In large frames, a message above this size is split in order to fill a frame.
constexpr std::size_t most_kept_whole = 1024;

bool was_taken(const outgoing_message& message) noexcept {
  return message.now > outgoing_message::stage::offered && message.answer == frame_kind::taken;
}

}  // namespace

outbox::outbox(channel_link& link, std::shared_ptr<frame_pool> frames)
    : link_(link),
      writer_(link, std::move(frames)),
      pool_(link.engine().service<node_pool<outgoing_message>>()) {}

std::byte* outbox::find_place(std::size_t size, bool is_alone) {
  const auto opens = [&] {
    return size <= link_.protocol.eager_limit() &&
           (writer_.open(frame_kind::messages, 0, is_alone ? size : frame_writer::unknown_size) ||
            writer_.open_without_credit());
  };
  if (!is_turn_of(size) ||
      !(writer_.is_open() ? writer_.is_open_for(frame_kind::messages) : opens()) ||
      !writer_.fits_record(size)) {
    return nullptr;
  }
  writer_.begin_record(size);
  std::byte* const place = writer_.append(size);
  charge(size);
  return place;
}

void outbox::enqueue(outgoing_message& added, send_operation& op, std::size_t size,
                     bool is_registered) {
  added.op = &op;
  added.size = added.left = size;
  added.after_transfers = link_.ordered_started;
  added.may_offer = is_registered && size >= least_zero_copy_size &&
                    added.sources.size() <= most_offer_ranges &&
                    link_.queues.limits().memory_windows;
  waiting_.push(added);
}

[[gnu::noinline]] void outbox::serve_all() {
  if (link_.protocol.control().peer_has_closed()) [[unlikely]] {
    while (!waiting_.empty()) {
      retire(waiting_, waiting_.front(), asio::error::broken_pipe);
    }
  }
  offered_.for_each([this](outgoing_message& each) { advance_offer(each); });
  const bool may_read_buffers = !link_.engine().is_in_background();
  while (settle_abandonment() && !waiting_.empty() &&
         (may_read_buffers || waiting_.front().is_copied) && advance(waiting_.front())) {
  }
  if (!waiting_.empty()) {
    link_.note_waiting();
  }
  while (!finishing_.empty() && link_.has_reached(finishing_.front().zero_copy_end)) {
    outgoing_message& done = finishing_.pop();
    finish(done, done.op->outcome);
  }
}

bool outbox::settle_abandonment() {
  if (owes_abandonment_ && writer_.flush() && link_.may_send()) {
    link_.send(link_.protocol.abandon());
    owes_abandonment_ = false;
  }
  return !owes_abandonment_;
}

/// Returns whether the message has left `waiting_`.
bool outbox::advance(outgoing_message& first) {
  if (first.now == stage::unsent) {
    if (link_.ordered_posted < first.after_transfers) {
      return false;
    }
    if (first.may_offer && link_.protocol.peer_takes_offers()) {
      if (const bool is_offered = offer(first); is_offered || first.may_offer) {
        return is_offered;
      }
    }
    // A send that has completed must not depend on an earlier one that a close could still abort.
    if (!offered_.empty() || !begin_record(first)) {
      return false;
    }
  }
  if (!write_bytes(first, frame_kind::messages)) {
    return false;
  }
  note_sent();
  retire(waiting_, first, {});
  return true;
}

/// Sends the open frame, and posts it at once, so that the device works while the next is copied.
bool outbox::finish_frame() {
  const bool is_sent = writer_.flush();
  if (is_sent && link_.can_send) {
    link_.work.post();
  }
  return is_sent;
}

bool outbox::begin_record(outgoing_message& first) {
  byte_budget& budget = link_.protocol.send_budget();
  const std::size_t eager_limit = link_.protocol.eager_limit();
  const auto start_of = [&first](std::size_t most_whole) {
    return first.size <= most_whole ? first.size : std::min(first.size, least_part);
  };
  if (start_of(eager_limit) + message_overhead > budget.left()) {
    return false;
  }
  const std::size_t needed = start_of(writer_.is_large() ? most_kept_whole : eager_limit);
  if (!writer_.is_open_for(frame_kind::messages) ||
      (!writer_.fits_record(needed) && !writer_.is_empty())) {
    const std::size_t expected =
        first.size != 0 && first.next_slice(least_zero_copy_size).size() != 0
            ? 0
            : frame_writer::unknown_size;
    if (!finish_frame() || !writer_.open(frame_kind::messages, 0, expected)) {
      return false;
    }
  }
  budget.charge(message_overhead);
  writer_.begin_record(first.size);
  first.now = stage::begun;
  return true;
}

bool outbox::open_frame(outgoing_message& from, frame_kind kind) {
  const bool lends = from.size >= least_zero_copy_size && link_.queues.limits().max_slices > 1 &&
                     from.next_slice(link_.protocol.next_frame_size()).size() != 0;
  return finish_frame() && writer_.open(kind, kind == frame_kind::messages ? 0 : from.offer,
                                        lends ? 0 : frame_writer::unknown_size);
}

/// Goes on with a record, or with the fragments of a pulled offer. Returns whether that is done.
bool outbox::write_bytes(outgoing_message& from, frame_kind kind) {
  byte_budget& budget = link_.protocol.send_budget();
  const bool is_record = kind == frame_kind::messages;
  const bool may_lend = from.size >= least_zero_copy_size;
  if (!is_record && !finish_frame()) {
    return false;
  }
  while (from.left != 0) {
    const std::size_t allowed =
        is_record ? std::min<std::size_t>(from.left, budget.left()) : from.left;
    if (allowed < std::min(from.left, least_part)) {
      return false;
    }
    if (!writer_.is_open_for(kind) && !open_frame(from, kind)) {
      return false;
    }
    // Only bytes that fill the frame go without a copy. The peer then has the message in one piece.
    std::size_t count = writer_.room_for_slice();
    const memory_slice lent =
        may_lend && count <= allowed && link_.may_send() ? from.next_slice(count) : memory_slice();
    count = lent.size() != 0 ? count : std::min(allowed, writer_.room());
    is_record ? budget.charge(count) : link_.protocol.offers().count_fragment(from.offer, count);
    link_.queues.count_sent(count);
    if (lent.size() != 0) {
      from.zero_copy_end = writer_.flush_with(lent);
      from.skip(count);
    } else {
      from.copy_out(writer_.append(count), count);
      if (writer_.room() == 0 && !finish_frame()) {
        break;
      }
    }
  }
  return from.left == 0;
}

/// Returns the MR of each slice, and has a spare window for each; or returns nothing.
outbox::bindable_regions outbox::prepare_windows(std::span<const memory_slice> slices) noexcept {
  bindable_regions regions;
  bool is_ready = false;
  attempt([&] {
    for (const memory_slice& each : slices) {
      regions.push_back(each.size() <= window_state::largest ? bindable_region(each) : nullptr);
    }
    if (std::ranges::count(regions, nullptr) == 0) {
      spare_windows_.reserve(most_offers * most_offer_ranges);
      while (spare_windows_.size() < regions.size()) {
        spare_windows_.push_back(window_state::allocate(link_.queues));
      }
      is_ready = true;
    }
  });
  return is_ready ? std::move(regions) : bindable_regions();
}

void outbox::bind_windows(std::span<const memory_slice> slices, bindable_regions regions,
                          offer_windows& bound) {
  for (std::size_t i = 0; i < regions.size(); ++i) {
    window_state& window = *bound.emplace_back(std::move(spare_windows_.back()));
    spare_windows_.pop_back();
    window.bind(slices[i], std::move(regions[i]), remote_access::read);
  }
}

void outbox::invalidate_windows(outgoing_message& of) {
  for (const window_state::pointer& each : of.windows) {
    each->invalidate(of.zero_copy_end = ++link_.last_mark);
  }
}

offer_windows outbox::expose(std::span<const memory_slice> slices) {
  offer_windows bound;
  if (slices.size() <= most_offer_ranges && link_.queues.limits().memory_windows) {
    bind_windows(slices, prepare_windows(slices), bound);
  }
  return bound;
}

void outbox::retract(send_operation& op, offer_windows& windows) {
  outgoing_message& added = pool_.take();
  added.op = &op;
  added.size = 0;
  added.windows.swap(windows);
  try {
    invalidate_windows(added);
  } catch (...) {
    added.windows.swap(windows);
    recycle(added);
    throw;
  }
  finishing_.push(added);
}

void outbox::copy_rest(const operation& op, std::vector<std::byte>& store) {
  if (outgoing_message* const found = waiting_.find(op)) {
    store.resize(found->left);
    found->copy_out(store.data(), store.size());
    found->sources.clear();
    found->sources.emplace_back(asio::buffer(store));
    found->next_source = 0;
    found->left = store.size();
    found->is_copied = true;
  }
}

/// Returns false if it has to wait, or clears `may_offer` as well if windows or locked memory are
/// short. That is no error, because a record always works.
bool outbox::offer(outgoing_message& first) {
  channel_protocol& protocol = link_.protocol;
  if (!writer_.flush() || !link_.may_send() || !protocol.offers().can_open() ||
      protocol.send_budget().left() < message_overhead) {
    return false;
  }
  boost::container::static_vector<memory_slice, most_offer_ranges> slices;
  for (const outgoing_message::source& each : first.sources) {
    slices.push_back(each.region);
  }
  const std::span<const memory_slice> all(slices.data(), slices.size());
  bindable_regions regions = prepare_windows(all);
  const auto open = [&] {
    first.offer = protocol.offers().open(static_cast<std::uint32_t>(first.size));
  };
  first.may_offer = !regions.empty() && !attempt(open).code;
  if (!first.may_offer) {
    return false;
  }
  bind_windows(all, std::move(regions), first.windows);
  offer_ranges ranges;
  for (const window_state::pointer& each : first.windows) {
    ranges.push_back(each->remote());
  }
  link_.send(protocol.offer(ranges));
  first.now = stage::offered;
  offered_.push(waiting_.pop());
  return true;
}

void outbox::on_answer(frame_kind answer, std::uint32_t offer) noexcept {
  const auto found = std::ranges::find(offered_, offer, &outgoing_message::offer);
  if (found != offered_.end()) {
    found->answer = answer;
    found->now = stage::answered;
    link_.queues.count_sent(answer == frame_kind::taken ? found->size : 0);
    has_lost_message_ |= answer == frame_kind::declined && !found->is_cancelled;
  }
}

void outbox::advance_offer(outgoing_message& offered) {
  if (offered.now == stage::answered && link_.is_up()) {
    invalidate_windows(offered);
    offered.now = stage::pulled;
    if (offered.answer == frame_kind::taken) {
      retire(offered_, offered, {});
      return;
    }
    if (offered.answer == frame_kind::declined || offered.is_cancelled) {
      retire(offered_, offered,
             offered.is_cancelled ? asio::error::operation_aborted : asio::error::broken_pipe);
      return;
    }
  }
  if (offered.now == stage::pulled && !link_.engine().is_in_background() &&
      write_bytes(offered, frame_kind::fragment)) {
    note_sent();
    retire(offered_, offered, {});
  }
}

/// Completes a send as soon as the device has finished with its memory.
void outbox::retire(queue& from, outgoing_message& done, const error_code& outcome) {
  from.erase(done);
  if (done.now == stage::begun) {
    owes_abandonment_ = done.left != 0;
    done.now = stage::unsent;
  }
  has_lost_message_ |= outcome == asio::error::broken_pipe;
  if (link_.has_reached(done.zero_copy_end)) {
    finish(done, outcome);
  } else {
    done.op->outcome = outcome;
    finishing_.push(done);
  }
}

void outbox::withdraw(queue& from, outgoing_message& cancelled) {
  cancelled_ += std::exchange(cancelled.is_cancelled, true) ? 0U : 1U;
  if (&from == &finishing_) {
    if (link_.has_reached(cancelled.zero_copy_end)) {
      retire(from, cancelled, cancelled.op->outcome);
    }
    return;
  }
  if (&from == &offered_) {
    link_.protocol.offers().withdraw(cancelled.offer);
  }
  // The peer may be reading an offer until it has answered.
  if (&from == &waiting_ || cancelled.now == stage::pulled) {
    retire(from, cancelled, asio::error::operation_aborted);
  }
}

bool outbox::cancel(operation& op, asio::cancellation_type type) {
  const auto [from, found] = find_among({&waiting_, &offered_, &finishing_}, op);
  // The pieces of a batch cannot be undone.
  if (found != nullptr && (!found->batch_size || type != asio::cancellation_type::total)) {
    withdraw(*from, *found);
  }
  return found != nullptr;
}

void outbox::cancel_all() {
  for (queue* const each : {&finishing_, &offered_, &waiting_}) {
    each->for_each([this, each](outgoing_message& message) { withdraw(*each, message); });
  }
}

bool outbox::has_undelivered() const noexcept {
  return has_lost_message_ || has_open_frame() || !waiting_.empty() ||
         std::ranges::any_of(offered_, [](const outgoing_message& message) {
           return !message.is_cancelled && !was_taken(message);
         });
}

bool outbox::exposes_borrowed_memory() const noexcept {
  const auto is_exposed = [](const outgoing_message& message) {
    return !message.windows.empty() && std::ranges::any_of(message.sources, [](const auto& each) {
      return internals::region_of(each.region)->is_borrowed;
    });
  };
  return std::ranges::any_of(offered_, is_exposed) || std::ranges::any_of(finishing_, is_exposed);
}

void outbox::fail_all(const error_code& cause) {
  const auto failure_of = [&cause](const outgoing_message& message) {
    return message.is_cancelled ? error_code(asio::error::operation_aborted) : cause;
  };
  // A fully posted send has succeeded if the device completed it, or if the peer's close report
  // counts everything that we sent.
  const bool peer_has_all = link_.protocol.control().peer_has_all();
  while (!finishing_.empty()) {
    outgoing_message& done = finishing_.pop();
    const bool is_settled = done.op->outcome || peer_has_all || was_taken(done) ||
                            link_.has_reached(done.zero_copy_end);
    finish(done, is_settled ? done.op->outcome : failure_of(done));
  }
  for (queue* const each : {&offered_, &waiting_}) {
    while (!each->empty()) {
      outgoing_message& unsent = each->pop();
      finish(unsent, was_taken(unsent) ? error_code() : failure_of(unsent));
    }
  }
  spare_windows_.clear();
  writer_.release_memory();
}

void outbox::finish(outgoing_message& done, const error_code& outcome) {
  const bool has_all_pieces = !outcome || link_.has_reached(done.zero_copy_end);
  if (done.batch_size) {
    done.op->results = {has_all_pieces ? *done.batch_size : done.pieces_done};
  } else {
    done.op->results = {outcome ? 0 : done.size};
  }
  link_.engine().complete(*done.op, outcome);
  cancelled_ -= done.is_cancelled ? 1U : 0U;
  for (window_state::pointer& each : done.windows) {
    each->forget_range();
    if (spare_windows_.size() < spare_windows_.capacity()) {
      spare_windows_.push_back(std::move(each));
    }
  }
  recycle(done);
}

void outbox::recycle(outgoing_message& unused) noexcept {
  unused.sources.clear();
  unused.windows.clear();
  unused.next_source = 0;
  unused.zero_copy_end = 0;
  unused.batch_size.reset();
  unused.now = stage::unsent;
  unused.is_cancelled = unused.is_copied = false;
  pool_.give_back(unused);
}

}  // namespace rdmasio::detail
