// The listening side of `ping`. A client's private data is the greeting and the size of its
// largest message; the listener accepts with the greeting alone, and sends each message back.
#pragma once

#include <string>
#include <string_view>

namespace rdmasio::command {

inline constexpr std::string_view ping_greeting = "rdmasio ping 1;";

/// Runs until a signal stops it.
void answer_pings(const std::string& address);

}  // namespace rdmasio::command
