#pragma once

#include <cstdint>
#include <rdmasio/detail/io_object.hpp>
#include <rdmasio/device.hpp>

namespace rdmasio {

enum class device_event_type : std::uint8_t {
  port_up,
  port_down,
  address_change,  ///< A GID or LID changed, or a bonded interface failed over.
  failure,
  removal,
};

struct device_event {
  device_event_type type{};
  std::uint8_t port = 0;  ///< Zero for the device as a whole.
};

/// The events of one device, from the monitor's construction on; the newest 64 are kept. Distinct
/// objects are thread-safe, a shared one is not.
class device_monitor : public detail::io_object {
 public:
  device_monitor(const executor_argument& executor, const device& watched);

  /// Completes with `(error_code, device_event)`; after the `removal` event, with `device_removed`.
  /// Any cancellation loses nothing.
  template <token_for<device_event> Token = default_token>
  auto async_next_event(Token&& token = {}) {
    return detail::initiate<device_event>(io_, std::forward<Token>(token),
                                          [this](auto& op) { start_next_event(op); });
  }

  void cancel();
  void close();

 private:
  void start_next_event(detail::operation_for<device_event>& op);
};

}  // namespace rdmasio
