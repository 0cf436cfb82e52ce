#pragma once

#include <boost/intrusive_ptr.hpp>
#include <memory>
#include <rdmasio/memory_region.hpp>
#include <rdmasio/memory_window.hpp>

#include "core/io_engine.hpp"

struct ibv_mr;
struct ibv_mw;

namespace rdmasio::detail {

class queue_pair;

/// A memory range that one QP's peer may access. It needs the engine's lock, even to be released.
/// It is a `registration` so that a work request can keep it alive, as it does an MR.
class window_state final : public registration, public tagged_hook<window_state> {
 public:
  using pointer = boost::intrusive_ptr<window_state>;

  /// mlx5 refuses to post a longer bind, which would end the connection.
  static constexpr std::size_t largest = std::size_t{1} << 31U;

  /// See `memory_window`. Throws for refused input.
  static memory_window grant(queue_pair& queues, const memory_slice& range, remote_access access);

  /// A type 2 window that is not bound.
  static pointer allocate(queue_pair& queues);

  explicit window_state(queue_pair& queues);

  /// These append a request to the send queue. `region` is the `bindable_region` of `range`.
  void bind(const memory_slice& range, std::shared_ptr<ibv_mr> region, remote_access access);
  void invalidate(std::optional<std::uint64_t> mark);

  /// Releases the range and its MR. Called once an invalidation has completed.
  void forget_range() noexcept;

  /// Closes the window for good, because its QP is about to be destroyed.
  void close() noexcept;

  /// Drops the reference of a handle. Takes the lock.
  static void release_handle(window_state& self) noexcept;

  [[nodiscard]] const remote_buffer& remote() const noexcept { return remote_; }

 private:
  void retire() const noexcept override { delete this; }
  [[nodiscard]] const registration& whole() const noexcept override { return *this; }

  std::shared_ptr<io_engine> engine_;
  queue_pair* queues_;  // Null once closed.
  remote_buffer remote_;
  memory_slice range_;
  std::shared_ptr<ibv_mr> region_;
  memory_region own_region_;  // A separate MR, where no window can be bound.
  std::shared_ptr<ibv_mw> native_;
};

}  // namespace rdmasio::detail
