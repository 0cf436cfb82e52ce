// The process's account of locked memory, and the share of it that growing windows may take.
#pragma once

#include <chrono>
#include <cstddef>

#include "core/io_engine.hpp"

namespace rdmasio::detail {

/// Growth that has not been filled once in this time is given back.
inline constexpr std::chrono::milliseconds growth_idle_limit{500};

/// Counts a registration while it exists. One that leaves little of the limit recalls the growth,
/// unless it `is_growth` itself.
class locked_bytes {
 public:
  locked_bytes(std::size_t size, bool is_growth) noexcept;
  locked_bytes(const locked_bytes&) = delete;
  locked_bytes& operator=(const locked_bytes&) = delete;
  ~locked_bytes();

 private:
  std::size_t size_;
};

/// A part of the budget for growth, which is a quarter of the limit and at most 256 MiB.
class growth_share {
 public:
  /// Only memory that is free again once the device has sent it may come from the last quarter of
  /// the limit, and it leaves a sixteenth. Other growth takes a peer's answer to recall.
  enum class reach : bool { below_high_water, near_limit };

  /// Takes `wanted`, halved as often as it must be. The size is zero if that is below `least`.
  growth_share(std::size_t least, std::size_t wanted, reach how_far = reach::below_high_water);
  growth_share(const growth_share&) = delete;
  growth_share& operator=(const growth_share&) = delete;
  ~growth_share();

  [[nodiscard]] std::size_t size() const noexcept { return size_; }

 private:
  std::size_t size_ = 0;
};

/// The owner of a `growth_share`. It is in its engine's `growth_holders`.
class growth_holder : public tagged_hook<growth_holder> {
 public:
  virtual ~growth_holder() = default;

  /// Something else needs the memory. Runs under the engine's lock, and in the background.
  virtual void recall() noexcept = 0;
};

using growth_holders = tagged_list<growth_holder>;

/// The kernel has refused to lock `size` more bytes. This recalls all growth. It also shows the
/// true limit, which is lower than the stated one where adapters lock memory for their queues.
void note_refused_lock(std::size_t size) noexcept;

/// The bytes that the library has registered, in the whole process.
std::size_t registered_bytes() noexcept;

/// The bytes that windows have grown by, in the whole process.
std::size_t grown_bytes() noexcept;

}  // namespace rdmasio::detail
