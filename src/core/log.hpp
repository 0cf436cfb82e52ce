#pragma once

#include <string>

#include "core/io_engine.hpp"
#include "core/step_name.hpp"

namespace rdmasio::detail {

inline std::string loggable(const diagnostics& cause) { return cause.message(); }
inline std::string loggable(const step_name& step) { return step.text(); }
inline std::string loggable(const endpoint& address) { return address.to_string(); }

template <class Plain>
Plain loggable(Plain value) {
  return value;
}

/// Queues a log record. The arguments are formatted only if the logger wants that level. Needs the
/// engine's lock.
template <class... Args>
void log(io_engine& engine, log_level level,
         fmt::format_string<decltype(loggable(std::declval<const Args&>()))...> format,
         const Args&... args) {
  if (engine.logs().wants(level)) {
    [&](const auto&... values) {
      engine.logs().add(level, fmt::vformat(format, fmt::make_format_args(values...)));
    }(loggable(args)...);
  }
}

}  // namespace rdmasio::detail
