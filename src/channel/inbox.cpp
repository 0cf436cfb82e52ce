#include "channel/inbox.hpp"

#include <utility>

namespace rdmasio::detail {

using state = message_batch::state;

inbox::inbox(channel_link& link)
    : link_(link), pool_(link.engine().service<node_pool<waiter>>()), rendezvous_(link) {}

inbox::~inbox() {
  while (!batches_.empty()) {
    batches_.pop().discard();
  }
}

void inbox::add(message_batch& arrived) noexcept {
  batches_.push(arrived);
  if (arrived.what == state::offered) {
    last_offer_ = &arrived;
  }
}

/// The protocol allows a withdrawal only for the last offer, while that is unfinished.
void inbox::on_withdrawal() noexcept {
  if (rendezvous_.is_active() && &batches_.front() == last_offer_) {
    rendezvous_.on_withdrawal();
  } else {
    last_offer_->what = state::withdrawn;
  }
}

void inbox::wait(message_operation& op) {
  waiter& added = pool_.take();
  added.op = &op;
  added.destination.reset();
  waiting_.push(added);
}

void inbox::wait(sized_operation& op, asio::mutable_buffer bytes, const memory_slice& slice) {
  waiter& added = pool_.take();
  added.op = &op;
  added.destination = bytes;
  added.slice = slice;
  waiting_.push(added);
}

inline void inbox::hand_over_message() {
  waiter& next = waiting_.pop();
  auto& op = static_cast<message_operation&>(*next.op);
  // The old `message` is empty, so it needs no destructor call.
  std::construct_at(&std::get<0>(op.results), take());
  link_.engine().complete(op);
  pool_.give_back(next);
}

void inbox::serve() {
  while (!waiting_.empty() && !waiting_.front().destination && is_ready() && !drops_) {
    hand_over_message();
  }
  while (!batches_.empty() && (rendezvous_.is_active() ? advance_rendezvous() : advance_first())) {
  }
  if (batches_.empty() && (ending_ || link_.protocol.control().peer_has_closed())) [[unlikely]] {
    while (!waiting_.empty()) {
      finish_first_waiter(link_.protocol.control().peer_has_closed() ? asio::error::eof : ending_);
    }
  }
}

/// The `advance_` functions return whether they made progress.
bool inbox::advance_rendezvous() {
  if (must_leave_destination()) {
    return false;
  }
  if (link_.protocol.control().peer_has_closed()) {
    rendezvous_.on_withdrawal();  // A message that has fully arrived is still delivered.
  }
  rendezvous_.advance();
  if (!rendezvous_.is_over()) {
    return false;
  }
  message_batch& first = batches_.front();
  const bool is_whole = rendezvous_.is_whole();
  first.what = is_whole && !receives_in_place_ ? state::transferred : state::withdrawn;
  rendezvous_.finish();
  if (std::exchange(receives_in_place_, false)) {
    if (const error_code cancelled = waiting_.front().op->outcome; is_whole || cancelled) {
      finish_first_waiter(is_whole ? error_code() : cancelled, is_whole ? first.next_size() : 0);
    }
  }
  return true;
}

bool inbox::advance_first() {
  const state what = batches_.front().what;
  const bool will_not_come =
      what == state::offered && (ending_ || link_.protocol.control().peer_has_closed());
  if (what == state::withdrawn || will_not_come) {
    link_.protocol.release(0);
    batches_.pop().discard();
  } else if (drops_ && what == state::offered) {
    // Decline the offer: the sender may be closing too, and each side would wait for the other.
    if (link_.protocol.can_pull() && link_.may_send()) {
      link_.send(link_.protocol.pull(0, std::nullopt));
    }
    return false;
  } else if (drops_) {
    link_.protocol.control().note_dropped();
    take();
  } else if (!waiting_.empty() &&
             !(waiting_.front().destination && link_.engine().is_in_background())) {
    serve_first_waiter();
  } else {
    return false;
  }
  return true;
}

void inbox::serve_first_waiter() {
  message_batch& first = batches_.front();
  const waiter& next = waiting_.front();
  const std::size_t size = first.next_size();
  if (!next.destination) {
    if (is_ready()) {
      hand_over_message();
    } else if (const diagnostics failure =
                   attempt([&] { rendezvous_.begin({first.make_room(), size}, {}); });
               failure.code) {
      finish_first_waiter(failure.code);
    }
  } else if (size > next.destination->size()) {
    attempt([&] {
      next.op->owner->record(
          {error::message_too_long, "receive", std::string(link_.queues.device_name()),
           fmt::format("{} bytes do not fit a destination of {}", size, next.destination->size())});
    });
    finish_first_waiter(error::message_too_long, size);
  } else if (is_ready()) {
    asio::buffer_copy(*next.destination, take().data());
    finish_first_waiter({}, size);
  } else {
    rendezvous_.begin({static_cast<std::byte*>(next.destination->data()), size}, next.slice);
    receives_in_place_ = true;
  }
}

/// Moves the rendezvous receive from the waiter's destination to memory that the batch owns.
/// Returns false if a memory window is still open on the destination, or allocation fails.
bool inbox::detach_rendezvous() {
  if (rendezvous_.is_exposed() ||
      attempt([this] { rendezvous_.move_to(batches_.front().make_room(), !drops_); }).code) {
    return false;
  }
  receives_in_place_ = false;
  return true;
}

/// Aborts a receive, unless the device holds its destination. Returns whether it did.
bool inbox::withdraw(waiter& cancelled) {
  if (receives_in_place_ && &cancelled == &waiting_.front() && !detach_rendezvous()) {
    return false;
  }
  waiting_.erase(cancelled);
  finish(cancelled, asio::error::operation_aborted);
  return true;
}

bool inbox::cancel(operation& op) {
  waiter* const found = waiting_.find(op);
  if (found != nullptr) {
    withdraw(*found);
  }
  return found != nullptr;
}

bool inbox::cancel_all() {
  waiting_.for_each([this](waiter& each) {
    if (!withdraw(each)) {
      each.op->outcome = asio::error::operation_aborted;
    }
  });
  return !waiting_.empty();
}

bool inbox::exposes_borrowed_memory() const noexcept {
  if (!receives_in_place_ || !rendezvous_.is_exposed()) {
    return false;
  }
  const memory_slice& destination = waiting_.front().slice;
  return destination.size() == 0 || internals::region_of(destination)->is_borrowed;
}

void inbox::on_ended(const error_code& cause) {
  ending_ = cause;
  rendezvous_.on_ended();
  serve();
}

void inbox::finish_first_waiter(const error_code& outcome, std::size_t size) {
  waiter& done = waiting_.pop();
  if (done.destination) {
    static_cast<sized_operation*>(done.op)->results = {size};
  }
  finish(done, outcome);
}

void inbox::finish(waiter& done, const error_code& outcome) {
  link_.engine().complete(*done.op, outcome);
  done.slice = {};
  pool_.give_back(done);
}

}  // namespace rdmasio::detail
