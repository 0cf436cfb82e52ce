#pragma once

#include <boost/asio/buffer.hpp>
#include <cstddef>
#include <memory>
#include <rdmasio/detail/initiation.hpp>
#include <rdmasio/device.hpp>
#include <rdmasio/memory_region.hpp>

struct ibv_pd;

namespace rdmasio {

namespace detail {

/// Unlike `initiation`, it owns its executor, since a domain has none.
struct registering {
  using executor_type = boost::asio::any_io_executor;

  [[nodiscard]] executor_type get_executor() const noexcept { return io.executor; }

  template <class Handler, class... Args>
  void operator()(Handler&& handler, const Args&... args) const {
    start(handler_operation<std::decay_t<Handler>, memory_region>::create(
              std::forward<Handler>(handler), io),
          args...);
  }

  void start(operation_for<memory_region>& op, const protection_domain& domain, std::size_t size,
             memory_options options) const;
  void start(operation_for<memory_region>& op, const protection_domain& domain, user_memory memory,
             memory_options options) const;

  bound_executor io;
};

}  // namespace detail

/// Shared ownership of a protection domain: the connections in it can use the memory in it, and so
/// can their peers, if the memory allows and they have its key. Safe to use from any thread.
///
/// Registering takes time in proportion to the size. It fails with `locked_memory_limit`,
/// `not_supported`, `device_removed`, or `invalid_option` for no bytes or options that conflict.
class protection_domain {
 public:
  /// No domain. Every use of it throws `wrong_state`.
  protection_domain() = default;

  /// A new domain, apart from the device's default one.
  explicit protection_domain(const rdmasio::device& owner);

  explicit operator bool() const noexcept { return state_ != nullptr; }

  /// New memory, zeroed and page-aligned. Too few huge pages are `no_memory`.
  [[nodiscard]] memory_region allocate(std::size_t size,
                                       remote_access access = remote_access::none) const;
  [[nodiscard]] memory_region allocate(std::size_t size, remote_access access,
                                       error_code& ec) const;
  [[nodiscard]] memory_region allocate(std::size_t size, memory_options options) const;
  [[nodiscard]] memory_region allocate(std::size_t size, memory_options options,
                                       error_code& ec) const;

  /// The caller's own memory, which must outlive the region and the transfers that use it.
  [[nodiscard]] memory_region register_memory(user_memory memory,
                                              remote_access access = remote_access::none) const;
  [[nodiscard]] memory_region register_memory(user_memory memory, remote_access access,
                                              error_code& ec) const;
  [[nodiscard]] memory_region register_memory(user_memory memory, memory_options options) const;
  [[nodiscard]] memory_region register_memory(user_memory memory, memory_options options,
                                              error_code& ec) const;

  /// `allocate`, on a helper thread. Completes with `(error_code, memory_region)`. The kernel
  /// cannot be stopped while it pins, so cancellation has no effect, and destroying the context
  /// waits.
  template <token_for<memory_region> Token = default_token>
  auto async_allocate(const executor_argument& executor, std::size_t size,
                      memory_options options = {}, Token&& token = {}) const {
    return detail::launch<memory_region>(
        detail::registering{detail::bind_to_engine(executor.get())}, std::forward<Token>(token),
        *this, size, options);
  }

  /// `register_memory`, in the same way. The helper has finished with `memory` by the time the
  /// handler is called or destroyed.
  template <token_for<memory_region> Token = default_token>
  auto async_register(const executor_argument& executor, user_memory memory,
                      memory_options options = {}, Token&& token = {}) const {
    return detail::launch<memory_region>(
        detail::registering{detail::bind_to_engine(executor.get())}, std::forward<Token>(token),
        *this, memory, options);
  }

  [[nodiscard]] rdmasio::device device() const;

  /// Null once the device is removed.
  [[nodiscard]] ibv_pd* native_handle() const;

  friend bool operator==(const protection_domain&, const protection_domain&) = default;

 private:
  friend detail::internals;
  explicit protection_domain(std::shared_ptr<detail::domain_state> state)
      : state_(std::move(state)) {}

  std::shared_ptr<detail::domain_state> state_;
};

}  // namespace rdmasio
