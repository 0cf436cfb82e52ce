#include "channel/rendezvous_receive.hpp"

#include <algorithm>
#include <boost/assert.hpp>
#include <utility>

#include "verbs/region_state.hpp"

namespace rdmasio::detail {
namespace {

/// Below this, copying out of frames costs less than registering does.
constexpr std::size_t least_to_register = std::size_t{256} * 1024;

/// Registration blocks the thread that runs the `io_context`, and counts as locked memory, so a
/// large destination is registered in pieces.
constexpr std::size_t most_to_register = std::size_t{1024} * 1024;

}  // namespace

void rendezvous_receive::begin(std::span<std::byte> destination, memory_slice registered) noexcept {
  BOOST_ASSERT(!is_active() && !destination.empty());
  destination_ = destination;
  registered_ = std::move(registered);
  asked_ = arrived_ = 0;
  is_withdrawn_ = false;
}

void rendezvous_receive::advance() {
  append_staged();
  if (window_use_ == window_use::open && (arrived_ == asked_ || is_withdrawn_) && link_.is_up()) {
    closing_mark_ = ++link_.last_mark;
    window_->invalidate(closing_mark_);
    window_use_ = window_use::closing;
  }
  if (window_use_ == window_use::closing && link_.has_reached(closing_mark_)) {
    window_->forget_range();
    window_use_ = window_use::closed;
  }
  if (!is_exposed() && !is_over() && link_.protocol.can_pull() && link_.may_send()) {
    ask();
  }
}

void rendezvous_receive::ask() {
  const std::span<std::byte> rest = destination_.subspan(asked_);
  std::optional<remote_buffer> window;
  if (link_.queues.limits().memory_windows && open_window(rest)) {
    window = window_->remote();
    window_use_ = window_use::open;
  }
  const std::size_t length = window ? window->size : rest.size();
  asked_ += length;
  link_.send(link_.protocol.pull(static_cast<std::uint32_t>(length), window));
}

/// Returns false if locked memory or memory windows are short. That is not an error, because
/// fragments always work.
bool rendezvous_receive::open_window(std::span<std::byte> rest) {
  memory_slice range = registered_.size() != 0
                           ? registered_.slice(asked_, std::min(rest.size(), window_state::largest))
                           : registered_;
  std::shared_ptr<ibv_mr> region;
  const diagnostics failure = attempt([&] {
    region = bindable_region(range);
    if (!region && rest.size() >= least_to_register) {
      const std::span<std::byte> piece = rest.first(std::min(rest.size(), most_to_register));
      range = register_region(link_.queues.domain(), {piece.data(), piece.size()},
                              with_relaxed_ordering);
      // The peer may not write the whole piece, and echoing the message would then leak the old
      // contents of this memory to it.
      std::ranges::fill(piece, std::byte{0});
      region = bindable_region(range);
    }
    if (region && !window_) {
      window_ = window_state::allocate(link_.queues);
    }
  });
  if (failure.code || !region) {
    return false;
  }
  window_->bind(range, std::move(region), remote_access::write);
  return true;
}

void rendezvous_receive::on_fragment(std::span<const std::byte> bytes) noexcept {
  append_staged();
  append(bytes);
}

void rendezvous_receive::append_staged() noexcept {
  if (!staged_.empty()) [[unlikely]] {
    append(std::exchange(staged_, {}));
  }
}

void rendezvous_receive::append(std::span<const std::byte> bytes) noexcept {
  std::copy_n(bytes.data(), bytes.size(), destination_.subspan(arrived_).data());
  arrived_ += bytes.size();
}

void rendezvous_receive::move_to(std::byte* destination, bool keeps_bytes) noexcept {
  BOOST_ASSERT(!is_exposed());
  std::copy_n(destination_.data(), keeps_bytes ? arrived_ : 0, destination);
  destination_ = {destination, destination_.size()};
  registered_ = {};
}

void rendezvous_receive::finish() noexcept {
  BOOST_ASSERT(!is_exposed());
  destination_ = {};
  registered_ = {};
}

void rendezvous_receive::on_ended() noexcept {
  window_.reset();
  window_use_ = window_use::closed;
  is_withdrawn_ = true;
}

}  // namespace rdmasio::detail
