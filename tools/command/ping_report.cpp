#include "ping_report.hpp"

#include "json_report.hpp"
#include "output.hpp"

namespace rdmasio::command {
namespace {

std::string_view name_of(refuser who) {
  switch (who) {
    case refuser::application:
      return "application";
    case refuser::stack:
      return "stack";
    case refuser::unknown:
      break;
  }
  return "unknown";
}

void print_time(std::string_view what, clock::duration time) {
  print("{:<12}{:>12.1f} us", what, in_microseconds(time));
}

}  // namespace

void ping_report::step(std::string_view name, clock::duration time) {
  steps_.emplace_back(name, time);
  if (!wanted_.json) print_time(name, time);
}

void ping_report::path(const connection& resolved) {
  const address_info ends = resolved.addresses();
  const device used = resolved.domain().device();
  const path_taken& found = path_.emplace(path_taken{
      ends.local.to_string(), ends.remote.to_string(), used.name(), used.transport(ends.port)});
  if (wanted_.json) return;
  print("from {} on {} ({}) to {}", found.local, found.device, to_string(found.over), found.remote);
}

void ping_report::refusal(const rejection& reason) {
  refusal_ = reason;
  if (wanted_.json) return;
  print("refused by  {}", name_of(reason.refused_by()));
  print("reason      {}", reason.message());
  const std::string_view data = unpadded(reason.data());
  if (!data.empty()) print("data        \"{}\"", printable(data));
}

void ping_report::reply(clock::duration time) {
  round_trips_.add(time);
  if (!wanted_.json && !wanted_.quiet) print_time(fmt::format("reply {}", sent_), time);
}

void ping_report::large_reply(clock::duration time) {
  large_round_trip_ = time;
  if (!wanted_.json) print_time(fmt::format("{} bytes", large_size_), time);
}

void ping_report::finish(const std::exception_ptr& failure) const {
  if (wanted_.json) {
    print_as_json(failure);
    return;
  }
  if (sent_ != 0) {
    print("{} sent, {} received, {} bytes each", sent_, round_trips_.count(), wanted_.size);
  }
  if (has_replies()) {
    print("round trip min/median/p99/max {:.1f}/{:.1f}/{:.1f}/{:.1f} us",
          in_microseconds(round_trips_.min()), in_microseconds(round_trips_.percentile(50)),
          in_microseconds(round_trips_.percentile(99)), in_microseconds(round_trips_.max()));
  }
}

void ping_report::print_as_json(const std::exception_ptr& failure) const {
  json::value path;
  if (path_) {
    path = {{"local", path_->local},
            {"remote", path_->remote},
            {"device", path_->device},
            {"transport", to_string(path_->over)}};
  }
  json::object steps;
  for (const auto& [name, time] : steps_) steps[name] = time.count();
  json::value refusal;
  if (refusal_) {
    refusal = {{"refused_by", name_of(refusal_.refused_by())},
               {"status", refusal_.status()},
               {"reason", refusal_.message()},
               {"data", printable(unpadded(refusal_.data()))}};
  }
  json::value large;
  if (large_size_ != 0) {
    large = {{"size", large_size_},
             {"round_trip_ns",
              large_round_trip_ ? json::value(large_round_trip_->count()) : json::value()}};
  }
  print_json({{"path", path},
              {"steps_ns", steps},
              {"rejection", refusal},
              {"size", wanted_.size},
              {"sent", sent_},
              {"received", round_trips_.count()},
              {"round_trip_ns", json_of(round_trips_)},
              {"large_message", large},
              {"error", json_of(failure)}});
}

}  // namespace rdmasio::command
