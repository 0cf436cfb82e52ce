#include "selftest/report.hpp"

#include <boost/algorithm/string/join.hpp>
#include <boost/json/serialize.hpp>

#include "output.hpp"

namespace rdmasio::command::selftest {
namespace {

/// Prints "name=value" for each member of `group`, on lines of at most 100 columns.
void print_group(const std::string& title, const json::object& group) {
  constexpr std::size_t width = 100;
  std::string text = "  " + title + ":";
  for (const auto& each : group) {
    const json::value& value = each.value();
    const std::string shown =
        value.is_string() ? std::string(value.get_string()) : json::serialize(value);
    const std::string item =
        fmt::format(" {}={}", std::string_view(each.key()), value.is_null() ? "none" : shown);
    if (text.size() + item.size() > width) print("{}", std::exchange(text, "   "));
    text += item;
  }
  print("{}", text);
}

void print_facts(const std::string& prefix, const json::value& facts) {
  if (!facts.is_object()) return;
  for (const auto& each : facts.get_object()) {
    if (const json::object* const group = each.value().if_object()) {
      print_group(prefix + std::string(each.key()), *group);
    }
  }
}

std::string_view label_of(status value) {
  if (value == status::not_supported) return "not supported";
  return value == status::pass ? "pass" : "FAIL";
}

}  // namespace

void test_report::add_untested(std::string_view device) {
  untested_.emplace_back(device);
  if (!as_json_) print("{} is not tested: it has no usable address; run 'rdmasio doctor'", device);
}

void test_report::begin_run(const std::string& title, const json::value& local,
                            const json::value& peer) {
  runs_.push_back({{"title", title}, {"local", local}, {"peer", peer}, {"checks", json::array()}});
  if (as_json_) return;
  print("{}{}", runs_.size() + untested_.size() > 1 ? "\n" : "", title);
  print_facts("", local);
  print_facts("peer ", peer);
}

void test_report::add_result(std::string_view name, const result& outcome,
                             std::chrono::nanoseconds elapsed) {
  const bool has_detail = !outcome.detail.empty();
  ++counts_[outcome.status];
  if (outcome.status == status::fail && std::ranges::count(failed_, name) == 0) {
    failed_.emplace_back(name);
  }
  runs_.back().at("checks").as_array().push_back(
      {{"name", name},
       {"result", name_of(outcome.status)},
       {"detail", has_detail ? json::value(outcome.detail) : json::value()},
       {"elapsed_ns", elapsed.count()}});
  if (as_json_) return;
  print("  {:<14} {}{}{}", label_of(outcome.status), name, has_detail ? ": " : "", outcome.detail);
}

bool test_report::finish(const std::exception_ptr& failure, bool was_interrupted) {
  const std::chrono::nanoseconds elapsed = std::chrono::steady_clock::now() - start_;
  const bool is_ok = failed_.empty() && !failure && !was_interrupted;
  if (as_json_) {
    print_json({{"ok", is_ok},
                {"runs", runs_},
                {"untested", untested_},
                {"passed", counts_[status::pass]},
                {"failed", counts_[status::fail]},
                {"not_supported", counts_[status::not_supported]},
                {"elapsed_ns", elapsed.count()},
                {"error", json_of(failure)}});
  } else if (!runs_.empty()) {
    print("\n{} passed, {} failed, {} not supported, in {:.1f} s{}", counts_[status::pass],
          counts_[status::fail], counts_[status::not_supported],
          std::chrono::duration<double>(elapsed).count(),
          failure || was_interrupted ? "; the rest did not run" : "");
    if (!failed_.empty()) print("failed: {}", boost::join(failed_, ", "));
  }
  return is_ok;
}

}  // namespace rdmasio::command::selftest
