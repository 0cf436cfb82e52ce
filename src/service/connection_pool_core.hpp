#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <rdmasio/connection_pool.hpp>

#include "service/backoff_table.hpp"
#include "service/dial_table.hpp"
#include "service/dialler.hpp"
#include "service/posting_timer.hpp"
#include "service/socket_account.hpp"
#include "service/socket_condition.hpp"
#include "service/wait_queue.hpp"

namespace rdmasio::detail {

inline constexpr std::string_view dropped_by_server =
    "the server accepted the connection and then dropped it, as a full one does over TCP";

/// A pool's connection, of any type.
class pooled : public dial_target {
 public:
  [[nodiscard]] virtual socket_condition condition() = 0;
  [[nodiscard]] virtual void* socket() = 0;
  virtual void count_in(socket_account& account) = 0;
  [[nodiscard]] bool is_connected() final { return !condition().is_over; }

  /// Closes gracefully: data already sent is still delivered.
  virtual void close() = 0;

  /// Clears an expiry, which would fail the next borrower.
  virtual void forget_borrower() = 0;

  address_list::entry server;
  posting_timer::clock::time_point connected_at;
  posting_timer::clock::time_point idle_since;
  bool was_leased = false;

  /// Whether it has counted for or against its server yet.
  bool is_judged = false;

  /// Its server has dropped connections lately, so over TCP the connect waits for that a moment.
  bool is_on_probation = false;
};

/// The state of a `connection_pool`, which is its only owner. It is thread-safe, and never calls
/// the application under its lock.
class connection_pool_core : public std::enable_shared_from_this<connection_pool_core> {
 public:
  using socket_maker = std::function<std::shared_ptr<pooled>()>;

  /// Gets each failure, under the pool's lock.
  using failure_sink = std::function<void(const diagnostics&)>;

  /// Throws `invalid_option`.
  connection_pool_core(const asio::any_io_executor& executor, const address_list& servers,
                       const connection_pool_limits& limits, socket_maker make_socket,
                       failure_sink on_failure = nullptr);

  /// Once the pool is closed, returns false and does not complete `op`.
  bool checkout(operation& op, loan& result);
  void take_back(std::shared_ptr<pooled> returned);
  void discard(pooled& doomed) noexcept;
  void close();

  /// Serves waiting checkouts, drops dead and expired connections, and starts the connects needed.
  void maintain();

  [[nodiscard]] connection_pool_counters counters() const;
  [[nodiscard]] diagnostics last_failure();
  [[nodiscard]] rejection last_refusal() const;

 private:
  using time_point = posting_timer::clock::time_point;

  /// Takes the lock, and explains a cancelled checkout before anything changes.
  [[nodiscard]] std::unique_lock<std::mutex> enter();

  step_verdict before_step(unsigned number, const dial_step& step);
  void on_slow_login(unsigned number);
  void on_failure(unsigned number, const dial_failure& failure);
  void on_dialled(unsigned number, std::shared_ptr<pooled> made, const address_list::entry* server);

  // These need the lock.
  void advance() noexcept;
  void advance_or_throw();
  void wake_by(time_point when);
  void hand_out(time_point now);
  void sweep(time_point now);
  bool close_if_unfit(pooled& each, time_point now);
  void judge(pooled& each, const socket_condition& state, time_point now);
  void start_connects(time_point now);
  void dial(unsigned number, address_list servers);
  time_point fail_due_checkouts(time_point now);
  [[nodiscard]] std::string checkout_failure_detail() const;
  void note_failed_checkouts(std::size_t failed);
  void note(diagnostics failure, const address_list::entry* server = nullptr);

  const asio::any_io_executor executor_;
  const std::string step_;
  const connection_pool_limits limits_;
  const socket_maker make_socket_;
  const failure_sink on_failure_;
  socket_account account_;

  mutable std::mutex mutex_;
  backoff_table backoff_;
  wait_queue<loan> waiters_;
  // Leased from the back, so that connections at the front can reach `idle_timeout`.
  std::deque<std::shared_ptr<pooled>> idle_;
  dial_table dials_;
  unsigned last_dial_ = 0;
  connection_pool_counters counters_;
  posting_timer timer_;
  time_point next_sweep_;
  diagnostics last_failure_;
  diagnostics connect_failure_;  // Cleared by a successful connect.
  rejection last_refusal_;
  std::atomic<bool> was_checkout_cancelled_ = false;
  bool is_closed_ = false;
};

}  // namespace rdmasio::detail
