#pragma once

#include <boost/asio/buffer.hpp>
#include <cstddef>
#include <memory>
#include <rdmasio/device.hpp>
#include <rdmasio/memory_region.hpp>

struct ibv_pd;

namespace rdmasio {

/// Shared ownership of a protection domain: the connections in it can use the memory in it, and so
/// can their peers, if the memory allows and they have its key. Safe to use from any thread.
///
/// Registering is synchronous, and takes time in proportion to the size. It fails with
/// `locked_memory_limit`, `not_supported`, `device_removed`, or `invalid_option` for no bytes.
class protection_domain {
 public:
  /// No domain. Every use of it throws `wrong_state`.
  protection_domain() = default;

  /// A new domain, apart from the device's default one.
  explicit protection_domain(const rdmasio::device& owner);

  explicit operator bool() const noexcept { return state_ != nullptr; }

  /// New memory, zeroed and page-aligned.
  [[nodiscard]] memory_region allocate(std::size_t size,
                                       remote_access access = remote_access::none) const;
  [[nodiscard]] memory_region allocate(std::size_t size, remote_access access,
                                       error_code& ec) const;

  /// The caller's own memory, which must outlive the region and the transfers that use it.
  [[nodiscard]] memory_region register_memory(boost::asio::mutable_buffer memory,
                                              remote_access access = remote_access::none) const;
  [[nodiscard]] memory_region register_memory(boost::asio::mutable_buffer memory,
                                              remote_access access, error_code& ec) const;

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
