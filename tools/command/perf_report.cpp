#include "perf_report.hpp"

#include <unistd.h>

#include <cmath>

#include "output.hpp"

namespace rdmasio::command {
namespace {

constexpr std::string_view erase_line = "\r\x1b[K";
constexpr std::string_view row = "{:<11}{:<9}{:<10}{:>8}{:>11}{:>9}{}";

std::string latency_columns(const histogram& times) {
  if (times.count() == 0) return "";
  return fmt::format(" {:>8.1f} {:>8.1f} {:>8.1f} {:>8.1f}", in_microseconds(times.percentile(50)),
                     in_microseconds(times.percentile(99)), in_microseconds(times.percentile(99.9)),
                     in_microseconds(times.max()));
}

}  // namespace

perf_report::perf_report(bool as_json)
    : as_json_(as_json), shows_progress_(isatty(STDERR_FILENO) != 0) {}

void perf_report::progress(const perf_plan& plan, std::size_t total, double share) const {
  note_raw(fmt::format("{}test {} of {}: {} {} {}, {:.0f}%", erase_line, results_.size() + 1, total,
                       plan.layer, plan.wait, plan.test, 100 * std::min(share, 1.0)));
}

void perf_report::erase_progress() const {
  if (shows_progress_) note_raw(erase_line);
}

void perf_report::add(const perf_plan& plan, const perf_meter& meter) {
  const histogram& times = meter.round_trips();
  const std::uint64_t messages = plan.echoes() ? times.count() : meter.sent();
  const std::chrono::nanoseconds elapsed = plan.echoes() ? times.total() : meter.elapsed();
  const double rate =
      static_cast<double>(messages) / std::chrono::duration<double>(elapsed).count();
  const double bandwidth = rate * static_cast<double>(plan.size);

  erase_progress();
  if (!as_json_) {
    if (results_.empty()) {
      print(row, "layer", "wait", "test", "bytes", "per second", "MB/s",
            "   p50 us   p99 us p99.9 us   max us");
    }
    print(row, plan.layer, plan.wait, plan.test, plan.size, std::llround(rate),
          fmt::format("{:.2f}", bandwidth / 1e6), latency_columns(times));
  }
  results_.push_back({{"layer", plan.layer},
                      {"wait", plan.wait},
                      {"test", plan.test},
                      {"size", plan.size},
                      {"messages", messages},
                      {"elapsed_ns", elapsed.count()},
                      {"messages_per_second", std::llround(rate)},
                      {"bytes_per_second", std::llround(bandwidth)},
                      {"round_trip_ns", json_of(times)}});
}

void perf_report::finish(const std::exception_ptr& failure) const {
  erase_progress();
  if (as_json_) print_json({{"results", results_}, {"error", json_of(failure)}});
}

}  // namespace rdmasio::command
