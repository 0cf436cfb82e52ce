#pragma once

#include <cstdint>
#include <string_view>

#include "core/io_engine.hpp"
#include "core/step_name.hpp"

namespace rdmasio::detail {

enum class log_level : std::uint8_t { debug, info, warning };

void write_log(spdlog::logger& logger, log_level level, fmt::string_view format,
               fmt::format_args args);

inline std::string in_words(const diagnostics& cause) { return cause.message(); }
inline std::string in_words(const step_name& step) { return step.text(); }
inline std::string in_words(const endpoint& address) { return address.to_string(); }

template <class Plain>
Plain in_words(Plain value) {
  return value;
}

/// The arguments are put into words only if there is a logger.
template <class... Args>
void log(const io_engine& engine, log_level level,
         fmt::format_string<decltype(in_words(std::declval<const Args&>()))...> format,
         const Args&... args) {
  if (spdlog::logger* const logger = engine.logger()) {
    [&](const auto&... words) {
      write_log(*logger, level, format, fmt::make_format_args(words...));
    }(in_words(args)...);
  }
}

}  // namespace rdmasio::detail
