#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "verbs/device_state.hpp"

namespace rdmasio::detail {

/// One protection domain. Thread-safe.
class domain_state {
 public:
  explicit domain_state(const std::shared_ptr<device_state>& owner);

  [[nodiscard]] const std::shared_ptr<device_state>& device() const noexcept {
    return native_.device();
  }

  /// Throws `device_removed`.
  [[nodiscard]] std::shared_ptr<ibv_pd> native() const;
  [[nodiscard]] ibv_pd* native_or_null() const { return static_cast<ibv_pd*>(native_.get().get()); }

  /// A type 1 window that is never bound, shared by the QPs that keep it. Null if none can be had.
  [[nodiscard]] std::shared_ptr<ibv_mw> unbound_window() const;

  /// How many of the references to this belong to buffer pools, which let go when no others remain.
  std::atomic<long> pool_references = 0;

 private:
  revocable native_;
  mutable std::mutex window_mutex_;
  mutable std::weak_ptr<ibv_mw> unbound_window_;
};

/// Returns `chosen`, or the device's default domain if that is null. Throws `foreign_domain`.
std::shared_ptr<domain_state> domain_for(const std::shared_ptr<device_state>& device,
                                         const std::shared_ptr<domain_state>& chosen);

}  // namespace rdmasio::detail
