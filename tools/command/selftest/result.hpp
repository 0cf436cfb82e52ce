// How a check ended.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace rdmasio::command::selftest {

enum class status : std::uint8_t {
  pass,
  fail,
  not_supported,
  stopped,  ///< One side gave up because the other had. It never shows in a report.
};

/// The word for it in the control protocol and in JSON.
std::string_view name_of(status value);
std::optional<status> status_named(std::string_view name);

struct result {
  selftest::status status = status::fail;
  std::string detail{};  ///< The cause, or for a pass a note.
};

/// The result of a check from those of its two sides.
result combine(const result& client, const result& server);

/// Both texts with a separator, or the one that is not empty. Equal texts count once.
std::string joined(const std::string& one, const std::string& other);

}  // namespace rdmasio::command::selftest
