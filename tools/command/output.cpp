#include "output.hpp"

#include <poll.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <system_error>

#include "background_notes.hpp"
#include "exit.hpp"
#include "stop_signals.hpp"

namespace rdmasio::command {
namespace {

class note_sink final : public spdlog::sinks::base_sink<std::mutex> {
  void sink_it_(const spdlog::details::log_msg& record) override {
    spdlog::memory_buf_t line;
    formatter_->format(record, line);
    note_raw({line.data(), line.size()});
  }
  void flush_() override {}
};

}  // namespace

int write_fully(int descriptor, std::string_view bytes) noexcept {
  while (!bytes.empty()) {
    if (const ssize_t written = write(descriptor, bytes.data(), bytes.size()); written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {
      pollfd room{.fd = descriptor, .events = POLLOUT, .revents = 0};
      if (poll(&room, 1, -1) < 0 && is_stop_overdue()) return EINTR;
    } else if (errno != EINTR || is_stop_overdue()) {
      return errno;
    }
  }
  return 0;
}

void fail_to_print(int error_number) {
  if (error_number == EPIPE) throw stopped_by_signal(SIGPIPE);
  if (error_number == EINTR) throw stopped_by_signal(stop_signal());
  throw std::system_error(error_number, std::generic_category(), "write standard output");
}

void print_raw(std::string_view text) {
  if (const int failure = write_fully(STDOUT_FILENO, text)) fail_to_print(failure);
}

void note_raw(std::string_view text) noexcept {
  static std::atomic<bool> has_given_up = false;  // Or each note would hold up the stop.
  if (has_given_up || background_notes::take(text)) return;
  has_given_up = write_fully(STDERR_FILENO, text) == EINTR;
}

std::shared_ptr<spdlog::logger> warning_logger() {
  auto logger = std::make_shared<spdlog::logger>("rdmasio", std::make_shared<note_sink>());
  logger->set_pattern("%n: %l: %v");
  logger->set_level(spdlog::level::warn);
  return logger;
}

std::string printable(std::string_view bytes) {
  std::string text;
  for (const char each : bytes) {
    if (each >= ' ' && each <= '~') {
      text += each;
    } else {
      text += fmt::format("\\x{:02x}", static_cast<unsigned char>(each));
    }
  }
  return text;
}

}  // namespace rdmasio::command
