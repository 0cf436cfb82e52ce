#pragma once

#include "raw/handles.hpp"

#include <infiniband/verbs.h>

#include <array>
#include <cstddef>
#include <span>

namespace rdmasio::bench::raw {

class completion_channel {
 public:
  explicit completion_channel(ibv_context* device);

  [[nodiscard]] ibv_comp_channel* get() const { return channel_.get(); }

  // Reads one event. Sleeps until there is one, unless the descriptor is non-blocking.
  void take_event() const;

 private:
  handle<ibv_comp_channel, ibv_destroy_comp_channel> channel_;
};

class completion_queue {
 public:
  completion_queue(const completion_channel& channel, std::size_t entries);
  completion_queue(const completion_queue&) = delete;
  completion_queue(completion_queue&&) = delete;
  completion_queue& operator=(const completion_queue&) = delete;
  completion_queue& operator=(completion_queue&&) = delete;
  ~completion_queue();

  [[nodiscard]] ibv_cq* get() const { return queue_.get(); }

  // At most `limit` completions, all successful, valid until the next call.
  std::span<const ibv_wc> poll(std::size_t limit = poll_batch);

  // An armed queue that was then polled empty is sure to wake its channel.
  [[nodiscard]] bool is_armed() const { return armed_; }
  void arm();
  void note_event();

 private:
  static constexpr std::size_t poll_batch = 64;
  static constexpr unsigned acknowledge_batch = 128;

  handle<ibv_cq, ibv_destroy_cq> queue_;
  std::array<ibv_wc, poll_batch> batch_{};
  unsigned unacknowledged_ = 0;
  bool armed_ = false;
};

}  // namespace rdmasio::bench::raw
