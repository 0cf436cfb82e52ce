#include "stream_memory.hpp"

#include <algorithm>
#include <array>
#include <rdmasio/stream.hpp>

namespace rdmasio::command {
namespace {

// A stream's queue pair.
constexpr std::uint64_t send_slots = 128;
constexpr std::uint64_t receive_slots = 256;

// What a stream registers after its send buffer, and after its receive buffer.
constexpr std::uint64_t control_words_size = receive_slots * 4;
constexpr std::uint64_t target_list_size = 32;

// mlx5's entries, with one SGE and 256 bytes of inline data.
constexpr std::uint64_t send_wqe_size = 512;
constexpr std::uint64_t receive_wqe_size = 16;
constexpr std::uint64_t cqe_size = 64;

/// Queues that the kernel allocates do not count against the limit.
bool has_queues_in_kernel(const device_facts& device) {
  constexpr std::uint32_t soft_roce = 0xffffff;
  constexpr std::uint32_t soft_iwarp = 0x626d74;
  constexpr std::array<std::string_view, 4> drivers{"be2net", "cxgb4", "hfi1", "ib_qib"};
  return device.vendor_id == soft_roce || device.vendor_id == soft_iwarp ||
         std::ranges::find(drivers, device.driver) != drivers.end();
}

}  // namespace

std::uint64_t locked_by_a_stream(const device_facts& device, std::uint64_t page_size) {
  const auto in_pages = [page_size](std::uint64_t size) {
    return (size + page_size - 1) / page_size * page_size;
  };
  const stream_options defaults;
  const std::uint64_t buffers = in_pages(defaults.send_buffer_size + control_words_size) +
                                in_pages(defaults.receive_buffer_size + target_list_size);
  if (has_queues_in_kernel(device)) return buffers;
  const std::uint64_t queue_pair =
      in_pages((send_slots * send_wqe_size) + (receive_slots * receive_wqe_size));
  const std::uint64_t share_of_cq = (send_slots + receive_slots) * cqe_size;
  return buffers + queue_pair + share_of_cq;
}

}  // namespace rdmasio::command
