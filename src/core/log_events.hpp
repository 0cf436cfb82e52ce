// Every event that the library logs. docs/monitoring.md tells operators what each means, and a test
// checks that it has them all.
#pragma once

#include <cstdint>
#include <string_view>

namespace rdmasio::detail {

enum class log_level : std::uint8_t { debug, info, warning };

struct log_event {
  std::string_view name;
  log_level level;
};

namespace events {

inline constexpr log_event accept_failed{"accept_failed", log_level::warning};
inline constexpr log_event background_progress_failed{"background_progress_failed",
                                                      log_level::warning};
inline constexpr log_event checkout_failed{"checkout_failed", log_level::warning};
inline constexpr log_event client_refused{"client_refused", log_level::warning};
inline constexpr log_event connect_failed{"connect_failed", log_level::warning};
inline constexpr log_event connection_lost{"connection_lost", log_level::warning};
inline constexpr log_event cut_off{"cut_off", log_level::warning};
inline constexpr log_event datagram_socket_failed{"datagram_socket_failed", log_level::warning};
inline constexpr log_event event_channel_failed{"event_channel_failed", log_level::warning};
inline constexpr log_event handler_failed{"handler_failed", log_level::warning};
inline constexpr log_event listen_failed{"listen_failed", log_level::warning};
inline constexpr log_event multicast_group_lost{"multicast_group_lost", log_level::warning};
inline constexpr log_event port_down{"port_down", log_level::warning};
inline constexpr log_event records_dropped{"records_dropped", log_level::warning};
inline constexpr log_event session_failed{"session_failed", log_level::warning};
inline constexpr log_event unknown_method{"unknown_method", log_level::warning};

inline constexpr log_event address_passed_over{"address_passed_over", log_level::info};
inline constexpr log_event closed{"closed", log_level::info};
inline constexpr log_event connected{"connected", log_level::info};
inline constexpr log_event credentials_changed{"credentials_changed", log_level::info};
inline constexpr log_event handshake_failed{"handshake_failed", log_level::info};
inline constexpr log_event inline_size_reduced{"inline_size_reduced", log_level::info};
inline constexpr log_event listening{"listening", log_level::info};
inline constexpr log_event port_up{"port_up", log_level::info};
inline constexpr log_event rejected{"rejected", log_level::info};
inline constexpr log_event stopping{"stopping", log_level::info};

inline constexpr log_event cm_event{"cm_event", log_level::debug};
inline constexpr log_event device_event{"device_event", log_level::debug};
inline constexpr log_event removal_watch_failed{"removal_watch_failed", log_level::debug};

}  // namespace events
}  // namespace rdmasio::detail
