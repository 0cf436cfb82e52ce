#pragma once

#include <chrono>

#include "core/deadline.hpp"
#include "verbs/queue_pair.hpp"

namespace rdmasio::detail {

/// A Soft-iWARP server does not read what arrives during its accept until more follows. So a client
/// that has sent something and heard nothing posts a few zero-length writes.
class wakeup_probe {
 public:
  explicit wakeup_probe(queue_pair& queues) noexcept : queues_(queues) {}

  void start() { schedule(std::chrono::milliseconds(100)); }
  void stop() noexcept { timer_.cancel(); }

 private:
  static constexpr std::chrono::milliseconds longest_delay{6400};

  void schedule(std::chrono::milliseconds delay) {
    if (queues_.has_heard_from_peer() || delay > longest_delay) {
      return;
    }
    timer_.set(queues_.engine(), delay, [this, delay] {
      queues_.poll_now();
      if (!queues_.has_heard_from_peer() && queues_.has_posted_sends()) {
        queues_.post_zero_length_write();
        schedule(4 * delay);
      }
    });
  }

  queue_pair& queues_;
  deadline timer_;
};

}  // namespace rdmasio::detail
