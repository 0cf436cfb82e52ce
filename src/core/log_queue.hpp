#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <mutex>
#include <rdmasio/context.hpp>
#include <rdmasio/detail/operation.hpp>
#include <string>
#include <vector>

#include "core/log_events.hpp"

namespace rdmasio::detail {

/// The log records of one engine, on their way to the user's logger. Sinks are user code, so the
/// dispatcher runs them as it does a serial handler. Members need the engine's lock unless they say
/// otherwise.
class log_queue final : private operation {
 public:
  /// Bounds the memory while the context does not run. Further records are only counted.
  static constexpr std::size_t max_records = 4096;

  explicit log_queue(io_engine& engine) noexcept : operation(write_records), engine_(engine) {}
  log_queue(const log_queue&) = delete;
  log_queue& operator=(const log_queue&) = delete;
  ~log_queue() = default;

  [[nodiscard]] bool wants(log_level level) const noexcept {
    return logger_ != nullptr && logger_wants(level);
  }
  void add(log_level level, std::string text);

  /// Writes the waiting records to the old logger first. Takes the lock.
  void set_logger(std::shared_ptr<spdlog::logger> logger);

 private:
  struct record {
    std::chrono::system_clock::time_point time;
    log_level level;
    std::string text;
  };

  [[nodiscard]] bool logger_wants(log_level level) const noexcept;
  static void write_records(operation& erased, disposition how);
  void flush();

  io_engine& engine_;
  std::shared_ptr<spdlog::logger> logger_;
  std::vector<record> records_;
  std::size_t dropped_ = 0;
  bool is_queued_ = false;
  std::recursive_mutex sink_mutex_;  // Taken before the engine's lock. A sink may call `configure`.
};

}  // namespace rdmasio::detail
