// Destroying objects on a helper thread, where their destructors sleep in a driver.
#pragma once

#include <memory>
#include <utility>

namespace rdmasio::detail {

/// Drops `object` on a helper thread, or here if there can be none. Its destructor must not wait
/// for a peer or take an engine's lock.
void release_later(std::shared_ptr<void> object) noexcept;

/// Returns when all that was given to `release_later` so far has been dropped.
void finish_releases();

/// The same object, which goes to `release_later` with its last reference.
template <class T>
std::shared_ptr<T> with_deferred_release(std::shared_ptr<T> object) {
  T* const address = object.get();
  return {address,
          [owner = std::move(object)](T* /*address*/) mutable { release_later(std::move(owner)); }};
}

}  // namespace rdmasio::detail
