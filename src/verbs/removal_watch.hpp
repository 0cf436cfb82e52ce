#pragma once

#include <optional>

#include "core/descriptor_watch.hpp"
#include "core/io_engine.hpp"
#include "core/unique_descriptor.hpp"

namespace rdmasio::detail {

/// An engine service that notices when a device is being removed. The kernel notifies only the CM
/// ids on that device, yet waits until every process has closed it, and librdmacm opens every
/// device.
class removal_watch {
 public:
  explicit removal_watch(io_engine& engine);

 private:
  std::optional<unique_descriptor> notifications_;
  std::optional<descriptor_watch> readable_;
};

}  // namespace rdmasio::detail
