#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "core/deadline.hpp"
#include "rpc/exchange.hpp"
#include "rpc/server_state.hpp"

namespace rdmasio::detail::calls {

class worker;

/// A call at the server, from its arrival until it is answered and its handler has returned.
struct served_call : exchange, tagged_hook<served_call> {
  using time_point = std::chrono::steady_clock::time_point;

  enum class stage : std::uint8_t { waiting_for_memory, arriving, ready, running, finished };

  [[nodiscard]] bool is_on_demand() const noexcept {
    return method->request == rpc::fetch::on_demand;
  }

  [[nodiscard]] bool has_expired() const noexcept {
    return expiry != time_point::max() && expiry <= deadline::clock::now();
  }

  void reset() noexcept {
    expiry = time_point::max();
    verdict.reset();
    is_cancelled.store(false, std::memory_order_relaxed);
    bytes_taken = 0;
    is_counted = is_held = owes_pull = has_tried_reply = is_received = false;
  }

  served_method* method = nullptr;  ///< Null if it is unknown.
  time_point arrival;               ///< Only if it `is_timed`.
  time_point expiry = time_point::max();
  deadline timer;
  worker* runner = nullptr;
  operation_for<std::size_t>* receive_op = nullptr;
  operation* reply_op = nullptr;

  /// The status of its `reply` frame, once that is settled, and what goes with it.
  std::optional<status> verdict;
  std::uint32_t argument = 0;
  std::string text;

  std::size_t bytes_taken = 0;  ///< From the server's limit.
  std::atomic<bool> is_cancelled = false;
  stage now = stage::ready;
  bool is_counted = false;  ///< Against the server's limit on calls.
  bool is_timed = false;
  bool is_held = false;  ///< Its request did not come with it.
  bool may_offer_reply = false;
  bool owes_pull = false;
  bool has_tried_reply = false;
  bool is_received = false;  ///< The handler has asked for the request, or has taken it.
};

}  // namespace rdmasio::detail::calls
