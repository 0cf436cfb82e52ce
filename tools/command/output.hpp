// Reports go to standard output, and everything else to standard error.
#pragma once

#include <spdlog/fmt/fmt.h>

#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace spdlog {
class logger;
}

namespace rdmasio::command {

/// Writes all of `bytes`, even to a descriptor that does not block. Returns `errno`, or 0. That is
/// `EINTR` if it was blocked when a stop was overdue.
int write_fully(int descriptor, std::string_view bytes) noexcept;

/// Throws for a failure to write standard output.
[[noreturn]] void fail_to_print(int error_number);

void print_raw(std::string_view text);

/// A line on standard output.
template <class... Values>
void print(fmt::format_string<Values...> format, Values&&... values) {
  print_raw(fmt::format(format, std::forward<Values>(values)...) + '\n');
}

void note_raw(std::string_view text) noexcept;

/// A line on standard error.
template <class... Values>
void note(fmt::format_string<Values...> format, Values&&... values) {
  note_raw("rdmasio: " + fmt::format(format, std::forward<Values>(values)...) + '\n');
}

/// Makes notes of the library's warnings, such as a client that it had to turn away.
std::shared_ptr<spdlog::logger> warning_logger();

/// `bytes` with all but printable ASCII as `\xNN`, so that a peer cannot control a terminal.
std::string printable(std::string_view bytes);

}  // namespace rdmasio::command
