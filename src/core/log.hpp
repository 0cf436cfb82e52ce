// A log record is one line: the name of an event, and then `key=value` fields.
#pragma once

#include <concepts>
#include <cstdint>
#include <rdmasio/address_list.hpp>
#include <string>
#include <string_view>

#include "core/io_engine.hpp"
#include "core/log_events.hpp"

namespace rdmasio::detail {

/// An address with its transport, such as "tcp://192.0.2.1:7470".
struct full_address {
  scheme over = scheme::rdma;
  endpoint where{};
};

/// What tells one connection from the others in a log. A field that is not known is left out.
struct connection_label {
  std::uint64_t number = 0;
  full_address peer{};
};

/// One that no other connection of the process has had.
std::uint64_t next_connection_number() noexcept;

template <class Value>
struct log_field {
  std::string_view key;
  const Value& value;
};

template <class Value>
log_field<Value> field(std::string_view key, const Value& value) noexcept {
  return {key, value};
}

class log_line {
 public:
  explicit log_line(std::string_view event) : text_(event) {}

  template <class Value>
  void add(const log_field<Value>& each) {
    append(each.key, text_of(each.value));
  }
  void add(const connection_label& label);

  /// Adds `cause` and `message`.
  void add(const diagnostics& failure);

  [[nodiscard]] std::string take() noexcept { return std::move(text_); }

 private:
  static std::string_view text_of(std::string_view value) noexcept { return value; }
  static std::string text_of(std::integral auto value) { return std::to_string(value); }
  static std::string text_of(const error_code& code) { return code ? error_name(code) : ""; }
  static std::string text_of(const diagnostics& failure) { return failure.message(); }
  static std::string text_of(const full_address& address);

  /// Leaves an empty value out. It quotes and escapes one that is more than a plain word, so that
  /// no text can forge a field or a line.
  void append(std::string_view key, std::string_view value);

  std::string text_;
};

/// Queues a log record, unless memory is short. The fields are formatted only if the logger wants
/// the event's level. Needs the engine's lock.
template <class... Fields>
void log(io_engine& engine, const log_event& event, const Fields&... fields) noexcept {
  if (engine.logs().wants(event.level)) {
    attempt([&] {
      log_line line(event.name);
      (line.add(fields), ...);
      engine.logs().add(event.level, line.take());
    });
  }
}

/// The same for a caller that does not hold the lock.
template <class... Fields>
void lock_and_log(io_engine& engine, const log_event& event, const Fields&... fields) noexcept {
  if (!engine.is_abandoned()) {
    const auto held = engine.lock();
    log(engine, event, fields...);
  }
}

}  // namespace rdmasio::detail
