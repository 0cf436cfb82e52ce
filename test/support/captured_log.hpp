#pragma once

#include <spdlog/logger.h>
#include <spdlog/sinks/ostream_sink.h>

#include <sstream>

#include "support/test.hpp"

namespace rdmasio::test {

/// All that the library logs on a context, as lines of level and text.
class captured_log {
 public:
  explicit captured_log(asio::io_context& io) : io_(io) {
    const auto logger = std::make_shared<spdlog::logger>(
        "test", std::make_shared<spdlog::sinks::ostream_sink_mt>(lines));
    logger->set_pattern("%l %v");
    logger->set_level(spdlog::level::trace);
    configure(io, {.logger = logger});
  }
  captured_log(const captured_log&) = delete;
  captured_log& operator=(const captured_log&) = delete;
  ~captured_log() { configure(io_, {}); }

  bool has(const std::string& words) const { return lines.str().find(words) != std::string::npos; }

  std::ostringstream lines;

 private:
  asio::io_context& io_;
};

}  // namespace rdmasio::test
