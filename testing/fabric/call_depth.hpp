#pragma once

namespace rdmasio::fabric {

/// Marks its thread as being inside the fabric.
class call_depth {
 public:
  call_depth() noexcept { ++depth; }
  call_depth(const call_depth&) = delete;
  call_depth& operator=(const call_depth&) = delete;
  ~call_depth() { --depth; }

  static bool is_in_call() noexcept { return depth != 0; }

 private:
  static inline thread_local unsigned depth = 0;
};

}  // namespace rdmasio::fabric
