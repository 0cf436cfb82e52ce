#include "histogram.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace rdmasio::command {
namespace {

/// Each power of two has this many buckets, and the times below twice as many have one each.
constexpr std::uint64_t steps = 128;

std::uint64_t bucket_of(std::uint64_t time) {
  const auto shift = static_cast<std::uint64_t>(std::bit_width(time / (2 * steps)));
  return (shift * steps) + (time >> shift);
}

std::uint64_t highest_in(std::uint64_t bucket) {
  const std::uint64_t shift = std::max<std::uint64_t>(bucket / steps, 1) - 1;
  return ((bucket - (shift * steps) + 1) << shift) - 1;
}

}  // namespace

void histogram::add(duration time) {
  const std::uint64_t bucket = bucket_of(static_cast<std::uint64_t>(time.count()));
  if (bucket >= buckets_.size()) buckets_.resize(bucket + 1);
  ++buckets_[bucket];
  min_ = count_ == 0 ? time : std::min(min_, time);
  max_ = std::max(max_, time);
  total_ += time;
  ++count_;
}

histogram::duration histogram::mean() const {
  return count_ == 0 ? duration() : total_ / static_cast<duration::rep>(count_);
}

histogram::duration histogram::percentile(double percent) const {
  // In thousandths of a percent, since 99.9% of 1000 in floating point may be above 999.
  constexpr std::uint64_t whole = 100'000;
  const auto share = static_cast<std::uint64_t>(std::llround(percent * 1000));
  const std::uint64_t rank = std::max<std::uint64_t>(((count_ * share) + whole - 1) / whole, 1);
  std::uint64_t seen = 0;
  for (std::uint64_t bucket = 0; bucket < buckets_.size(); ++bucket) {
    seen += buckets_[bucket];
    if (seen >= rank) return std::min(duration(highest_in(bucket)), max_);
  }
  return max_;
}

}  // namespace rdmasio::command
