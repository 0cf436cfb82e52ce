#pragma once

#include <memory>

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

 private:
  revocable native_;
};

/// Returns `chosen`, or the device's default domain if that is null. Throws `foreign_domain`.
std::shared_ptr<domain_state> domain_for(const std::shared_ptr<device_state>& device,
                                         const std::shared_ptr<domain_state>& chosen);

}  // namespace rdmasio::detail
