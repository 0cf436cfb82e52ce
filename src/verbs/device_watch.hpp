#pragma once

#include <boost/intrusive/set.hpp>
#include <cstdint>
#include <functional>
#include <memory>

#include "core/descriptor_watch.hpp"
#include "core/io_engine.hpp"
#include "verbs/device_state.hpp"

namespace rdmasio::detail {

/// Identifies a QP or CQ in asynchronous events. Unlike an address, it is never reused.
enum class object_serial : std::uintptr_t { none };

object_serial next_serial() noexcept;
void* to_context(object_serial serial) noexcept;

struct device_notice {
  enum class kind : std::uint8_t { verbs_event, address_change, removed, inherited };

  kind what = kind::verbs_event;
  ibv_event_type type = IBV_EVENT_DEVICE_FATAL;
  object_serial subject = object_serial::none;
  std::uint8_t port = 0;
};

using subject_hook =
    boost::intrusive::set_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

class device_listener : public tagged_hook<device_listener>, public subject_hook {
 public:
  virtual ~device_listener() = default;

  /// Must not destroy a listener: leave that to a deferred task.
  virtual void on_notice(const device_notice& notice) = 0;

  void stop_listening() noexcept {
    tagged_hook<device_listener>::unlink();
    subject_hook::unlink();
  }

 private:
  friend class device_watch;

  object_serial subject_ = object_serial::none;
};

/// Delivers a device's asynchronous events on one engine. The process has one descriptor for them,
/// so whichever engine reads an event forwards it to the others.
class device_watch : public std::enable_shared_from_this<device_watch> {
 public:
  static std::shared_ptr<device_watch> of(io_engine& engine,
                                          const std::shared_ptr<device_state>& device);

  /// Posts `notice` to every engine that watches the device. Needs no lock.
  static void announce(device_state& device, const device_notice& notice);

  device_watch(io_engine& engine, std::shared_ptr<device_state> device);
  device_watch(const device_watch&) = delete;
  device_watch& operator=(const device_watch&) = delete;
  ~device_watch();

  void add(device_listener& listener) { listeners_.push_back(listener); }

  /// Also makes `listener` the only recipient of that QP's events, as there may be thousands of
  /// QPs.
  void add(device_listener& listener, object_serial queue_pair) {
    add(listener);
    listener.subject_ = queue_pair;
    queue_pairs_.insert(listener);
  }

  /// Delivers the events that are waiting, now.
  void read();

  /// Posts a handler that delivers `notice`. Needs the device's lock, not the engine's.
  void post(const device_notice& notice);

  /// Delivers `notice` to this engine's listeners, now.
  void deliver(const device_notice& notice);

 private:
  struct subject_of {
    using type = object_serial;
    type operator()(const device_listener& listener) const noexcept { return listener.subject_; }
  };

  io_engine& engine_;
  asio::any_io_executor executor_;
  std::shared_ptr<device_state> device_;
  std::shared_ptr<ibv_context> context_;
  tagged_list<device_listener> listeners_;
  boost::intrusive::set<device_listener, boost::intrusive::key_of_value<subject_of>,
                        boost::intrusive::constant_time_size<false>>
      queue_pairs_;
  descriptor_watch readable_;
};

}  // namespace rdmasio::detail
