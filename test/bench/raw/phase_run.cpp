#include "raw/phase_run.hpp"

#include <algorithm>

namespace rdmasio::bench::raw {

phase_run::phase_run(queue_pair& pair, const command_line& command,
                     const remote_memory& server_memory, const phase& current)
    : sends_(&pair.sends()),
      receives_(&pair.receives()),
      side_(command.side),
      kind_(command.work.kind),
      phase_(current),
      route_{.opcode = command.work.is_read() ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
             .local = &pair.bulk(),
             .remote = server_memory} {}

// Arming can be a system call, so it is left until there is nothing else to do. It ignores entries
// that are already there, hence one more step after it.
bool phase_run::advance() {
  while (completion_queue* const stuck_on = step()) {
    if (stuck_on->is_armed()) {
      return true;
    }
    stuck_on->arm();
  }
  return false;
}

completion_queue* phase_run::step() {
  const bool is_client = side_ == role::client;
  if (kind_ == exchange::ping_pong) {
    return is_client ? ask(phase_.count) : answer(phase_.count, 1);
  }
  if (kind_ == exchange::send) {
    return is_client ? send_on_credit() : answer(phase_.count, credit_interval);
  }
  if (kind_ == exchange::write_pages || kind_ == exchange::read_pages) {
    return is_client ? move_pages() : answer(phase_.count, 1);
  }
  return is_client ? move_blocks() : answer(1, 1);
}

// Sends `count` messages, each after the answer to the one before.
completion_queue* phase_run::ask(std::size_t count) {
  while (received_ < count) {
    if (sent_ == received_) {
      if (!sends_->try_send(sent_, 1)) {
        return &sends_->completions();
      }
      ++sent_;
    }
    if (!receive_up_to(sent_)) {
      return &receives_->completions();
    }
  }
  return nullptr;
}

// Receives `count` messages, and sends one after every `interval` of them.
completion_queue* phase_run::answer(std::size_t count, std::size_t interval) {
  while (sent_ * interval < count) {
    if (!receive_up_to((sent_ + 1) * interval)) {
      return &receives_->completions();
    }
    if (!sends_->try_send(sent_, 1)) {
      return &sends_->completions();
    }
    ++sent_;
  }
  return nullptr;
}

completion_queue* phase_run::send_on_credit() {
  const std::size_t credits = phase_.count / credit_interval;
  while (!receive_up_to(credits)) {
    const std::size_t allowed = std::min(phase_.count, send_depth + (received_ * credit_interval));
    if (sent_ == allowed) {
      return &receives_->completions();
    }
    if (!sends_->try_send(sent_, allowed - sent_)) {
      return &sends_->completions();
    }
    sent_ = allowed;
  }
  return nullptr;
}

// The whole depth in one post, with one completion. Topping the queue up in smaller chains keeps
// an adapter busier, but costs more instructions on both soft devices.
completion_queue* phase_run::move_blocks() {
  while (sent_ == 0) {
    if (blocks_ > 0 && !sends_->all_completed()) {
      return &sends_->completions();
    }
    if (blocks_ == phase_.count) {
      break;
    }
    const std::size_t count = std::min(bulk_depth, phase_.count - blocks_);
    sends_->transfer(route_, phase_, blocks_, count);
    blocks_ += count;
  }
  return ask(1);
}

// The answer to a notice shows that its pages have moved, so nothing waits for their completion.
completion_queue* phase_run::move_pages() {
  while (received_ < phase_.count) {
    if (sent_ == received_) {
      if (!sends_->try_transfer_pages(route_, phase_, sent_)) {
        return &sends_->completions();
      }
      ++sent_;
    }
    if (!receive_up_to(sent_)) {
      return &receives_->completions();
    }
  }
  return nullptr;
}

bool phase_run::receive_up_to(std::size_t total) {
  while (received_ < total) {
    const std::size_t taken = receives_->take(received_, total - received_);
    if (taken == 0) {
      return false;
    }
    received_ += taken;
  }
  return true;
}

}  // namespace rdmasio::bench::raw
