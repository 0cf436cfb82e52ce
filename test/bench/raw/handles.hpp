// Ownership and error checks for the C interfaces of rdma-core.
#pragma once

#include <cerrno>
#include <cstdlib>
#include <memory>
#include <system_error>

namespace rdmasio::bench::raw {

template <auto Destroy>
struct destroy_with {
  void operator()(auto* object) const noexcept { Destroy(object); }
};

template <class T, auto Destroy>
using handle = std::unique_ptr<T, destroy_with<Destroy>>;

// Calls fail with -1 and errno, with an error number, or on Soft-iWARP with a negated one.
inline void require_success(int status, const char* call) {
  if (status != 0) [[unlikely]] {
    throw std::system_error(status == -1 ? errno : std::abs(status), std::generic_category(), call);
  }
}

// Soft-iWARP can report success for a chain that it took only in part.
inline void require_posted(int status, const void* refused, const char* call) {
  require_success(status == 0 && refused != nullptr ? ENOMEM : status, call);
}

template <class T>
T* require_object(T* object, const char* call) {
  require_success(object == nullptr ? -1 : 0, call);
  return object;
}

}  // namespace rdmasio::bench::raw
