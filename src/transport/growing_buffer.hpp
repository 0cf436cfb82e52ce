#pragma once

#include <cstdint>
#include <memory>
#include <rdmasio/memory_region.hpp>

#include "core/blocking_call.hpp"
#include "core/deadline.hpp"
#include "transport/window_tuner.hpp"
#include "verbs/domain_state.hpp"
#include "verbs/growth_budget.hpp"

namespace rdmasio::detail {

/// The registered memory by which one direction of a connection outgrows its starting window. It
/// replaces its region by a larger one while the window is the limit. It drops the region when the
/// connection stops filling it, or when something else needs the locked memory.
///
/// The owner's task is deferred after each change, and moves the traffic over. A region is released
/// with the last slice of it.
class growing_buffer final : private growth_holder {
 public:
  struct plan {
    std::size_t starting_window = 0;
    std::size_t least_region = 0;
    std::size_t most = 0;
    memory_options options{};
  };

  /// `total` counts the bytes that have passed through the window, and must outlive this.
  growing_buffer(io_engine& engine, std::shared_ptr<domain_state> domain, deferred_task& owner,
                 const std::uint64_t& total, const plan& sizes);
  growing_buffer(const growing_buffer&) = delete;
  growing_buffer& operator=(const growing_buffer&) = delete;
  ~growing_buffer() override = default;

  /// The window is holding the traffic up. A failure to grow is no error, and is not reported.
  void note_limited() noexcept {
    if (tuner_.is_due(total_)) {
      consider_growth();
    }
  }

  /// Goes back to the starting window, and grows to `most` from now on.
  void limit(std::size_t most) noexcept;

  /// Empty while the window has its starting size.
  [[nodiscard]] const memory_region& region() const noexcept { return region_; }

 private:
  void recall() noexcept override;
  void consider_growth() noexcept;
  void grow(std::size_t wanted);
  void watch();
  void on_tick() noexcept;
  void use(memory_region region) noexcept;

  io_engine& engine_;
  std::shared_ptr<domain_state> domain_;
  deferred_task& owner_;
  const std::uint64_t& total_;
  plan plan_;
  window_tuner tuner_;
  memory_region region_;
  blocking_call registering_;
  deadline tick_;
  std::uint64_t total_at_tick_ = 0;
  bool was_refused_ = false;  // Since the last tick.
};

}  // namespace rdmasio::detail
