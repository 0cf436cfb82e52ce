#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <rdmasio/memory_region.hpp>
#include <vector>

#include "core/handler_memory.hpp"
#include "core/io_engine.hpp"
#include "core/process_wide.hpp"

namespace rdmasio::detail {

/// The free buffers of one pool in one domain. Its members need the engine's lock. Buffers are
/// returned with or without that lock, so a return takes only the list's own mutex, which is always
/// taken last.
class free_list : public std::enable_shared_from_this<free_list> {
 public:
  /// `on_return` runs under the engine's lock; see `take`.
  free_list(io_engine& engine, std::size_t buffer_size, std::function<void()> on_return);

  /// From now on, a buffer is zeroed as it returns. Only before any is taken.
  void clear_on_return() noexcept { clears_ = true; }

  /// Cuts `memory` into buffers that start `stride` apart.
  void add_buffers(const memory_region& memory, std::size_t stride);

  /// The most recently returned buffer, which is likeliest to be cached, or an empty slice if none
  /// is free. In that case, with `report_return`, `on_return` is called soon after the next return.
  memory_slice take(bool report_return);

  /// Releases each chunk once its last buffer has been returned. Must be called before the
  /// execution context is destroyed.
  void close();

  /// Counts both the free buffers and those in use.
  [[nodiscard]] std::size_t buffer_count() const noexcept { return buffer_count_; }
  [[nodiscard]] bool is_all_free() const noexcept;

 private:
  struct buffer;
  struct chunk;

  void put_back(const buffer& returned) noexcept;
  void post_report();

  io_engine& engine_;
  context_executor executor_;  // A copy, because a return does not take the engine's lock.
  const std::size_t buffer_size_;
  std::function<void()> on_return_;
  std::vector<std::shared_ptr<chunk>> chunks_;
  std::size_t buffer_count_ = 0;
  bool clears_ = false;
  fork_detector forks_;

  light_mutex mutex_;
  const buffer* free_ = nullptr;
  bool is_open_ = true;
  bool wants_report_ = false;
  bool is_report_posted_ = false;
  handler_memory report_memory_;  // Returning a buffer must not fail.
};

constexpr std::size_t in_whole_cache_lines(std::size_t size) noexcept {
  constexpr std::size_t cache_line = 64;
  return (size + cache_line - 1) / cache_line * cache_line;
}

/// Registers `count` buffers of `size` bytes, each aligned to a cache line, and adds them to `to`.
void register_buffers(free_list& to, const std::shared_ptr<domain_state>& domain, std::size_t size,
                      std::size_t count);

}  // namespace rdmasio::detail
