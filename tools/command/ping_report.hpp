#pragma once

#include <optional>
#include <string>
#include <vector>

#include "histogram.hpp"
#include "settings.hpp"
#include "tasks.hpp"

namespace rdmasio::command {

/// Prints what `ping` finds as it goes, or with `--json` all at the end.
class ping_report {
 public:
  explicit ping_report(const ping_settings& wanted) : wanted_(wanted) {}

  void step(std::string_view name, clock::duration time);
  void path(const connection& resolved);
  void refusal(const rejection& reason);
  void request() { ++sent_; }
  void reply(clock::duration time);
  void large_request(std::size_t size) { large_size_ = size; }
  void large_reply(clock::duration time);
  void finish(const std::exception_ptr& failure) const;

  [[nodiscard]] bool has_replies() const { return round_trips_.count() != 0; }

 private:
  struct path_taken {
    std::string local;
    std::string remote;
    std::string device;
    transport over = transport::unknown;
  };

  void print_as_json(const std::exception_ptr& failure) const;

  const ping_settings& wanted_;
  std::vector<std::pair<std::string_view, std::chrono::nanoseconds>> steps_;
  std::optional<path_taken> path_;
  rejection refusal_;
  std::uint64_t sent_ = 0;
  histogram round_trips_;
  std::size_t large_size_ = 0;  ///< Zero until the large message is sent.
  std::optional<std::chrono::nanoseconds> large_round_trip_;
};

}  // namespace rdmasio::command
