#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <rdmasio/buffers.hpp>
#include <rdmasio/detail/operation.hpp>

namespace rdmasio::detail {

/// One entry of a send queue.
struct send_request : queue_hook, wait_hook {
  enum class kind : std::uint8_t {
    inlined,      ///< Copied to `payload`, and posted with `IBV_SEND_INLINE`.
    staged,       ///< Copied to `payload`, and sent from a bounce buffer.
    zero_copy,    ///< The device uses the caller's memory.
    marked,       ///< As `zero_copy`, for a protocol that follows `send_queue::reached_mark`.
    atomic,       ///< The old value is written to a bounce buffer.
    barrier,      ///< Finishes after all earlier requests; posted only to get a completion.
    zero_length,  ///< A zero-length write or read that is always posted.
  };

  /// Whether the entry can be reused as soon as it is posted.
  [[nodiscard]] bool is_done_when_posted() const noexcept { return what == kind::inlined; }
  [[nodiscard]] bool is_copied() const noexcept { return what <= kind::staged; }
  [[nodiscard]] bool is_zero_copy() const noexcept {
    return what == kind::zero_copy || what == kind::marked;
  }
  [[nodiscard]] bool uses_bounce_buffer() const noexcept {
    return what == kind::staged || what == kind::atomic;
  }
  [[nodiscard]] bool is_transfer() const noexcept { return what < kind::barrier; }

  kind what = kind::inlined;
  /// Whether it needs no fence, because it cannot affect the memory that an earlier read fetches.
  /// For a read: whether nothing that follows needs a fence on its account.
  bool may_pass_reads = false;
  /// The request has finished once `send_queue::finished` reaches this.
  std::uint64_t end = 0;
  std::uint64_t mark = 0;
  operation* op = nullptr;
  ibv_send_wr native{};
  ibv_sge element{};
  boost::container::small_vector<ibv_sge, 2> elements;
  boost::container::small_vector<boost::intrusive_ptr<const registration>, 2> regions;
  std::array<std::byte, max_unregistered_size> payload{};
};

}  // namespace rdmasio::detail
