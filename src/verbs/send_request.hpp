#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <rdmasio/buffers.hpp>
#include <rdmasio/detail/operation.hpp>

namespace rdmasio::detail {

/// One entry of a send queue.
struct send_request : queue_hook {
  enum class kind : std::uint8_t {
    inlined,        ///< Its payload was copied here, and the device copies it in turn.
    staged,         ///< Its payload was copied here, and goes through a registered cell.
    zero_copy,      ///< The device uses the caller's memory.
    marked,         ///< As `zero_copy`, for a protocol that follows `send_queue::reached_mark`.
    atomic,         ///< The old value lands in a registered cell.
    delivery_read,  ///< An empty read that counts as a transfer: without it, data may be lost.
    barrier,        ///< Finishes after all before it; posted only if nothing else would tell.
    zero_length,    ///< An empty transfer that is always posted.
  };

  /// Whether it has nothing left to wait for once posted.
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
  bool may_pass_reads = false;  ///< It means nothing for the memory that an earlier read fetches.
  std::uint64_t end = 0;        ///< It has finished when this many posted requests have.
  std::uint64_t mark = 0;
  operation* op = nullptr;
  ibv_send_wr native{};
  ibv_sge element{};
  boost::container::small_vector<ibv_sge, 1> elements;
  boost::container::small_vector<boost::intrusive_ptr<const registration>, 1> regions;
  std::array<std::byte, max_unregistered_size> payload{};
};

}  // namespace rdmasio::detail
