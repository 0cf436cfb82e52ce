#pragma once

#include <chrono>
#include <cstdint>

namespace rdmasio::detail {

/// When a listener tries its missing addresses again, which may go on for ever. Binding is cheap,
/// and is tried often. A **survey**, which scans for devices and looks names up, is not: without
/// the kernel's modules, each scan even runs `modprobe`. So surveys get rarer, until a device file
/// comes or goes.
class retry_schedule {
 public:
  using clock = std::chrono::steady_clock;

  /// Call when an address has failed.
  void restart(clock::time_point now) noexcept;

  [[nodiscard]] clock::time_point next_try() const noexcept { return next_try_; }

  /// Call for each try. Returns whether it is to include a survey.
  bool begin_try(clock::time_point now) noexcept;

 private:
  clock::time_point started_;
  clock::time_point next_try_;
  clock::time_point next_survey_;
  std::int64_t device_files_changed_ = 0;
};

}  // namespace rdmasio::detail
