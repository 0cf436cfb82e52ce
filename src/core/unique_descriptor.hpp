#pragma once

#include <unistd.h>

#include <string_view>

#include "core/failure.hpp"

namespace rdmasio::detail {

/// Owns the result of a call that opens a descriptor, and throws if that call failed.
class unique_descriptor {
 public:
  unique_descriptor(int descriptor, std::string_view step) : descriptor_(descriptor) {
    check(descriptor < 0 ? -1 : 0, step);
  }
  unique_descriptor(const unique_descriptor&) = delete;
  unique_descriptor& operator=(const unique_descriptor&) = delete;
  ~unique_descriptor() { ::close(descriptor_); }

  [[nodiscard]] int get() const noexcept { return descriptor_; }

 private:
  int descriptor_;
};

}  // namespace rdmasio::detail
