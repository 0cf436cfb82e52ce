#pragma once

#include <boost/asio/awaitable.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/steady_timer.hpp>
#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <rdmasio/address_list.hpp>
#include <rdmasio/rejection.hpp>
#include <rdmasio/resolver.hpp>

#include "core/failure.hpp"

namespace rdmasio::detail {

class io_engine;

/// The type-erased socket that a `dialler` connects.
class dial_target {
 public:
  virtual ~dial_target() = default;

  /// Throws on failure. The dialler then calls `abort` before the next attempt.
  virtual asio::awaitable<void> connect(scheme over, endpoint where) = 0;
  virtual void abort() = 0;

  /// Whether the socket is connected, while `connect` may still be logging in.
  [[nodiscard]] virtual bool is_connected() { return false; }
  [[nodiscard]] virtual diagnostics explanation() const = 0;
  [[nodiscard]] virtual rejection last_rejection() const = 0;
};

struct dial_failure {
  address_list::entry entry;
  diagnostics cause;
  rejection refusal{};
  bool has_more_addresses = false;  ///< Of the same entry.
  bool has_timed_out = false;       ///< The dialler cancelled the step at its limit.

  /// Whether the server's application rejected the connect. A target may also report `rejected`
  /// itself, as for a failed login. A server with another protocol rejects with data too, but that
  /// does not count, because its application was never asked.
  [[nodiscard]] bool is_by_application() const noexcept {
    return refusal
               ? refusal.refused_by() == refuser::application && cause.code != error::protocol_error
               : cause.code == error::rejected;
  }

  /// Counts and logs it, for a failure that no socket reports. Takes the engine's lock.
  void report_to(io_engine& engine) const;
};

/// Looking up an entry's name, or trying one of its addresses.
struct dial_step {
  address_list::entry entry;
  std::string address;  ///< With its scheme.
  bool is_lookup = false;
  bool has_more_addresses = false;  ///< Of the same entry.

  /// Completes "it was waiting for".
  [[nodiscard]] std::string awaited() const {
    return (is_lookup ? "the lookup of " : "an answer from ") + address;
  }
};

enum class step_verdict : std::uint8_t { go, skip, stop };

struct dial_plan {
  address_list addresses;
  std::chrono::milliseconds step_limit{};

  /// Whether to try the remaining RDMA entries after an application's rejection. TCP entries are
  /// never tried after one.
  bool continues_after_refusal = false;

  /// By when every address must have been tried.
  std::optional<std::chrono::steady_clock::time_point> expiry{};

  std::function<step_verdict(const dial_step&)> before_step{};
  std::function<void(const dial_failure&)> on_failure{};

  /// Called if an attempt is still going on after `login_time`, and its socket is connected.
  std::function<void()> on_slow_login{};
  std::chrono::steady_clock::duration login_time{};

  /// Called with the entry that connected, or null. If it throws, it is called again with null.
  std::function<void(const address_list::entry*)> on_done{};
};

/// Tries each address of each entry in order until one connects. Runs on its own strand.
class dialler : public std::enable_shared_from_this<dialler> {
 public:
  dialler(const asio::any_io_executor& executor, std::shared_ptr<dial_target> target,
          dial_plan plan);
  dialler(const dialler&) = delete;
  dialler& operator=(const dialler&) = delete;

  /// A handler that runs out of memory is lost, and the dialler with it. That is then reported.
  ~dialler();

  /// Both only post to the strand.
  void start();
  void cancel();

 private:
  void next_step();
  step_verdict look_up();
  step_verdict try_address();
  void finish(const address_list::entry* reached);
  void on_tried(const endpoint& where, const std::exception_ptr& thrown);
  void note_failure(diagnostics cause, std::string_view address, rejection refusal = {});
  void limit_step();
  void watch_login();
  void end_step();
  void interrupt_step();

  asio::any_io_executor executor_;
  asio::any_io_executor strand_;
  std::shared_ptr<dial_target> target_;
  dial_plan plan_;
  resolver resolver_;
  asio::steady_timer timer_;
  asio::steady_timer login_timer_;
  asio::cancellation_signal signal_;

  std::deque<address_list::entry> entries_;
  address_list::entry current_;
  std::deque<endpoint> endpoints_;
  std::chrono::steady_clock::duration step_limit_{};
  unsigned step_ = 0;
  bool is_under_way_ = false;
  bool is_in_step_ = false;
  bool has_timed_out_ = false;
  bool is_cancelled_ = false;
};

}  // namespace rdmasio::detail
