// The workloads and their constants. harness.hpp describes the protocol of each.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

namespace rdmasio::bench {

inline constexpr std::size_t kibibyte = 1024;
inline constexpr std::size_t mebibyte = kibibyte * kibibyte;

inline constexpr std::size_t message_size = 64;
inline constexpr std::size_t send_depth = 128;
inline constexpr std::size_t credit_interval = send_depth / 2;
// Twice the window, so that reposting in batches never leaves a message without a buffer.
inline constexpr std::size_t receive_depth = 2 * send_depth;

inline constexpr std::size_t block_size = 64 * kibibyte;
inline constexpr std::size_t bulk_depth = 16;
// Each phase has its own half, so that the warm-up's data cannot pass the check for both.
inline constexpr std::size_t bulk_memory_size = 2 * bulk_depth * block_size;

enum class exchange : std::uint8_t { ping_pong, send, write, read, flow };

struct phase {
  std::size_t count;  // round trips, messages or blocks
  bool is_measured;
};

struct workload {
  std::string name;
  exchange kind;
  phase warm_up;
  phase measured;
  std::size_t size = message_size;  // of a flow's messages
  std::size_t growth = 0;  // further messages of warm-up for a contestant whose windows grow

  [[nodiscard]] bool is_bulk() const { return kind == exchange::write || kind == exchange::read; }

  // What the measured time is divided by: a round trip is two operations.
  [[nodiscard]] std::size_t operations() const {
    return kind == exchange::ping_pong ? 2 * measured.count : measured.count;
  }
};

std::vector<workload> all_workloads();

inline void require_socket_workload(const workload& work) {
  if (work.kind != exchange::ping_pong && work.kind != exchange::flow) {
    throw std::invalid_argument("this contestant plays only ping-pong and the flows");
  }
}

constexpr std::size_t block_offset(const phase& current, std::size_t block) {
  return ((current.is_measured ? bulk_depth : 0) + (block % bulk_depth)) * block_size;
}

}  // namespace rdmasio::bench
