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

inline constexpr std::size_t page_length = 32 * kibibyte;
inline constexpr std::size_t pages_per_batch = 512;
inline constexpr std::size_t batch_size = pages_per_batch * page_length;
inline constexpr std::size_t paged_memory_size = 2 * batch_size;  // again a half for each phase

enum class exchange : std::uint8_t {
  ping_pong,
  send,
  write,
  read,
  flow,
  write_pages,
  read_pages,
  beside,
  calls
};

struct phase {
  std::size_t count;  // round trips, messages, blocks or batches
  bool is_measured;
};

struct workload {
  std::string name;
  exchange kind;
  phase warm_up;
  phase measured;
  std::size_t size = message_size;  // of a flow's messages
  std::size_t growth = 0;  // further messages of warm-up for a contestant whose windows grow
  std::size_t queued = 0;  // the bytes beside which round trips are made

  [[nodiscard]] bool is_bulk() const { return kind == exchange::write || kind == exchange::read; }

  [[nodiscard]] bool is_paged() const {
    return kind == exchange::write_pages || kind == exchange::read_pages ||
           kind == exchange::beside;
  }

  [[nodiscard]] bool is_read() const {
    return kind == exchange::read || kind == exchange::read_pages;
  }

  // What each end registers for one-sided transfers.
  [[nodiscard]] std::size_t memory_size() const {
    if (is_paged()) {
      return paged_memory_size;
    }
    return is_bulk() ? bulk_memory_size : 0;
  }

  // What the measured time is divided by: a round trip or a small call is two operations.
  [[nodiscard]] std::size_t operations() const {
    return kind == exchange::ping_pong || kind == exchange::calls ? 2 * measured.count
                                                                  : measured.count;
  }
};

std::vector<workload> all_workloads();

inline void require_socket_workload(const workload& work) {
  if (work.kind != exchange::ping_pong && work.kind != exchange::flow) {
    throw std::invalid_argument("this contestant plays only ping-pong and the flows");
  }
}

inline void require_call_workload(const workload& work) {
  if (work.kind != exchange::calls) {
    require_socket_workload(work);
  }
}

constexpr std::size_t block_offset(const phase& current, std::size_t block) {
  return ((current.is_measured ? bulk_depth : 0) + (block % bulk_depth)) * block_size;
}

// An odd stride reaches every place once, and puts no page next to the one before it.
constexpr std::size_t page_offset(const phase& current, std::size_t page) {
  constexpr std::size_t stride = 197;
  return (current.is_measured ? batch_size : 0) + (page * stride % pages_per_batch * page_length);
}

}  // namespace rdmasio::bench
