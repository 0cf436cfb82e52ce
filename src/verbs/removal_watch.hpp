#pragma once

#include <memory>
#include <optional>

#include "core/descriptor_watch.hpp"
#include "core/io_engine.hpp"
#include "core/unique_descriptor.hpp"

namespace rdmasio::detail {

/// An engine service that notices when a device is being removed. The kernel notifies only the CM
/// ids on that device, yet waits until every process has closed it, and librdmacm opens every
/// device. All engines share one inotify instance, because a user may have only 128.
class removal_watch {
 public:
  explicit removal_watch(io_engine& engine) noexcept : engine_(engine) {}

  /// Does nothing if it watches already, or never can. A failure is only logged, because everything
  /// else works without it.
  void start();

 private:
  void stop() noexcept;

  io_engine& engine_;
  std::shared_ptr<const unique_descriptor> notifications_;
  std::optional<descriptor_watch> readable_;
  bool is_impossible_ = false;
};

}  // namespace rdmasio::detail
