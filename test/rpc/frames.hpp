// Frames as a foreign peer would write them, from docs/wire-rpc.md.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace rdmasio::test::wire {

enum kind : std::uint8_t { call, reply, begin, pull, data, offer, taken, cancel, goodbye };

inline std::string number(std::size_t value, std::size_t bytes) {
  std::string text;
  while (bytes-- != 0) {
    text += static_cast<char>(value >> (8 * bytes));
  }
  return text;
}

inline std::string client_hello(unsigned version = 1) {
  return number(0x7270, 4) + number(version, 1) + number(1, 1) + number(0, 2) +
         number(1U << 26U, 4) + number(0, 4);
}

inline std::string server_hello(unsigned version = 1) {
  return number(0x7270, 4) + number(version, 1) + number(2, 1) + number(256, 2) +
         number(1U << 26U, 4) + number(65536, 4);
}

struct fields {
  unsigned detail = 0;
  unsigned slot = 0;
  std::size_t size = 0;
  unsigned argument = 0;
};

inline std::string frame(unsigned what, const fields& with = {}, std::string_view rest = {}) {
  return number(16 + rest.size(), 4) + number(what, 1) + number(with.detail, 1) +
         number(with.slot, 2) + number(with.size, 4) + number(with.argument, 4) + std::string(rest);
}

/// `method` has at most 8 bytes.
inline std::string call_of(std::string method, unsigned slot, std::size_t size,
                           std::string_view body = {}) {
  const auto length = static_cast<unsigned>(method.size());
  method.resize(8);
  return frame(call, {length, slot, size}, method.append(body));
}

}  // namespace rdmasio::test::wire
