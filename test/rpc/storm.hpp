// Random calls, with the books to check each of them against what the server did.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <span>

#include "support/test.hpp"

namespace rdmasio::test {

/// For each call, how often a handler has run for it. It may lie in memory that processes share.
using run_counts = std::span<std::atomic<std::uint8_t>>;

/// What a handler adds to its count for a request that is not what the client sent.
inline constexpr std::uint8_t torn_request = 64;

/// The methods that a `storm` calls. Without `has_timers`, no handler waits for time to pass.
rpc::service storm_service(run_counts runs, bool has_timers = true);

struct storm_options {
  unsigned seed = 0;
  std::size_t lanes = 48;      ///< The calls that are under way at once.
  unsigned large_percent = 3;  ///< Of the requests, and of the replies.
  protection_domain domain{};  ///< For the lanes with registered memory.
  bool has_timers = true;      ///< For deadlines and cancellations.
};

/// Makes one call for each of `runs`. Any number of threads may run the context.
class storm {
 public:
  storm(rpc::client& client, run_counts runs, const storm_options& options);
  storm(const storm&) = delete;
  storm& operator=(const storm&) = delete;
  ~storm();

  /// Cancels the call that a lane has under way.
  void cancel(std::size_t number, asio::cancellation_type type);

  /// Each lane ends with its present call.
  void wind_down() noexcept { is_winding_down_ = true; }

  [[nodiscard]] bool is_over() const noexcept { return busy_lanes_ == 0; }
  [[nodiscard]] std::size_t completed() const noexcept { return completed_; }
  [[nodiscard]] std::size_t count(const error_code& outcome) const;

  /// Call it when it is over, and the server has no handler left. Unless `was_disturbed`, no call
  /// may have failed for the sake of its connection.
  void check(bool was_disturbed) const;

 private:
  class lane;

  struct record {
    error_code outcome;
    int completions = 0;
    bool was_made = false;
    bool has_deadline = false;
    bool was_cancelled = false;
    bool should_fail = false;
    bool should_throw = false;
    bool has_right_reply = false;
    bool was_left_alone = true;  ///< Its destination, after it had completed.
  };

  [[nodiscard]] static bool is_honest(const record& call, unsigned runs, bool was_disturbed);

  rpc::client& client_;
  run_counts runs_;
  storm_options options_;
  std::vector<record> records_;
  std::vector<std::unique_ptr<lane>> lanes_;
  std::atomic<std::size_t> next_ = 0;
  std::atomic<std::size_t> completed_ = 0;
  std::atomic<std::size_t> busy_lanes_ = 0;
  std::atomic<bool> is_winding_down_ = false;
};

}  // namespace rdmasio::test
