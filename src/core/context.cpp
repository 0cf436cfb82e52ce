#include <rdmasio/context.hpp>
#include <utility>

#include "core/engine_group.hpp"
#include "core/io_engine.hpp"

namespace rdmasio {

void configure(const executor_argument& executor, context_options options) {
  detail::io_engine::of(executor.get())->configure(std::move(options));
}

context_counters counters_of(const executor_argument& executor) {
  return detail::totals_of_group(*detail::io_engine::of(executor.get()));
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
  credit_waits += other.credit_waits;
  return *this;
}

}  // namespace rdmasio
