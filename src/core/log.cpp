#include "core/log.hpp"

#include <spdlog/logger.h>

namespace rdmasio::detail {
namespace {

spdlog::level::level_enum to_spdlog(log_level level) {
  switch (level) {
    case log_level::debug:
      return spdlog::level::debug;
    case log_level::info:
      return spdlog::level::info;
    case log_level::warning:
      break;
  }
  return spdlog::level::warn;
}

}  // namespace

void write_log(spdlog::logger& logger, log_level level, fmt::string_view format,
               fmt::format_args args) {
  if (logger.should_log(to_spdlog(level))) {
    logger.log(to_spdlog(level), spdlog::string_view_t(fmt::vformat(format, args)));
  }
}

}  // namespace rdmasio::detail
