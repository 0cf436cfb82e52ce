#include "transport/address_cache.hpp"

#include <utility>

namespace rdmasio::detail {
namespace {

/// At this age a handle is renewed, and stays in use until the new one is ready. At twice this age,
/// sends wait for the new one.
constexpr std::chrono::seconds renewal_age{3};

}  // namespace

address_cache::address_cache(io_engine& engine, std::shared_ptr<domain_state> domain,
                             std::size_t capacity, ready_handler on_ready)
    : engine_(engine),
      domain_(std::move(domain)),
      capacity_(capacity),
      on_ready_(std::move(on_ready)) {}

std::shared_ptr<ibv_ah> address_cache::find_or_make(const datagram_peer& peer) {
  const key route = peer_access::key_of(peer);
  const auto known = by_route_.find(route);
  const auto age = known != by_route_.end() ? std::chrono::steady_clock::now() - known->second->made
                                            : std::chrono::steady_clock::duration::max();
  if (age >= renewal_age) {
    start_making(peer);
  }
  if (age >= 2 * renewal_age) {
    return nullptr;
  }
  newest_first_.splice(newest_first_.begin(), newest_first_, known->second);
  return known->second->handle;
}

void address_cache::clear() noexcept {
  by_route_.clear();
  newest_first_.clear();
}

void address_cache::forget(const key& route) noexcept {
  if (const auto known = by_route_.extract(route)) {
    newest_first_.erase(known.mapped());
  }
}

void address_cache::start_making(const datagram_peer& peer) {
  const key route = peer_access::key_of(peer);
  if (blocking_call& call = being_made_[route]; !call.is_running()) {
    const std::string concurrency_key = peer.address().to_string();
    const auto made = std::make_shared<std::shared_ptr<ibv_ah>>();
    call.start(
        engine_, concurrency_key,
        [made, peer, concurrency_key, parent = domain_->native(),
         device = domain_->device()->name()] {
          ibv_ah_attr attributes = peer_access::route_to(peer, *parent->context, device);
          *made = own<ibv_destroy_ah>(check(ibv_create_ah(parent.get(), &attributes),
                                            "find the way to " + concurrency_key, device),
                                      parent);
        },
        [this, made, route](const diagnostics& outcome) {
          being_made_.erase(route);
          forget(route);
          if (*made) {
            // If caching fails for lack of memory, the handle is used once and recreated later.
            attempt([&] { keep(route, *made); });
          }
          on_ready_(route, *made, outcome);
        });
  }
}

void address_cache::keep(const key& route, std::shared_ptr<ibv_ah> handle) {
  std::list<entry> added{{route, std::move(handle), std::chrono::steady_clock::now()}};
  by_route_.emplace(route, added.begin());
  newest_first_.splice(newest_first_.begin(), added);
  if (newest_first_.size() > capacity_) {
    by_route_.erase(newest_first_.back().route);
    newest_first_.pop_back();
  }
}

}  // namespace rdmasio::detail
