#include "cm/request_queue.hpp"

#include <algorithm>
#include <boost/assert.hpp>

#include "cm/handshake_codec.hpp"
#include "core/log.hpp"

namespace rdmasio::detail {

void require_read_wait(asio::socket_base::wait_type what) {
  if (what != asio::socket_base::wait_read) {
    fail(asio::error::operation_not_supported, "wait on an acceptor", {},
         "only wait_read can ever end");
  }
}

std::size_t max_pending_for(int backlog) noexcept {
  return std::max(static_cast<std::size_t>(std::max(backlog, 0)), cm_id::default_max_pending);
}

void request_queue::offer(std::unique_ptr<managed_id> child) {
  BOOST_ASSERT(child->state() == cm_state::requested);
  if (std::cmp_greater(pending_token_.use_count(), max_pending_)) {
    ++engine_.totals().requests_over_limit;
    log(engine_, events::client_refused, child->info().label(),
        field("message", "max_pending clients are waiting already"), field("limit", max_pending_));
    child->reject({});
    return;
  }
  if (codec_ != nullptr && codec_->reject_if_incompatible(engine_, *child).code) {
    return;
  }
  child->hold_during_handshake(pending_token_);
  request_core::pointer request(new request_core(engine_, std::move(child), early_));
  arrived_.push_back(std::move(request));
  hand_out();
}

void request_queue::take(request_operation& op) {
  (op.is_blocking ? blocked_ : waiting_).push(op);
  // If allocation fails, that client is dropped and `op` waits for the next.
  attempt([this] { hand_out(); });
}

void request_queue::wait_for_request(operation& op) {
  watching_.push(op);
  attempt([this] { hand_out(); });
}

bool request_queue::cancel(operation& op) {
  return engine_.abort_if_in(waiting_, op) || engine_.abort_if_in(blocked_, op) ||
         engine_.abort_if_in(watching_, op);
}

void request_queue::fail_waiting(const error_code& cause, bool is_closed) {
  engine_.complete_all(waiting_, cause);
  if (is_closed) {
    engine_.complete_all(blocked_, cause);
  }
  watching_.for_each([&](operation& op) {
    if (is_closed || !op.is_blocking) {
      watching_.erase(op);
      engine_.complete(op, cause);
    }
  });
}

void request_queue::hand_out() {
  while (!arrived_.empty()) {
    operation_queue<>& takers = blocked_.empty() ? waiting_ : blocked_;
    const bool is_alive = arrived_.front()->is_alive();
    // While the context stands still, a blocking accept may yet come for the client.
    const bool is_for_later = blocked_.empty() && !waiting_.empty() && engine_.is_in_background();
    if (is_alive && (takers.empty() || is_for_later)) {
      if (is_for_later) {
        engine_.defer_to_context(*this);
      }
      engine_.complete_all(watching_, {});
      return;
    }
    request_core::pointer request = std::move(arrived_.front());
    arrived_.pop_front();
    if (is_alive) {
      auto& op = static_cast<request_operation&>(takers.front());
      request_core::hand_out(std::get<0>(op.results), io_, std::move(request));
      takers.pop();
      engine_.complete(op);
    }
  }
}

}  // namespace rdmasio::detail
