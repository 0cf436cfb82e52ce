#pragma once

#include <atomic>
#include <rdmasio/rpc/server.hpp>

#include "rpc/method_table.hpp"

namespace rdmasio::detail::calls {

/// A limit that all clients of a server share. It is thread-safe.
class shared_limit {
 public:
  explicit shared_limit(std::size_t most) noexcept : most_(most) {}

  /// A client that `is_busy` with other calls cannot have the last eighth, so that a few clients
  /// cannot shut the others out.
  bool try_take(std::size_t amount, bool is_busy) noexcept {
    const std::size_t most = is_busy ? most_ - (most_ / 8) : most_;
    std::size_t used = used_.load(std::memory_order_relaxed);
    while (amount == 0 || (used <= most && amount <= most - used)) {
      if (used_.compare_exchange_weak(used, used + amount, std::memory_order_relaxed)) {
        return true;
      }
    }
    return false;
  }

  void give_back(std::size_t amount) noexcept {
    used_.fetch_sub(amount, std::memory_order_relaxed);
  }

 private:
  std::size_t most_;
  std::atomic<std::size_t> used_ = 0;
};

/// What all connections of an `rpc::server` share.
struct server_state {
  server_state(const rpc::service& service, const rpc::server_options& chosen, bool strands)
      : methods(service),
        options(chosen),
        needs_strands(strands),
        calls(chosen.max_calls),
        bytes(chosen.max_bytes) {}

  method_table methods;
  const rpc::server_options options;
  const bool needs_strands;
  shared_limit calls;
  shared_limit bytes;
};

}  // namespace rdmasio::detail::calls
