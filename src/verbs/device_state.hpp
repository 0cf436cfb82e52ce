#pragma once

#include <infiniband/verbs.h>

#include <boost/intrusive/list.hpp>
#include <memory>
#include <mutex>
#include <rdmasio/device.hpp>
#include <string>
#include <vector>

#include "core/failure.hpp"

namespace rdmasio::detail {

class device_state;
class device_watch;
class domain_state;

/// librdmacm keeps every context in a list open until that list is freed.
using device_list = std::shared_ptr<ibv_context*>;

/// Takes ownership of a verbs object, which keeps its `parents` alive.
template <auto Destroy, class T, class... Parents>
std::shared_ptr<T> own(T* object, Parents... parents) {
  // The parents must go with the object, not with the last weak reference to it.
  return {object, [parents...](T* doomed) mutable {
            Destroy(doomed);
            (parents.reset(), ...);
          }};
}

/// A verbs object behind a public handle. A device cannot leave while one exists, so removal takes
/// it away and leaves the handle empty.
class revocable : public boost::intrusive::list_base_hook<> {
 public:
  revocable(std::shared_ptr<device_state> owner, std::shared_ptr<void> object);
  revocable(const revocable&) = delete;
  revocable& operator=(const revocable&) = delete;
  ~revocable();

  [[nodiscard]] const std::shared_ptr<device_state>& device() const noexcept { return device_; }

  /// Null once revoked.
  [[nodiscard]] std::shared_ptr<void> get() const;

 private:
  friend device_state;

  std::shared_ptr<device_state> device_;
  std::shared_ptr<void> object_;
};

/// One open device, shared by the whole process. Thread-safe.
class device_state : public std::enable_shared_from_this<device_state> {
 public:
  struct port {
    rdmasio::transport transport = rdmasio::transport::unknown;
    std::size_t max_message_size = 0;
  };

  device_state(ibv_context* context, device_list list);

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] const ibv_device_attr& attributes() const noexcept { return attributes_; }
  [[nodiscard]] const port& port_at(std::uint8_t number) const;
  [[nodiscard]] capabilities capabilities_of(std::uint8_t port_number) const;
  [[nodiscard]] bool has_windows() const noexcept;
  [[nodiscard]] bool pages_on_demand() const noexcept { return pages_on_demand_; }
  [[nodiscard]] bool is_soft_roce() const noexcept;
  [[nodiscard]] bool is_soft_iwarp() const noexcept;

  /// Keeps the context open. Throws `device_removed`.
  [[nodiscard]] std::shared_ptr<ibv_context> context() const;
  [[nodiscard]] ibv_context* context_or_null() const;

  std::shared_ptr<domain_state> default_domain();

  /// What every completion queue keeps, and so every other queue; null on most devices.
  std::shared_ptr<void> mapping_guard();

  /// Lets go of an older list, which may be keeping a removed device open.
  void keep_open_through(device_list list);

  /// Revokes the device's objects, and tells its watches.
  void mark_removed();

 private:
  friend revocable;
  friend device_watch;

  struct open_context {
    ibv_context* context;
    device_list list;
  };

  std::string name_;
  ibv_device_attr attributes_{};
  bool pages_on_demand_ = false;
  std::vector<port> ports_;

  mutable std::mutex mutex_;
  std::shared_ptr<open_context> open_;
  boost::intrusive::list<revocable> objects_;
  std::vector<device_watch*> watches_;

  std::mutex shared_objects_mutex_;
  std::weak_ptr<domain_state> default_domain_;
  std::weak_ptr<void> mapping_guard_;
};

}  // namespace rdmasio::detail
