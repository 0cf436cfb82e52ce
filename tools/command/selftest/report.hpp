// What `selftest` prints.
#pragma once

#include <chrono>
#include <map>

#include "json_report.hpp"
#include "selftest/result.hpp"

namespace rdmasio::command::selftest {

/// As text, each part is printed when it is added, so a crash of the machine loses none. As JSON,
/// all is printed by `finish`.
class test_report {
 public:
  explicit test_report(bool as_json) : as_json_(as_json) {}

  /// A device that has no address to test.
  void add_untested(std::string_view device);

  /// Starts the results for an address. Each side's information is null if it is not known.
  void begin_run(const std::string& title, const json::value& local, const json::value& peer);
  void add_result(std::string_view name, const result& outcome, std::chrono::nanoseconds elapsed);

  /// `failure` is what cut the work short, if anything. Returns whether all is well.
  bool finish(const std::exception_ptr& failure, bool was_interrupted);

 private:
  bool as_json_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  json::array runs_;
  json::array untested_;
  std::map<status, std::size_t> counts_;
  std::vector<std::string> failed_;
};

}  // namespace rdmasio::command::selftest
