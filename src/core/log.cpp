#include "core/log.hpp"

#include <algorithm>
#include <atomic>

namespace rdmasio::detail {
namespace {

bool is_printable(char each) noexcept { return each >= ' ' && each <= '~'; }

bool needs_quotes(char each) noexcept {
  return !is_printable(each) || each == ' ' || each == '"' || each == '\\' || each == '=';
}

}  // namespace

std::uint64_t next_connection_number() noexcept {
  static std::atomic<std::uint64_t> last = 0;
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

void log_line::add(const connection_label& label) {
  if (label.number != 0) {
    add(field("connection", label.number));
  }
  add(field("peer", label.peer));
}

void log_line::add(const diagnostics& failure) {
  add(field("cause", failure.code));
  add(field("message", failure));
}

std::string log_line::text_of(const full_address& address) {
  if (address.where == endpoint()) {
    return {};
  }
  return (address.over == scheme::tcp ? "tcp://" : "rdma://") + address.where.to_string();
}

void log_line::append(std::string_view key, std::string_view value) {
  if (value.empty()) {
    return;
  }
  text_ += fmt::format(" {}=", key);
  if (std::ranges::none_of(value, needs_quotes)) {
    text_ += value;
    return;
  }
  text_ += '"';
  for (const char each : value) {
    if (!is_printable(each)) {
      text_ += fmt::format("\\x{:02x}", static_cast<unsigned char>(each));
    } else if (each == '"' || each == '\\') {
      text_ += {'\\', each};
    } else {
      text_ += each;
    }
  }
  text_ += '"';
}

}  // namespace rdmasio::detail
