#pragma once

#include "harness/command_line.hpp"
#include "raw/queue_pair.hpp"

#include <cstddef>

namespace rdmasio::bench::raw {

// One end's part in one phase. It never waits, so that every way of waiting runs the same code.
class phase_run {
 public:
  phase_run(queue_pair& pair, const command_line& command, const remote_memory& server_memory,
            const phase& current);

  // Does all that can be done now. Returns false when the phase is over, and true when the caller
  // must wait for an event on the channel and then call again.
  bool advance();

 private:
  // Each returns the queue on which it is stuck, or null when it has finished.
  completion_queue* step();
  completion_queue* ask(std::size_t count);
  completion_queue* answer(std::size_t count, std::size_t interval);
  completion_queue* send_on_credit();
  completion_queue* move_blocks();
  completion_queue* move_pages();

  bool receive_up_to(std::size_t total);

  send_queue* sends_;
  receive_queue* receives_;
  role side_;
  exchange kind_;
  phase phase_;
  send_queue::block_route route_;
  std::size_t sent_ = 0;
  std::size_t received_ = 0;
  std::size_t blocks_ = 0;
};

}  // namespace rdmasio::bench::raw
