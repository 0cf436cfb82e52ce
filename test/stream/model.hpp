// Two ends of the stream protocol, and a wire that allows nothing a device would refuse.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stream/stream_protocol.hpp"

namespace rdmasio::test {

struct wire_style {
  bool is_extended = true;
  bool is_iwarp = false;
};

struct end_shape {
  std::size_t send_size = 64;
  std::size_t buffer_size = 32;  ///< Half of the receive ring.
  std::uint16_t window = 8;
  std::uint64_t address = 0x1000;
  std::uint32_t key = 1;

  [[nodiscard]] detail::stream_hello hello(bool is_extended) const;
};

/// Throws `std::logic_error`.
void require(bool holds, const char* rule);

/// One end and its device. Each step returns whether it did anything.
class model_end {
 public:
  model_end(const end_shape& own, const detail::stream_hello& peer, wire_style style);
  model_end(const model_end&) = delete;
  model_end& operator=(const model_end&) = delete;
  ~model_end() = default;

  /// Queues the protocol's next word. Short data is copied, and the rest read when it is delivered.
  bool post(std::size_t queue_depth, std::size_t inline_size);

  /// Carries the oldest request to `peer`. On iWARP its payload and its word go one at a time.
  bool deliver(model_end& peer);

  /// Hands the oldest word that has arrived to the protocol, and posts its receive again.
  bool poll();

  /// Tells the protocol which bytes the device has finished with.
  bool release();

  /// These move to new memory of `size` bytes, or with 0 back to the first.
  bool resize_send_ring(std::size_t size);
  void resize_receive_buffers(std::size_t size);

  /// Whether the peer has been told of grown memory that it has not filled or given back.
  [[nodiscard]] bool exposes_grown_memory() const noexcept;

  [[nodiscard]] bool is_quiet() const noexcept { return requests_.empty() && arrivals_.empty(); }

  std::vector<std::byte> outgoing;
  std::vector<std::byte> incoming;
  alignas(8) std::array<std::byte, detail::stream_protocol::target_list_size> target_list{};
  detail::stream_protocol protocol;
  std::uint64_t data_words = 0;
  std::uint64_t bytes_arrived = 0;
  std::uint64_t returns = 0;  ///< How often the peer gave its buffers back.

 private:
  struct request {
    detail::stream_protocol::outgoing_word what;
    std::vector<std::byte> copy;
    std::optional<std::uint64_t> mark;  // If the device reads it from the ring.
    std::shared_ptr<std::vector<std::byte>> grown_ring{};
    bool is_placed = false;
  };
  struct arrival {
    std::uint32_t word;
    std::optional<std::uint32_t> written;
  };

  void place(const request& next, model_end& peer);
  void take_data(const remote_buffer& target, std::span<const std::byte> bytes);
  void take_advertisement(const remote_buffer& target, std::span<const std::byte> bytes);

  detail::stream_hello hello_;
  wire_style style_;
  std::deque<request> requests_;
  std::deque<arrival> arrivals_;
  std::deque<remote_buffer> offers_;  // What the peer has been told that it may write.
  std::map<std::uint64_t, std::vector<std::byte>> grown_incoming_;  // By their addresses.
  std::shared_ptr<std::vector<std::byte>> grown_ring_;
  std::uint64_t first_ring_mark_ = 0;
  std::uint64_t next_slot_ = 1;
  std::uint64_t last_mark_ = 0;
  std::uint64_t reached_mark_ = 0;
};

}  // namespace rdmasio::test
