#pragma once

#include <chrono>
#include <random>
#include <rdmasio/connection_pool.hpp>
#include <vector>

namespace rdmasio::detail {

/// Tracks which of a pool's servers may be tried, and when. It does no I/O and reads no clock.
class backoff_table {
 public:
  using time_point = std::chrono::steady_clock::time_point;
  using entry = address_list::entry;

  backoff_table(const address_list& servers, const connection_pool_limits& limits, unsigned seed);

  /// The entries that connect number `connect` may try now, in order. An entry that is not known to
  /// work is claimed by one connect at a time, until `release`.
  address_list claim(time_point now, unsigned connect);
  void release(unsigned connect) noexcept;

  /// Whether `connect` could try some entry besides `server` now.
  [[nodiscard]] bool has_other(const entry& server, time_point now, unsigned connect) const;

  /// `server` is slow to answer `connect`, so no other tries it until `release` or `connected`.
  void reserve(const entry& server, unsigned connect);

  void connected(const entry& server);
  void failed(const entry& server, time_point now);

  /// Like `failed`, but the server has answered, so the pool does not fall back to TCP.
  void was_full(const entry& server, time_point now);

  /// Like `failed`, for a server that accepted a connection only to drop it.
  void was_dropped(const entry& server, time_point now);

  /// Whether that has happened since the entry was last useful.
  [[nodiscard]] bool drops_connections(const entry& server) const;

  /// Suspends the entry for `refusal_pause` to twice that: after a rejection by the server's
  /// application, or another `cause` that a prompt retry would not cure.
  void suspend(const entry& server, time_point now, const error_code& cause);

  /// Call once `server` is known to have kept a connection. Only this resets the backoff.
  void was_useful(const entry& server);

  /// If every entry is suspended, or is a TCP fallback that a rejection blocks, the cause of the
  /// first suspension. Otherwise no error.
  [[nodiscard]] error_code all_suspended_by(time_point now) const;

  /// When the next backoff or suspension ends; `max()` if there is none.
  [[nodiscard]] time_point next_change(time_point now) const;

 private:
  struct endpoint_state {
    entry server;
    time_point not_before{};
    std::chrono::steady_clock::duration backoff{};
    unsigned claimed_by = 0;
    bool works = false;
    bool drops_connections = false;
    bool has_refused = false;  // The server's application rejected the last attempt.
    error_code suspended_by{};
  };

  endpoint_state& find(const entry& server);
  [[nodiscard]] bool is_open_to(const endpoint_state& each, time_point now, unsigned connect) const;
  [[nodiscard]] bool would_evade_refusal(const endpoint_state& each) const;
  std::chrono::steady_clock::duration up_to(std::chrono::steady_clock::duration most);

  std::vector<endpoint_state> endpoints_;
  connection_pool_limits limits_;
  std::minstd_rand random_;
};

}  // namespace rdmasio::detail
