#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <map>
#include <memory>

#include "core/blocking_call.hpp"
#include "transport/peer_access.hpp"
#include "verbs/domain_state.hpp"

namespace rdmasio::detail {

/// A cache of address handles by destination. They are created on helper threads, because on RoCE
/// that waits for neighbour resolution. A handle fixes the neighbour's address, and no event
/// reports a change of it, so a handle in use is recreated every few seconds.
class address_cache {
 public:
  /// The handle is null if making it failed.
  using ready_handler = std::function<void(const peer_access::route_key&,
                                           const std::shared_ptr<ibv_ah>&, const diagnostics&)>;

  address_cache(io_engine& engine, std::shared_ptr<domain_state> domain, std::size_t capacity,
                ready_handler on_ready);

  /// Returns the peer's handle, or null if it is not ready; `on_ready` is then called later.
  std::shared_ptr<ibv_ah> find_or_make(const datagram_peer& peer);

  /// Call when the local port's address has changed.
  void clear() noexcept;

 private:
  using key = peer_access::route_key;

  struct entry {
    key route;
    std::shared_ptr<ibv_ah> handle;
    std::chrono::steady_clock::time_point made;
  };

  void start_making(const datagram_peer& peer);
  void forget(const key& route) noexcept;
  void keep(const key& route, std::shared_ptr<ibv_ah> handle);

  io_engine& engine_;
  std::shared_ptr<domain_state> domain_;
  std::size_t capacity_;
  ready_handler on_ready_;
  std::list<entry> newest_first_;
  std::map<key, std::list<entry>::iterator> by_route_;
  std::map<key, blocking_call> being_made_;
};

}  // namespace rdmasio::detail
