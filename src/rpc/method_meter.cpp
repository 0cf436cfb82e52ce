#include "rpc/method_meter.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <rdmasio/rpc/error.hpp>
#include <utility>

#include "core/failure.hpp"
#include "core/socket_totals.hpp"

namespace rdmasio::detail::calls {
namespace {

constexpr double timed_per_second = 50;
constexpr double longest_mean_gap = 64;
constexpr std::uint64_t calls_per_period = 1000;

std::size_t bucket_of(method_meter::clock::duration latency) noexcept {
  const auto microseconds = std::chrono::ceil<std::chrono::microseconds>(latency).count();
  const auto below = static_cast<std::uint64_t>(std::max<std::int64_t>(microseconds, 1) - 1);
  return std::min<std::size_t>(std::bit_width(below), rpc::latency_histogram::size - 1);
}

}  // namespace

/// The gaps are geometric. So no pattern of calls can keep step with them, and a slow call, which
/// ends in the middle of a gap, stands for as many others as a quick one.
void method_meter::begin_timed(clock::time_point now) noexcept {
  const std::chrono::duration<double> elapsed = now - period_start_;
  const std::uint64_t calls = planned_ - calls_before_period_;
  if (planned_ == 1) {
    period_start_ = now;
  } else if (calls >= calls_per_period || (mean_gap_ > 1 && elapsed.count() >= 1)) {
    const double rate = static_cast<double>(calls) / std::max(elapsed.count(), 1e-9);
    mean_gap_ = std::clamp(rate / timed_per_second, 1.0, longest_mean_gap);
    period_start_ = now;
    calls_before_period_ = planned_;
  }
  until_timed_ = 1;
  if (mean_gap_ > 1 && latest_) {
    until_timed_ += std::geometric_distribution<std::uint64_t>(1 / mean_gap_)(random_);
  }
  planned_ += until_timed_;
}

void method_meter::count_failure(const error_code& cause) noexcept {
  if (cause.category() == rpc::application_category()) {
    detail::count_failure(totals_.failures, cause);
  } else {
    attempt([&] { ++totals_.failures[cause]; });  // The application's codes never crowd these out.
  }
}

void method_meter::end_timed(clock::duration latency) noexcept {
  settle_untimed();
  latest_ = latency;
  record(1);
}

void method_meter::settle_untimed() noexcept { record(std::exchange(untimed_ends_, 0)); }

void method_meter::record(std::uint64_t calls) noexcept {
  if (latest_) {
    totals_.latency.counts.at(bucket_of(*latest_)) += calls;
    totals_.latency.sum += std::chrono::duration<double>(*latest_) * static_cast<double>(calls);
  }
}

void method_meter::add_to(rpc::method_counters& sum) noexcept {
  settle_untimed();
  const std::uint64_t calls = planned_ - until_timed_;
  until_timed_ = 1;
  planned_ = calls + 1;
  const auto& counts = totals_.latency.counts;
  sum.calls += calls;
  sum.in_progress += calls - std::reduce(counts.begin(), counts.end());
  sum.request_bytes += totals_.request_bytes;
  sum.reply_bytes += totals_.reply_bytes;
  add_failures(sum.failures, totals_.failures);
  std::ranges::transform(sum.latency.counts, counts, sum.latency.counts.begin(), std::plus());
  sum.latency.sum += totals_.latency.sum;
}

}  // namespace rdmasio::detail::calls
