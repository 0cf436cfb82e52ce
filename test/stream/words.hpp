// The words of docs/wire-stream.md, spelled out so that the tests do not trust the library's own.
#pragma once

#include <cstdint>

namespace rdmasio::test::word {

inline constexpr std::uint32_t credit = 0x8000'0000;
inline constexpr std::uint32_t advertising = 0x8001'0000;
inline constexpr std::uint32_t disconnect = 0xE000'0000;
inline constexpr std::uint32_t shutdown = 0xE000'0002;
inline constexpr std::uint32_t ping = 0xE000'0100;
inline constexpr std::uint32_t pong = 0xE000'0101;
inline constexpr std::uint32_t recall = 0xE000'0103;
inline constexpr std::uint32_t returned = 0xE000'0104;
inline constexpr std::uint32_t ran_out = 0x1000'0000;
inline constexpr std::uint32_t close = 0xF000'0000;

}  // namespace rdmasio::test::word
