#pragma once

#include <chrono>
#include <random>
#include <rdmasio/connection_pool.hpp>
#include <vector>

namespace rdmasio::detail {

/// Which of a pool's servers may be tried, and when. It does no I/O and reads no clock.
class backoff_table {
 public:
  using time_point = std::chrono::steady_clock::time_point;
  using entry = address_list::entry;

  backoff_table(const address_list& servers, const connection_pool_limits& limits, unsigned seed);

  /// What one connect may try now, in order. Until an entry has worked, only one connect at a time
  /// gets it: `release` ends that claim.
  address_list claim(time_point now, unsigned connect);
  void release(unsigned connect);

  void connected(const entry& server);
  void failed(const entry& server, time_point now);

  /// As `failed`, but it has answered, so there is no falling back to TCP.
  void was_full(const entry& server, time_point now);

  /// For a refusal by its application, or another `cause` that trying again soon would not cure.
  void rule_out(const entry& server, time_point now, const error_code& cause);

  /// Only this resets the backoff, as a server may accept connections just to drop them.
  void was_useful(const entry& server);

  /// If every entry is ruled out, why the first is.
  [[nodiscard]] error_code shut_out_by(time_point now) const;

  /// When the next pause ends; `max()` if there is none.
  [[nodiscard]] time_point next_change(time_point now) const;

 private:
  struct endpoint_state {
    entry server;
    time_point not_before{};
    std::chrono::steady_clock::duration backoff{};
    unsigned claimed_by = 0;
    bool works = false;
    bool has_refused = false;  // At the last try.
    error_code ruled_out_by{};
  };

  endpoint_state& find(const entry& server);
  [[nodiscard]] bool would_evade_refusal(const endpoint_state& each) const;
  std::chrono::steady_clock::duration up_to(std::chrono::steady_clock::duration most);

  std::vector<endpoint_state> endpoints_;
  connection_pool_limits limits_;
  std::minstd_rand random_;
};

}  // namespace rdmasio::detail
