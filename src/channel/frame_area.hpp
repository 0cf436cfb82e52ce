#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <rdmasio/memory_region.hpp>
#include <span>
#include <vector>

#include "verbs/queue_pair.hpp"

namespace rdmasio::detail {

/// A region cut into large receive buffers, which are posted in the order of their addresses. The
/// headers are scattered elsewhere, so the bodies of full frames join up, and a message that spans
/// several can be handed to the application where it lies.
///
/// Only `lease` may be used without the engine's lock.
class frame_area : public std::enable_shared_from_this<frame_area> {
 public:
  /// Counts the buffers that one channel's messages hold, in all its areas.
  using lent_count = std::shared_ptr<std::atomic<std::size_t>>;

  /// Keeps a run of buffers from being posted, and their pages from being freed. It does not keep
  /// them registered.
  class lease {
   public:
    lease() = default;
    lease(frame_area& area, std::size_t buffer) noexcept;
    lease(const lease&) = delete;
    lease& operator=(const lease&) = delete;
    ~lease() { reset(); }

    [[nodiscard]] bool is_empty() const noexcept { return area_ == nullptr; }

    /// Takes over `next`, if that is for the buffer after this one's last.
    bool join(lease& next) noexcept;

    /// Whether the application may have these buffers. It may hold half of them at most, so that
    /// frames go on arriving whatever it keeps.
    bool try_to_lend() noexcept;

    void reset() noexcept;

   private:
    std::shared_ptr<frame_area> area_;
    std::size_t first_ = 0;
    std::size_t count_ = 0;
    bool is_lent_ = false;
  };

  /// Without `scatters`, each header lies before its body.
  frame_area(const memory_region& memory, std::size_t frame_size, bool scatters, lent_count lent);

  [[nodiscard]] const std::byte* data() const noexcept { return start_; }
  [[nodiscard]] std::size_t posted() const noexcept { return posted_; }

  /// Posts the next buffer if it is free. It passes over buffers that are held for longer than the
  /// ones after them, or with `is_urgent` over any.
  bool post_next(queue_pair& queues, bool is_urgent);

  /// The buffer that was posted with `first` as its first slice, if it is one of these. It then
  /// counts as posted no longer.
  std::optional<std::size_t> take_arrival(const memory_slice& first) noexcept;
  [[nodiscard]] std::span<std::byte> body_of(std::size_t buffer) const noexcept;

  /// Posts no more. The memory is deregistered once the posted buffers have been used.
  void retire() noexcept { memory_ = {}; }

  /// For an area that is retired and used up. Gives the kernel the pages that no lease needs.
  void release_free_pages() const noexcept;

 private:
  struct buffer_state {
    std::atomic<std::uint32_t> leases = 0;
    bool is_posted = false;
  };

  [[nodiscard]] bool is_free(std::size_t buffer) const noexcept;

  memory_region memory_;
  std::shared_ptr<void> pages_;
  lent_count lent_;
  std::byte* start_;
  std::size_t body_size_;
  std::size_t header_stride_;
  std::size_t body_stride_;
  std::vector<buffer_state> buffers_;
  std::size_t first_body_;
  std::size_t next_ = 0;
  std::size_t posted_ = 0;
};

}  // namespace rdmasio::detail
