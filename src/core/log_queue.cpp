#include "core/log_queue.hpp"

#include <spdlog/logger.h>

#include <utility>

#include "core/io_engine.hpp"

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

bool log_queue::logger_wants(log_level level) const noexcept {
  return logger_->should_log(to_spdlog(level));
}

void log_queue::add(log_level level, std::string text) {
  if (records_.size() == max_records) {
    ++dropped_;
    return;
  }
  records_.push_back({std::chrono::system_clock::now(), level, std::move(text)});
  if (!std::exchange(is_queued_, true)) {
    engine_.hold_work();
    engine_.handlers().push(*this);
  }
}

void log_queue::set_logger(std::shared_ptr<spdlog::logger> logger) {
  const std::scoped_lock sinks(sink_mutex_);
  flush();
  const auto held = engine_.lock();
  logger_.swap(logger);  // The old one is destroyed after the lock has been released.
}

/// The records are written even when the context is being destroyed.
void log_queue::write_records(operation& erased, disposition /*how*/) {
  auto& self = static_cast<log_queue&>(erased);
  {
    const auto held = self.engine_.lock();
    self.is_queued_ = false;
  }
  self.flush();
}

void log_queue::flush() {
  const std::scoped_lock sinks(sink_mutex_);
  auto held = engine_.lock();
  const std::vector<record> due = std::exchange(records_, {});
  const std::size_t dropped = std::exchange(dropped_, 0);
  const std::shared_ptr<spdlog::logger> logger = logger_;
  held.unlock();
  if (!logger) {
    return;
  }
  for (const record& each : due) {
    logger->log(each.time, {}, to_spdlog(each.level), each.text);
  }
  if (dropped != 0) {
    logger->warn("{} count={}", events::records_dropped.name, dropped);
  }
}

}  // namespace rdmasio::detail
