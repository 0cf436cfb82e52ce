#include <rdmasio/context.hpp>
#include <utility>

#include "core/io_engine.hpp"

namespace rdmasio {

void configure(const executor_argument& executor, context_options options) {
  const auto io_engine = detail::io_engine::of(executor.get());
  const auto held = io_engine->lock();
  io_engine->configure(std::move(options));
}

context_counters counters_of(const executor_argument& executor) {
  const auto io_engine = detail::io_engine::of(executor.get());
  const auto held = io_engine->lock();
  return io_engine->current_totals();
}

counters& counters::operator+=(const counters& other) noexcept {
  sends += other.sends;
  receives += other.receives;
  writes += other.writes;
  reads += other.reads;
  atomics += other.atomics;
  bytes_sent += other.bytes_sent;
  bytes_received += other.bytes_received;
  send_posts += other.send_posts;
  send_completions += other.send_completions;
  full_queue_waits += other.full_queue_waits;
  return *this;
}

}  // namespace rdmasio
