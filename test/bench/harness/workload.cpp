#include "harness/workload.hpp"

#include <algorithm>

namespace rdmasio::bench {
namespace {

constexpr std::size_t largest_flow = 16 * mebibyte;

std::string name_of(std::size_t size) {
  if (size >= mebibyte) {
    return std::to_string(size / mebibyte) + "MiB";
  }
  return size >= kibibyte ? std::to_string(size / kibibyte) + "KiB" : std::to_string(size) + "B";
}

// The measured phase is four of the library's largest windows. It is less for small messages, which
// cost the peers as much as a kilobyte each.
workload flow_of(std::size_t size) {
  constexpr std::size_t volume = 32 * mebibyte;
  constexpr std::size_t most_messages = 16384;
  const std::size_t warm_up = std::clamp<std::size_t>(4 * mebibyte / size, 2, most_messages / 2);
  return {.name = name_of(size),
          .kind = exchange::flow,
          .warm_up = {warm_up, false},
          .measured = {std::clamp<std::size_t>(volume / size, 4, most_messages), true},
          .size = size,
          .growth = (volume / size) - warm_up};
}

workload round_trips_beside(std::size_t queued, const char* name) {
  return {.name = name,
          .kind = exchange::beside,
          .warm_up = {4, false},
          .measured = {12, true},
          .queued = queued};
}

}  // namespace

// Each warm-up is long enough to fill the pipeline twice or go round the receive buffers.
std::vector<workload> all_workloads() {
  std::vector<workload> all{
      {"ping-pong", exchange::ping_pong, {receive_depth + 64, false}, {1024, true}},
      {"send", exchange::send, {16 * credit_interval, false}, {128 * credit_interval, true}},
      {"write", exchange::write, {2 * bulk_depth, false}, {6 * bulk_depth, true}},
      {"read", exchange::read, {2 * bulk_depth, false}, {6 * bulk_depth, true}},
      {"write-pages", exchange::write_pages, {2, false}, {2, true}},
      {"read-pages", exchange::read_pages, {2, false}, {2, true}},
      {"calls", exchange::calls, {64 * send_depth, false}, {128 * send_depth, true}},
      round_trips_beside(4 * mebibyte, "beside-4MiB"),
      round_trips_beside(kibibyte * mebibyte, "beside-1GiB"),
  };
  for (std::size_t size = message_size; size <= largest_flow; size *= 2) {
    all.push_back(flow_of(size));
  }
  return all;
}

}  // namespace rdmasio::bench
