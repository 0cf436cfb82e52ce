#include <rdmasio/timeout.hpp>
#include <utility>

#include "core/scope_exit.hpp"
#include "core/timeout_expiry.hpp"

namespace rdmasio::detail {
namespace {

thread_local constinit bool is_expiring = false;

}  // namespace

bool is_timeout_expiring() noexcept { return is_expiring; }

error_code timeout_race::finish(error_code outcome) {
  const std::scoped_lock lock(mutex_);
  finished_ = true;
  timer_.cancel();
  const bool timed_out = expired_ && outcome == boost::asio::error::operation_aborted;
  return timed_out ? boost::asio::error::timed_out : outcome;
}

void timeout_race::cancel(boost::asio::cancellation_type type) {
  std::unique_lock lock(mutex_);
  if (!finished_) {
    lock.unlock();
    signal_.emit(type);
  }
}

void timeout_race::expire() {
  {
    const std::scoped_lock lock(mutex_);
    expired_ = true;
  }
  const scope_exit done([before = std::exchange(is_expiring, true)] { is_expiring = before; });
  cancel(boost::asio::cancellation_type::terminal);
}

}  // namespace rdmasio::detail
