#pragma once

#include <poll.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace rdmasio::detail {

class io_engine;

/// The background thread's view of one engine: it notices that the engine's context stands still,
/// and then drives the engine in its place.
///
/// While the context runs, the thread only reads a counter at each tick. It takes over once work
/// has waited from one tick to the next with no poll iteration between them, and leaves at the next
/// iteration. An idle engine needs no ticks: the thread then sleeps on its descriptors.
class background_driver {
 public:
  explicit background_driver(io_engine& engine) noexcept : engine_(engine) {}

  // ---- With the engine's lock ----

  void set_enabled(bool is_enabled) noexcept { is_enabled_.store(is_enabled); }

  void note_iteration() noexcept {
    iterations_.store(iterations_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }

  [[nodiscard]] std::uint64_t iterations() const noexcept {
    return iterations_.load(std::memory_order_relaxed);
  }

  /// Has the thread look at the engine within a tick. Throws if the thread cannot be started.
  void wake();

  // ---- For the thread, which takes the lock only if it must ----

  [[nodiscard]] bool is_enabled() const noexcept { return is_enabled_.load(); }

  /// `polled` is what the thread has just waited on. This appends to `to_poll` what it must wait on
  /// next, and returns whether it needs another tick.
  bool visit(bool is_tick, std::span<const pollfd> polled, std::vector<pollfd>& to_poll);

 private:
  enum class mode : std::uint8_t {
    watching,    ///< Looks at each tick.
    suspecting,  ///< Work was waiting at the last tick.
    idle,        ///< Sleeps until there is work, and then watches whether the context takes it.
    driving,     ///< Sleeps until there is work, and then does it.
  };

  /// Traffic with shorter pauses than this never has to wake the thread.
  static constexpr int ticks_until_idle = 10;

  bool look(std::vector<pollfd>& to_poll);

  io_engine& engine_;
  std::atomic<bool> is_enabled_ = true;
  std::atomic<bool> is_woken_ = false;
  std::atomic<std::uint64_t> iterations_ = 0;

  // Only the thread uses these.
  std::uint64_t iterations_seen_ = 0;
  mode mode_ = mode::watching;
  int quiet_ticks_ = 0;
  std::size_t first_polled_ = 0;
  std::size_t polled_count_ = 0;  // Zero unless it sleeps on the descriptors.
};

}  // namespace rdmasio::detail
