#pragma once

#include <boost/intrusive_ptr.hpp>
#include <functional>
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

  /// Says whether the peer would take a grant for one that has been revoked. It may say so of at
  /// most 255 keys of one window.
  using key_filter = std::function<bool(const remote_buffer&)>;

  /// See `memory_window`. Throws for refused input.
  static memory_window grant(queue_pair& queues, const memory_slice& range, remote_access access,
                             const key_filter& is_spent);

  /// A type 2 window that is not bound.
  static pointer allocate(queue_pair& queues);

  explicit window_state(queue_pair& queues);

  /// These append a request to the send queue. `region` is the `bindable_region` of `range`.
  void bind(const memory_slice& range, std::shared_ptr<ibv_mr> region, remote_access access,
            const key_filter& is_spent = nullptr);
  void invalidate(std::optional<std::uint64_t> mark);

  /// Releases the range and its MR. Called once an invalidation has completed.
  void forget_range() noexcept;

  /// Closes the window for good, because its QP is about to be destroyed.
  void close() noexcept;

  /// Drops the reference of a handle. Takes the lock.
  static void release_handle(window_state& self) noexcept;

  /// For a caller that holds the lock: these empty a handle, and later drop its reference.
  static pointer take_from(memory_window& handle) noexcept;
  static void release(pointer&& handle) noexcept;

  [[nodiscard]] const remote_buffer& remote() const noexcept { return remote_; }

  /// Whether it is open to the peer of `queues`.
  [[nodiscard]] bool is_of(const queue_pair& queues) const noexcept { return queues_ == &queues; }
  [[nodiscard]] bool is_of(const io_engine& engine) const noexcept {
    return engine_.get() == &engine;
  }
  [[nodiscard]] bool is_closed() const noexcept { return queues_ == nullptr; }

 private:
  void post();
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
