#pragma once

#include <boost/asio/io_context.hpp>

#include "core/asio_internals.hpp"

namespace rdmasio::detail {

/// Tells whether an `io_context` has been stopped. The dispatcher asks before every handler, and
/// `io_context::stopped()` takes a mutex, which would add a fifth to the cost of a small message.
///
/// So this reads Asio's own flag, in `asio::detail`. It does that only up to the newest release of
/// Asio that is known to have the flag.
class stop_flag {
 public:
  /// For a context that cannot be asked, and so may be stopped at any time: it is always set.
  stop_flag() = default;
  explicit stop_flag(boost::asio::io_context& context);

#if RDMASIO_KNOWS_ASIO_INTERNALS
  /// A `stop()` on another thread may show a moment late, which no caller can tell from a later
  /// one.
  [[nodiscard]] __attribute__((no_sanitize("thread"))) bool is_set() const noexcept {
    return __atomic_load_n(flag_, __ATOMIC_RELAXED);
  }

 private:
  static constexpr bool always = true;

  const bool* flag_ = &always;
#else
  [[nodiscard]] bool is_set() const { return context_ == nullptr || context_->stopped(); }

 private:
  const boost::asio::io_context* context_ = nullptr;
#endif
};

}  // namespace rdmasio::detail
