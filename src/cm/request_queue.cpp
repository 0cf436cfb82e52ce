#include "cm/request_queue.hpp"

#include "cm/dialect.hpp"
#include "cm/request_core.hpp"
#include "core/log.hpp"

namespace rdmasio::detail {

void request_queue::offer(std::unique_ptr<managed_id> child) {
  if (std::cmp_greater(ticket_.use_count(), max_pending_)) {
    ++loop_.totals().requests_over_limit;
    log(loop_, log_level::warning, "rejected {}: {} clients are pending already",
        child->facts().addresses.remote, max_pending_);
    child->reject({});
    return;
  }
  if (spoken_ != nullptr && spoken_->turn_away_stranger(loop_, *child).code) {
    return;
  }
  child->hold_during_handshake(ticket_);
  arrived_.push_back(std::move(child));
  hand_out();
}

void request_queue::take(request_operation& op) {
  waiting_.push(op);
  attempt([this] { hand_out(); });  // Without memory a client is lost, and `op` takes the next.
}

void request_queue::hand_out() {
  while (!waiting_.empty() && !arrived_.empty()) {
    std::unique_ptr<managed_id> child = std::move(arrived_.front());
    arrived_.pop_front();
    if (child->state() == cm_state::requested) {  // Otherwise its device has gone.
      auto& op = static_cast<request_operation&>(waiting_.front());
      request_core::hand_out(std::get<0>(op.results), io_, loop_, std::move(child));
      waiting_.pop();
      loop_.complete(op);
    }
  }
}

}  // namespace rdmasio::detail
