#pragma once

#include "json_report.hpp"
#include "perf_meter.hpp"
#include "perf_plan.hpp"

namespace rdmasio::command {

/// Prints a row for each test as it ends, or with `--json` all at the end.
class perf_report {
 public:
  explicit perf_report(bool as_json);

  /// One line on standard error that rewrites itself, if that is a terminal.
  [[nodiscard]] bool shows_progress() const { return shows_progress_; }
  void progress(const perf_plan& plan, std::size_t total, double share) const;

  void add(const perf_plan& plan, const perf_meter& meter);
  void finish(const std::exception_ptr& failure) const;

 private:
  void erase_progress() const;

  bool as_json_;
  bool shows_progress_;
  json::array results_;
};

}  // namespace rdmasio::command
