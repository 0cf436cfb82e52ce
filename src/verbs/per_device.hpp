#pragma once

#include <map>
#include <memory>

#include "core/io_engine.hpp"
#include "verbs/device_state.hpp"

namespace rdmasio::detail {

/// The object that `entries`, a map of weak pointers, has for `key`; or a new one from `make`.
template <class Map, class Make>
auto shared_entry(Map& entries, const typename Map::key_type& key, Make&& make) {
  std::erase_if(entries, [](const auto& entry) { return entry.second.expired(); });
  auto shared = entries[key].lock();
  if (!shared) {
    shared = std::forward<Make>(make)();
    entries[key] = shared;
  }
  return shared;
}

/// An engine service that shares one `T` for each device, for as long as that `T` is in use.
template <class T>
class per_device {
 public:
  explicit per_device(io_engine& engine) : engine_(engine) {}

  std::shared_ptr<T> get(const std::shared_ptr<device_state>& device) {
    return shared_entry(entries_, device.get(),
                        [&] { return std::make_shared<T>(engine_, device); });
  }

 private:
  io_engine& engine_;
  std::map<const device_state*, std::weak_ptr<T>> entries_;
};

}  // namespace rdmasio::detail
