#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <boost/intrusive/list.hpp>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <rdmasio/device.hpp>
#include <string>
#include <vector>

#include "core/failure.hpp"
#include "core/process_wide.hpp"
#include "verbs/device_traits.hpp"

namespace rdmasio::detail {

class device_state;
class device_watch;
class domain_state;

/// librdmacm keeps every context in a list open until that list is freed.
using device_list = std::shared_ptr<ibv_context*>;

constexpr unsigned bytes_in(ibv_mtu mtu) noexcept { return 128U << static_cast<unsigned>(mtu); }

/// Takes ownership of a verbs object, which keeps its `parents` alive. A forked child does not
/// destroy it, because the kernel's object is still the parent's.
template <auto Destroy, class T, class... Parents>
std::shared_ptr<T> own(T* object, Parents... parents) {
  // Release the parents now. The deleter itself lives until the last weak reference is gone.
  return {object, [forks = fork_detector(), parents...](T* native) mutable {
            if (!forks.is_in_child()) {
              Destroy(native);
            }
            (parents.reset(), ...);
          }};
}

/// A verbs object behind a public handle. A device's removal cannot finish while such an object
/// exists, so removal releases the object and leaves the handle empty.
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

  /// `of_cm` is the context that librdmacm has opened. With `opens_anew` this opens another,
  /// because that one is a parent's, or has other credentials.
  device_state(ibv_context* of_cm, device_list list, bool opens_anew);

  /// The same device, opened by this thread.
  [[nodiscard]] std::shared_ptr<device_state> opened_anew() const;

  /// Whether this thread could not post, because its credentials did not open the device.
  [[nodiscard]] bool refuses_this_thread() const;

  /// Whether librdmacm knows this device by `context`.
  [[nodiscard]] bool is_known_as(const ibv_context* context) const;

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] const ibv_device_attr& attributes() const noexcept { return attributes_; }
  [[nodiscard]] const port& port_at(std::uint8_t number) const;
  [[nodiscard]] capabilities capabilities_of(std::uint8_t port_number) const;
  [[nodiscard]] const device_traits& traits() const noexcept { return traits_; }

  /// The MTU follows that of the network interface, and no event tells of a change.
  [[nodiscard]] ibv_mtu active_mtu(std::uint8_t port_number) const;

  /// Like `active_mtu`, but returns a value cached within the last second if that is at least
  /// `needed`. On hardware, the query is a firmware command.
  [[nodiscard]] ibv_mtu recent_mtu(std::uint8_t port_number, ibv_mtu needed);

  /// The QP parameters that decide how much inline data a device accepts.
  struct queue_shape {
    std::uint32_t send_depth;
    std::uint32_t slices;
    std::uint32_t inline_size;

    friend auto operator<=>(const queue_shape&, const queue_shape&) = default;
  };

  /// The smaller inline size that the device accepted, if it has refused this shape before.
  [[nodiscard]] std::optional<std::uint32_t> known_inline_size(const queue_shape& shape) const;
  void remember_inline_size(const queue_shape& shape, std::uint32_t size);

  /// A completion vector selects an interrupt, and so a processor. Each call returns the next
  /// vector, from a random start, which spreads both the engines of a process and the processes of
  /// a machine.
  int next_completion_vector();

  /// Keeps the context open. Throws `device_removed`, or `wrong_state` if it is inherited.
  [[nodiscard]] std::shared_ptr<ibv_context> context() const;
  [[nodiscard]] ibv_context* context_or_null() const;

  std::shared_ptr<domain_state> default_domain();

  /// The unused CQ that works around `needs_mapping_guard`; null on most devices. Every CQ holds
  /// it, and so does every QP through its CQs.
  std::shared_ptr<void> mapping_guard();

  /// Holds `list` in place of the older list, which may be keeping a removed device open.
  void keep_open_through(device_list list);

  /// Revokes the device's objects, and tells its watches.
  void mark_removed();

  /// Whether it belongs to the process that forked this one.
  [[nodiscard]] bool is_inherited() const noexcept { return forks_.is_in_child(); }
  void refuse_if_inherited(std::string_view step) const;

  /// In a child that has just been forked: makes posting and polling do nothing, because the
  /// queues are still the parent's.
  void disable_in_child() noexcept;

 private:
  friend revocable;
  friend device_watch;

  struct open_context {
    ibv_context* context;
    ibv_context* of_cm;
    device_list list;
    std::shared_ptr<ibv_context> reopened;
  };

  struct mtu_reading {
    ibv_mtu mtu = IBV_MTU_256;
    std::chrono::steady_clock::time_point expires;
  };

  fork_detector forks_;
  std::string name_;
  ibv_device_attr attributes_{};
  device_traits traits_;
  std::vector<port> ports_;
  std::atomic<unsigned> next_vector_;

  mutable std::mutex mutex_;
  std::shared_ptr<open_context> open_;
  boost::intrusive::list<revocable> objects_;
  std::vector<device_watch*> watches_;
  std::map<queue_shape, std::uint32_t> inline_sizes_;
  std::map<std::uint8_t, mtu_reading> recent_mtus_;

  std::mutex shared_objects_mutex_;
  std::weak_ptr<domain_state> default_domain_;
  std::weak_ptr<void> mapping_guard_;
};

}  // namespace rdmasio::detail
