#pragma once

#include <cstdint>
#include <string_view>

#include "core/loop.hpp"

namespace rdmasio::detail {

enum class log_level : std::uint8_t { debug, info, warning };

void write_log(spdlog::logger& logger, log_level level, fmt::string_view format,
               fmt::format_args args);

template <class... Args>
void log(const loop& where, log_level level, fmt::format_string<const Args&...> format,
         const Args&... args) {
  if (spdlog::logger* const logger = where.logger()) {
    write_log(*logger, level, format, fmt::make_format_args(args...));
  }
}

}  // namespace rdmasio::detail
