#include "channel/revocations.hpp"

namespace rdmasio::detail {

revocations::revocations(channel_link& link, transfer_queue& transfers)
    : link_(link), transfers_(transfers), pool_(link.engine().service<node_pool<entry>>()) {}

void revocations::add(operation& op, memory_window& window) {
  entry& added = pool_.take();
  added.op = &op;
  added.window = window_state::take_from(window);
  waiting_.push(added);
}

void revocations::on_revocation(const remote_buffer& range) {
  peers_.add(range);
  transfers_.stop_users_of(range);
}

void revocations::serve() {
  channel_protocol& protocol = link_.protocol;
  while (!asked_.empty() && protocol.own_revocations().is_answered(asked_.front().number)) {
    finish(asked_, asked_.front(), {});
  }
  answer();
  while (!waiting_.empty() && link_.may_send()) {
    const remote_buffer& range = waiting_.front().window->remote();
    own_.add(range);
    link_.send(protocol.revoke(range));
    waiting_.front().number = protocol.own_revocations().made;
    asked_.push(waiting_.pop());
  }
}

/// A frame may pass a read, so the answer waits for all that was posted before the revocation.
void revocations::answer() {
  const channel_protocol::request_count& asked = link_.protocol.peer_revocations();
  while (asked.made != asked.answered) {
    if (!answer_) {
      answer_ = {asked.made, link_.last_mark};
    }
    if (!link_.has_reached(answer_->mark) || !link_.may_send()) {
      return;
    }
    link_.send(link_.protocol.revoked(answer_->count));
    answer_.reset();
  }
}

bool revocations::cancel(operation& op, asio::cancellation_type type) {
  const auto [from, found] = find_among({&waiting_, &asked_}, op);
  if (found != nullptr && type != asio::cancellation_type::total) {
    finish(*from, *found, asio::error::operation_aborted);
  }
  return found != nullptr;
}

void revocations::finish_all(const error_code& outcome) {
  for (queue* const each : {&asked_, &waiting_}) {
    while (!each->empty()) {
      finish(*each, each->front(), outcome);
    }
  }
}

void revocations::finish(queue& from, entry& done, const error_code& outcome) {
  from.erase(done);
  window_state::release(std::move(done.window));
  link_.engine().complete(*done.op, outcome);
  pool_.give_back(done);
}

}  // namespace rdmasio::detail
