#include "output.hpp"

#include <poll.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <system_error>

#include "exit.hpp"

namespace rdmasio::command {

int write_fully(int descriptor, std::string_view bytes) noexcept {
  while (!bytes.empty()) {
    if (const ssize_t written = write(descriptor, bytes.data(), bytes.size()); written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {
      pollfd room{.fd = descriptor, .events = POLLOUT, .revents = 0};
      poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

void fail_to_print(int error_number) {
  if (error_number == EPIPE) throw stopped_by_signal(SIGPIPE);
  throw std::system_error(error_number, std::generic_category(), "write standard output");
}

void print_raw(std::string_view text) {
  if (const int failure = write_fully(STDOUT_FILENO, text)) fail_to_print(failure);
}

void note_raw(std::string_view text) noexcept { write_fully(STDERR_FILENO, text); }

std::shared_ptr<spdlog::logger> warning_logger() {
  auto logger = std::make_shared<spdlog::logger>("rdmasio",
                                                 std::make_shared<spdlog::sinks::stderr_sink_mt>());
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
