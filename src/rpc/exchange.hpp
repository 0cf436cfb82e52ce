#pragma once

#include <cstdint>
#include <rdmasio/rpc/into.hpp>

#include "channel/frame_part.hpp"
#include "channel/outgoing_message.hpp"
#include "core/tagged_list.hpp"
#include "rpc/inner_operation.hpp"
#include "rpc/outgoing_body.hpp"

namespace rdmasio::detail::calls {

/// Throws unless a request or a reply can be put there.
inline void check_destination(const rpc::into& destination, std::string_view step) {
  require_host_memory(destination.slice, step);
  if (destination.slice.size() != 0 && !internals::region_of(destination.slice)->is_writable) {
    fail(error::invalid_option, step, {}, "the destination is registered as constant memory");
  }
}

/// The stages of a body that does not fit its call's first frame or its last.
enum class sending : std::uint8_t {
  idle,
  to_offer,
  in_frames,
  offered,
  taken,
  retracting,
  done,
  stopped,
};
enum class receiving : std::uint8_t { idle, wanted, reading, done, stopped };

// The lists of a `link` that an exchange can be in.
struct of_link;
struct due_for_step;
struct blocked_on_output;
struct sending_data;

/// One call as either side's `link` sees it: a body that goes out, and one that comes in.
struct exchange : queue_hook,
                  wait_hook,
                  tagged_hook<of_link>,
                  tagged_hook<due_for_step>,
                  tagged_hook<blocked_on_output>,
                  tagged_hook<sending_data> {
  /// Whether a device or the peer may be using the application's memory.
  [[nodiscard]] bool lends_memory() const noexcept {
    return in == receiving::reading || (out >= sending::offered && out <= sending::retracting);
  }

  /// Gives the incoming body memory of its own, as `owned`.
  void allocate_destination() {
    owned = frame_part::as_message(frame_part::with_room(incoming_size));
    destination = owned.data();
  }

  void use_destination(const rpc::into& given) {
    destination = given.bytes;
    slice = given.slice;
    has_callers_destination = true;
  }

  /// Makes it as good as new, and keeps its memory.
  void reset_bodies() noexcept {
    output.clear();
    windows.clear();
    ranges.clear();
    owned = {};
    slice = {};
    arrived = 0;
    out = sending::idle;
    in = receiving::idle;
    has_callers_destination = has_offer = owes_cancel = is_offer_cancelled = false;
  }

  outgoing_body output;
  offer_windows windows;
  inner_operation<std::size_t> retraction;

  message owned;
  asio::mutable_buffer destination;
  memory_slice slice;
  std::size_t incoming_size = 0;
  std::size_t arrived = 0;
  offer_ranges ranges;
  inner_operation<std::size_t> read;

  std::uint16_t slot = 0;
  sending out = sending::idle;
  receiving in = receiving::idle;
  bool is_open = false;  ///< It has its slot: from the `call` frame until the `reply` frame.
  bool has_callers_destination = false;
  bool has_offer = false;  ///< One of the peer's, which is not answered yet.
  bool owes_cancel = false;
  bool is_offer_cancelled = false;  ///< Its own.
};

}  // namespace rdmasio::detail::calls
