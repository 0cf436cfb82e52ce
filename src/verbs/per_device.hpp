#pragma once

#include <map>
#include <memory>

#include "core/loop.hpp"
#include "verbs/device_state.hpp"

namespace rdmasio::detail {

/// A part of a loop that shares one `T` for each device, for as long as someone uses it.
template <class T>
class per_device {
 public:
  explicit per_device(loop& where) : loop_(where) {}

  std::shared_ptr<T> get(const std::shared_ptr<device_state>& device) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    std::shared_ptr<T> shared = entries_[device.get()].lock();
    if (!shared) {
      shared = std::make_shared<T>(loop_, device);
      entries_[device.get()] = shared;
    }
    return shared;
  }

 private:
  loop& loop_;
  std::map<const device_state*, std::weak_ptr<T>> entries_;
};

}  // namespace rdmasio::detail
