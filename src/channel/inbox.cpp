#include "channel/inbox.hpp"

#include <utility>

namespace rdmasio::detail {
namespace {

offered_message* as_offer(large_message& any) noexcept {
  return any.is_offer() ? &static_cast<offered_message&>(any) : nullptr;
}

}  // namespace

inbox::inbox(channel_link& link)
    : link_(link), pool_(link.engine().service<node_pool<receive_waiter>>()) {}

inbox::~inbox() {
  if (offers_) {
    offers_->match(entries_, waiting_, true);
  }
  while (!entries_.empty()) {
    if (inbox_entry& first = entries_.pop(); first.is_large) {
      delete &static_cast<large_message&>(first);
    } else {
      frame_part::discarder()(&static_cast<frame_part&>(first));
    }
  }
}

// ---- The peer's frames. The protocol has checked that each one is in its turn. ----

void inbox::begin_message(std::size_t size) {
  unfinished_ = new large_message(size, false);
  entries_.push(*unfinished_);
}

void inbox::continue_message(frame_part::pointer part) {
  unfinished_->add(std::move(part));
  unfinished_ = unfinished_->has_arrived() ? nullptr : unfinished_;
}

void inbox::on_abandonment() noexcept { std::exchange(unfinished_, nullptr)->is_withdrawn = true; }

void inbox::on_offer(std::uint32_t id, const offer_ranges& ranges, transfer_queue& transfers) {
  if (!offers_) {
    offers_ = std::make_unique<incoming_offers>(link_, transfers);
  }
  auto added = std::make_unique<offered_message>(id, ranges);
  offers_->add(*added);
  entries_.push(*added.release());
}

void inbox::on_fragment(std::uint32_t id, frame_part::pointer part) {
  if (offered_message* const offer = offers_->find(id)) {
    offer->add(std::move(part));
  }
}

void inbox::on_withdrawal(std::uint32_t id) noexcept {
  if (offered_message* const offer = offers_ ? offers_->find(id) : nullptr) {
    offer->is_withdrawn = true;
    offer->drop_parts();
  }
}

// ---- The application ----

void inbox::wait(message_operation& op) {
  receive_waiter& added = pool_.take();
  added.op = &op;
  added.destination.reset();
  waiting_.push(added);
}

void inbox::wait(sized_operation& op, asio::mutable_buffer bytes, const memory_slice& slice) {
  receive_waiter& added = pool_.take();
  added.op = &op;
  added.destination = bytes;
  added.slice = slice;
  waiting_.push(added);
}

std::optional<message> inbox::try_take() {
  std::optional<message> next;
  attempt([&] {
    serve();  // It drops what was withdrawn.
    if (entries_.empty() || !waiting_.empty()) {
      return;
    }
    if (!entries_.front().is_large) {
      static_cast<frame_part&>(entries_.front()).prepare_to_hand_over();
      next = take();
    } else if (auto& first = static_cast<large_message&>(entries_.front()); first.has_arrived()) {
      next = first.take();
      pop_large();
    }
  });
  return next;
}

[[gnu::noinline]] void inbox::serve_all() {
  do {
    while (!waiting_.empty() && is_ready() && !waiting_.front().destination && !drops_) {
      hand_over(take());
    }
    if (offers_) [[unlikely]] {
      offers_->match(entries_, waiting_, drops_);
    }
    if (cancelled_ != 0) [[unlikely]] {
      settle_cancellations();
    }
  } while (!entries_.empty() && advance());
  while (entries_.empty() && is_over() && !waiting_.empty()) {
    finish(waiting_.front(),
           link_.protocol.control().peer_has_closed() ? asio::error::eof : ending_);
  }
}

void inbox::settle_cancellations() {
  waiting_.for_each([this](receive_waiter& each) {
    if (each.is_cancelled) {
      try_to_withdraw(each);
    }
  });
  if (offers_) {
    offers_->match(entries_, waiting_, drops_);
  }
}

/// The `advance` functions return whether the first entry, or the first receive, is done with.
bool inbox::advance() {
  inbox_entry& first = entries_.front();
  return first.is_large ? advance_large(static_cast<large_message&>(first))
                        : advance_records(static_cast<frame_part&>(first));
}

bool inbox::advance_records(frame_part& first) {
  if (drops_) {
    link_.protocol.control().note_dropped();
    take();
    return true;
  }
  if (waiting_.empty() || waiting_.front().is_read_into) {
    return false;
  }
  receive_waiter& next = waiting_.front();
  if (!next.destination) {
    const diagnostics failure = attempt([&first] { first.prepare_to_hand_over(); });
    failure.code ? finish(next, failure.code) : hand_over(take());
  } else if (link_.engine().is_in_background()) {
    return false;
  } else if (const std::size_t size = first.next_size(); !refuse_if_too_long(size)) {
    asio::buffer_copy(*next.destination, take().data());
    finish(next, {}, size);
  }
  return true;
}

bool inbox::advance_large(large_message& first) {
  if (offered_message* const offer = as_offer(first); offer != nullptr && offer->read != nullptr) {
    receive_waiter& reader = *offer->reader;
    if (!offers_->finish_read(*offer)) {
      return false;
    }
    finish(reader, {}, first.size());
    link_.protocol.want_offers(true);
    pop_large();
    return true;
  }
  if (first.is_withdrawn || (is_over() && !first.has_arrived()) ||
      (drops_ && first.has_arrived())) {
    if (first.has_arrived() && !first.is_withdrawn) {
      link_.protocol.control().note_dropped();
    }
    drops_ |= !first.is_withdrawn;  // What follows a message that was lost must not be delivered.
    pop_large();
    return true;
  }
  if (drops_) {
    first.drop_parts();
    release_placed(first);
    return false;
  }
  if (waiting_.empty() || waiting_.front().is_read_into) {
    return false;
  }
  const bool was_registered = waiting_.front().slice.size() != 0;
  const bool is_done = waiting_.front().destination ? fill_destination(first) : fill_message(first);
  if (first.is_delivered) {
    if (first.size() >= least_zero_copy_size) {
      link_.protocol.want_offers(was_registered && link_.queues.limits().reads);
    }
    pop_large();
  } else {
    release_placed(first);
  }
  return is_done;
}

bool inbox::fill_destination(large_message& first) {
  receive_waiter& next = waiting_.front();
  if (link_.engine().is_in_background()) {
    return false;
  }
  if (refuse_if_too_long(first.size())) {
    return true;
  }
  const asio::mutable_buffer destination = next.destination.value_or(asio::mutable_buffer());
  if (first.is_assembled_here()) {
    first.assemble();
    if (first.has_arrived()) {
      asio::buffer_copy(destination, first.take().data());
    }
  } else {
    first.place_in(static_cast<std::byte*>(destination.data()));
  }
  first.is_delivered = first.has_arrived();
  if (first.is_delivered) {
    finish(next, {}, first.size());
  }
  return first.is_delivered;
}

/// A message that stays in its buffers holds its budget until it is whole, so it must fit the half
/// of the budget that the peer is sure to have.
bool inbox::fill_message(large_message& first) {
  const diagnostics failure = attempt([&] {
    if (first.has_arrived()) {
      hand_over(first.take());
      first.is_delivered = true;
    } else if (!first.can_stay() ||
               first.size() + message_overhead > link_.protocol.receive_budget().size() / 2) {
      first.assemble();
    }
  });
  if (failure.code) {
    finish(waiting_.front(), failure.code);
  }
  return first.is_delivered || failure.code;
}

bool inbox::refuse_if_too_long(std::size_t size) {
  receive_waiter& next = waiting_.front();
  const std::size_t room = next.destination.value_or(asio::mutable_buffer()).size();
  if (size <= room) {
    return false;
  }
  attempt([&] {
    next.op->owner->record({error::message_too_long, "receive",
                            std::string(link_.queues.device_name()),
                            fmt::format("{} bytes do not fit a destination of {}", size, room)});
  });
  finish(next, error::message_too_long, size);
  return true;
}

/// The bytes of an offer take no budget.
void inbox::release_placed(const large_message& first) noexcept {
  if (!first.is_offer()) {
    const auto placed = static_cast<std::uint32_t>(first.placed());
    link_.protocol.receive_budget().release(placed - std::exchange(released_of_first_, placed));
  }
}

void inbox::pop_large() noexcept {
  const std::unique_ptr<large_message> first(&static_cast<large_message&>(entries_.pop()));
  first->drop_parts();
  release_placed(*first);
  link_.protocol.receive_budget().release(message_overhead);
  released_of_first_ = 0;
  unfinished_ = unfinished_ == first.get() ? nullptr : unfinished_;
  if (offered_message* const offer = as_offer(*first)) {
    offers_->remove(*offer);
  }
}

// ---- Ending receives ----

/// Aborts a receive, unless the device holds its destination, or there is no memory for the part of
/// a message that is in it.
bool inbox::try_to_withdraw(receive_waiter& cancelled) {
  if (cancelled.is_read_into) {
    return false;
  }
  if (&cancelled == &waiting_.front() && cancelled.destination && !drops_ && !entries_.empty() &&
      entries_.front().is_large) {
    auto& first = static_cast<large_message&>(entries_.front());
    const auto* const earlier = static_cast<const std::byte*>(cancelled.destination->data());
    if (first.placed() != 0 && !first.is_withdrawn && !first.is_assembled_here() &&
        (link_.engine().is_in_background() || attempt([&] { first.assemble(earlier); }).code)) {
      return false;
    }
  }
  finish(cancelled, asio::error::operation_aborted);
  return true;
}

void inbox::withdraw(receive_waiter& cancelled) {
  cancelled_ += std::exchange(cancelled.is_cancelled, true) ? 0U : 1U;
  if (cancelled.is_read_into) {
    offers_->match(entries_, waiting_, drops_);
  }
  try_to_withdraw(cancelled);
}

bool inbox::cancel(operation& op) {
  receive_waiter* const found = waiting_.find(op);
  if (found != nullptr) {
    withdraw(*found);
  }
  return found != nullptr;
}

void inbox::cancel_all() {
  // All are marked first, so that no read is started for one that is about to go.
  for (receive_waiter& each : waiting_) {
    cancelled_ += std::exchange(each.is_cancelled, true) ? 0U : 1U;
  }
  waiting_.for_each([this](receive_waiter& each) { withdraw(each); });
}

void inbox::on_ended(const error_code& cause) {
  ending_ = cause;
  serve();
}

void inbox::finish(receive_waiter& done, const error_code& outcome, std::size_t size) {
  waiting_.erase(done);
  if (done.destination) {
    static_cast<sized_operation*>(done.op)->results = {size};
  }
  link_.engine().complete(*done.op, outcome);
  cancelled_ -= std::exchange(done.is_cancelled, false) ? 1U : 0U;
  done.slice = {};
  pool_.give_back(done);
}

}  // namespace rdmasio::detail
