#pragma once

#include <cstddef>
#include <rdmasio/detail/io_object.hpp>
#include <rdmasio/diagnostics.hpp>
#include <rdmasio/protection_domain.hpp>

namespace rdmasio {

struct buffer_pool_options {
  std::size_t buffer_size = 65536;  ///< Each buffer takes whole pages.
  std::size_t max_buffers = 64;     ///< For each protection domain.

  /// With remote access, one buffer's key also gives access to neighbouring buffers of the domain.
  /// To open just one buffer, leave that off and use `grant`.
  memory_options memory{};

  /// Zeroes each buffer as it returns. Without that, it keeps whatever its last user left in it.
  bool clears_buffers = true;
};

/// Registered, page-aligned buffers of one size. The pool needs no device: it grows, in chunks, for
/// each domain that it is asked about, and lets go of a domain and its chunks once nothing else
/// uses the domain.
///
/// A buffer is a plain slice. It returns to the pool when its last copy, sub-slice and posted
/// transfer are released, on any thread, and may outlive the pool and its context. Distinct pools
/// are thread-safe, a shared one is not.
class buffer_pool : public detail::io_object {
 public:
  /// Throws `invalid_option`.
  explicit buffer_pool(const executor_argument& executor, buffer_pool_options options = {});

  /// Completes with `(error_code, memory_slice)`, in the order of the calls for that domain. It
  /// waits while every buffer is in use and the pool cannot grow, at its cap or for lack of memory.
  /// If there is no buffer to wait for, it fails as `protection_domain::allocate` does. Any
  /// cancellation loses nothing.
  template <token_for<memory_slice> Token = default_token>
  auto async_acquire(const protection_domain& domain, Token&& token = {}) {
    return detail::initiate<memory_slice>(
        io_, std::forward<Token>(token),
        [this](auto& op, const protection_domain& in) { start_acquire(op, in); }, domain);
  }

  /// A buffer, or an empty slice where `async_acquire` would wait. Chunks above 256 KiB are made in
  /// the background, so larger buffers, and huge pages, are there only for a later call.
  [[nodiscard]] memory_slice try_acquire(const protection_domain& domain);
  [[nodiscard]] memory_slice try_acquire(const protection_domain& domain, error_code& ec);

  /// Aborts every pending acquire.
  void cancel();

  /// The last failure, including one that only stopped the pool from growing.
  [[nodiscard]] rdmasio::diagnostics diagnostics() const;

 private:
  void start_acquire(detail::operation_for<memory_slice>& op, const protection_domain& domain);

  buffer_pool_options options_;
};

}  // namespace rdmasio
