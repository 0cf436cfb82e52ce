#include "rpc/channel_transport.hpp"

#include <algorithm>

#include "rpc/wire.hpp"
#include "verbs/internals.hpp"

namespace rdmasio::detail::calls {

channel_options for_calls(channel_options options) noexcept {
  options.max_message_size = largest_frame;
  return options;
}

channel_transport::channel_transport(channel& connected, deferred_task& link)
    : socket_(internals::core_of(connected)),
      channel_(static_cast<channel_core&>(socket_.protocol())) {
  if (channel_.agreement().peer_max_message_size() < largest_frame) {
    violation("the peer's channel cannot receive the largest frame");
  }
  receiving_.on_completion =
      sending_.on_completion = [this, &link] { socket_.engine().defer(link); };
}

/// Neither operation lends memory to the device, so each ends at once.
channel_transport::~channel_transport() {
  receiving_.on_completion = sending_.on_completion = [] {};
  attempt([this] { cancel(receiving_); });
  attempt([this] { cancel(sending_); });
}

std::span<const std::byte> channel_transport::peek() {
  if (!std::exchange(has_receive_, true)) {
    receiving_.start(socket_.engine(), socket_, [this] { channel_.receive(receiving_); });
  }
  if (receiving_.is_pending()) {
    if (sending_.outcome && sending_.outcome != asio::error::broken_pipe) [[unlikely]] {
      sending_.throw_failure();
    }
    return {};
  }
  if (receiving_.outcome) [[unlikely]] {
    receiving_.throw_failure();
  }
  const asio::const_buffer bytes = std::get<0>(receiving_.results).data();
  if (bytes.size() == 0) [[unlikely]] {
    violation("a frame is empty");
  }
  return {static_cast<const std::byte*>(bytes.data()), bytes.size()};
}

message channel_transport::take(std::size_t size) {
  message whole = std::move(std::get<0>(receiving_.results));
  internals::keep_last(whole, size);
  return whole;
}

void channel_transport::pop() noexcept {
  std::get<0>(receiving_.results) = {};
  has_receive_ = false;
}

bool channel_transport::can_write() const noexcept {
  return !sending_.is_pending() && !sending_.outcome && socket_.is_connected();
}

void channel_transport::write(std::span<const asio::const_buffer> pieces) {
  sending_.start(socket_.engine(), socket_, [&] { channel_.send(sending_, pieces); });
  if (sending_.is_pending()) [[unlikely]] {
    channel_.output().copy_rest(sending_, unsent_);
  } else if (sending_.outcome) [[unlikely]] {
    sending_.on_completion();  // `peek` reports it, after the frames that have arrived.
  }
}

void channel_transport::refresh() {
  if (socket_.is_connected()) {
    socket_.poll_now();
  }
}

bool channel_transport::is_own(const memory_slice& slice) const noexcept {
  return internals::region_of(slice)->domain == socket_.queues().domain().get();
}

bool channel_transport::can_read_into(const memory_slice& destination) const noexcept {
  return destination.size() >= least_zero_copy_size && is_own(destination) &&
         socket_.queues().limits().reads;
}

void channel_transport::read(transfer_operation& op, const memory_slice& destination,
                             const offer_ranges& ranges) {
  boost::container::static_vector<piece, most_offer_ranges> pieces;
  std::size_t offset = 0;
  for (const remote_buffer& each : ranges) {
    pieces.push_back({destination.slice(offset, each.size), each});
    offset += each.size;
  }
  op.start(socket_.engine(), socket_, [&] {
    channel_.transfer_batch(op, transfer::verb::read, {pieces.data(), pieces.size()}, std::nullopt);
  });
}

void channel_transport::cancel(operation& op) {
  if (op.owner != nullptr) {
    socket_.cancel(op, asio::cancellation_type::terminal);
  }
}

offer_windows channel_transport::expose(std::span<const memory_slice> slices) {
  const bool are_own = std::ranges::all_of(slices, [this](auto& each) { return is_own(each); });
  return are_own ? channel_.output().expose(slices) : offer_windows();
}

void channel_transport::retract(transfer_operation& op, offer_windows& windows) {
  op.start(socket_.engine(), socket_, [&] {
    if (windows.front()->is_closed()) {
      socket_.engine().complete(op);
    } else {
      channel_.output().retract(op, windows);
      socket_.serve_later();
    }
  });
}

void channel_transport::abort(const diagnostics& cause) {
  diagnostics copy{asio::error::connection_aborted};
  attempt([&] { copy = cause.code && cause.code != asio::error::eof ? cause : copy; });
  socket_.abort(std::move(copy));
}

}  // namespace rdmasio::detail::calls
