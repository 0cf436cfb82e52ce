#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "service/backoff_table.hpp"
#include "service/dialler.hpp"

namespace rdmasio::detail {

/// A pool's connects in progress, by their numbers. It does no I/O and reads no clock.
///
/// A connect whose step has had its head start is **overtaken**: it goes on with that step as a
/// probe, and leaves the other addresses to a new connect. An address that was slow the last time
/// gets no head start. One that has answered, and is only slow to log in to, is not overtaken.
class dial_table {
 public:
  using time_point = std::chrono::steady_clock::time_point;
  using duration = std::chrono::steady_clock::duration;

  explicit dial_table(duration head_start) : head_start_(head_start) {}

  void add(unsigned number, std::function<void()> cancel);
  void remove(unsigned number) noexcept { dials_.erase(number); }

  /// Empties the table, and returns what cancels each connect.
  std::vector<std::function<void()>> take_all();

  step_verdict begin_step(unsigned number, const dial_step& step, time_point now);
  void note_answer(unsigned number);
  void note_failure(unsigned number, time_point now);
  void note_success(unsigned number);

  /// Overtakes each connect that is due, if there is another address to try. Returns when the next
  /// will be due.
  time_point overtake(time_point now, backoff_table& entries);

  [[nodiscard]] duration head_start() const noexcept { return head_start_; }
  [[nodiscard]] std::size_t size() const noexcept { return dials_.size(); }

  /// Those that have not been overtaken.
  [[nodiscard]] std::size_t in_front() const noexcept;

  /// What they are waiting for, in words; empty if none is.
  [[nodiscard]] std::string awaited() const;

 private:
  struct dial {
    std::function<void()> cancel;
    std::optional<dial_step> step{};
    time_point since{};
    bool is_answered = false;
    bool is_overtaken = false;

    /// Set if it was overtaken in a lookup, and so is the one to try that name's addresses.
    std::optional<address_list::entry> own_name{};
  };

  [[nodiscard]] bool is_probed(const std::string& address) const;
  void note_slow(const dial_step& step);

  duration head_start_;
  std::map<unsigned, dial> dials_;
  std::set<std::string> slow_;
};

}  // namespace rdmasio::detail
