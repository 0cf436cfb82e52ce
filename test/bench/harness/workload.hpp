// The workloads and their constants. harness.hpp describes the protocol of each.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string_view>

namespace rdmasio::bench {

inline constexpr std::size_t message_size = 64;
inline constexpr std::size_t send_depth = 128;
inline constexpr std::size_t credit_interval = send_depth / 2;
// Twice the window, so that reposting in batches never leaves a message without a buffer.
inline constexpr std::size_t receive_depth = 2 * send_depth;

inline constexpr std::size_t block_size = std::size_t{64} * 1024;
inline constexpr std::size_t bulk_depth = 16;
// Each phase has its own half, so that the warm-up's data cannot pass the check for both.
inline constexpr std::size_t bulk_memory_size = 2 * bulk_depth * block_size;

enum class exchange : std::uint8_t { ping_pong, send, write, read, flow };

struct phase {
  std::size_t count;  // round trips, messages or blocks
  bool is_measured;
};

struct workload {
  std::string_view name;
  exchange kind;
  phase warm_up;
  phase measured;
  std::size_t size = message_size;  // of a flow's messages

  [[nodiscard]] constexpr bool is_bulk() const {
    return kind == exchange::write || kind == exchange::read;
  }

  // What the measured time is divided by: a round trip is two operations.
  [[nodiscard]] constexpr std::size_t operations() const {
    return kind == exchange::ping_pong ? 2 * measured.count : measured.count;
  }
};

// Each warm-up is long enough to fill the pipeline twice or go round the receive buffers.
inline constexpr std::array workloads{
    workload{"ping-pong", exchange::ping_pong, {receive_depth + 64, false}, {1024, true}},
    workload{"send", exchange::send, {16 * credit_interval, false}, {128 * credit_interval, true}},
    workload{"write", exchange::write, {2 * bulk_depth, false}, {6 * bulk_depth, true}},
    workload{"read", exchange::read, {2 * bulk_depth, false}, {6 * bulk_depth, true}},
    workload{"64B", exchange::flow, {8192, false}, {16384, true}},
    workload{"2KiB", exchange::flow, {128, false}, {512, true}, block_size / 32},
    workload{"8KiB", exchange::flow, {64, false}, {256, true}, block_size / 8},
    workload{"32KiB", exchange::flow, {32, false}, {96, true}, block_size / 2},
    workload{"64KiB", exchange::flow, {32, false}, {96, true}, block_size},
    workload{"1MiB", exchange::flow, {4, false}, {12, true}, 16 * block_size},
};

inline void require_socket_workload(const workload& work) {
  if (work.kind != exchange::ping_pong && work.kind != exchange::flow) {
    throw std::invalid_argument("this contestant plays only ping-pong and the flows");
  }
}

constexpr std::size_t block_offset(const phase& current, std::size_t block) {
  return ((current.is_measured ? bulk_depth : 0) + (block % bulk_depth)) * block_size;
}

}  // namespace rdmasio::bench
