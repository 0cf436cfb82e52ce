#include "cm/request_queue.hpp"

#include <boost/assert.hpp>

#include "cm/handshake_codec.hpp"
#include "cm/request_core.hpp"
#include "core/log.hpp"

namespace rdmasio::detail {

void request_queue::offer(std::unique_ptr<managed_id> child) {
  BOOST_ASSERT(child->state() == cm_state::requested);
  if (std::cmp_greater(pending_token_.use_count(), max_pending_)) {
    ++engine_.totals().requests_over_limit;
    log(engine_, log_level::warning, "rejected {}: {} clients are pending already",
        child->info().addresses.remote, max_pending_);
    child->reject({});
    return;
  }
  if (codec_ != nullptr && codec_->reject_if_incompatible(engine_, *child).code) {
    return;
  }
  child->hold_during_handshake(pending_token_);
  arrived_.push_back(std::move(child));
  hand_out();
}

void request_queue::take(request_operation& op) {
  waiting_.push(op);
  // If allocation fails, that client is dropped and `op` waits for the next.
  attempt([this] { hand_out(); });
}

void request_queue::hand_out() {
  while (!waiting_.empty() && !arrived_.empty()) {
    std::unique_ptr<managed_id> child = std::move(arrived_.front());
    arrived_.pop_front();
    if (child->state() == cm_state::requested) {  // Otherwise its device was removed.
      auto& op = static_cast<request_operation&>(waiting_.front());
      request_core::hand_out(std::get<0>(op.results), io_, engine_, std::move(child));
      waiting_.pop();
      engine_.complete(op);
    }
  }
}

}  // namespace rdmasio::detail
