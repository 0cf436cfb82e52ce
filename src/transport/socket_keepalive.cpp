#include <algorithm>
#include <utility>

#include "transport/socket_core.hpp"

namespace rdmasio::detail {
namespace {

using namespace std::chrono_literals;

/// The first tick may follow the peer's last word at once, the second pings, and the last gives up.
constexpr std::uint8_t ticks_per_keepalive = 4;

}  // namespace

/// It counts ticks rather than time, so that a pause of our own context is not held against the
/// peer.
void socket_core::watch_for_silence() {
  prompt_.cancel();
  if (timeouts_.keepalive != 0ms) {
    prompt_.set(engine(), std::max(timeouts_.keepalive / ticks_per_keepalive, 1ms),
                [this] { or_end([this] { on_silence_tick(); }); });
  }
}

void socket_core::on_silence_tick() {
  queues().poll_now();
  heard_ |= take_arrivals();
  look_again();
  if (control_->has_sent_close()) {
    return;  // The close timeout takes over.
  }
  send_queue& sends = queues().sends;
  if (peer_is_rsocket_) {
    // Only its device answers, and on iWARP it is TCP that will notice a dead host.
    heard_ |= std::exchange(finished_at_last_tick_, sends.finished()) != sends.finished();
  }
  if (std::exchange(heard_, false)) {
    silent_ticks_ = 0;
  } else if (++silent_ticks_ == ticks_per_keepalive - 1) {
    end(describe(asio::error::timed_out, "keep the connection to",
                 fmt::format("the peer was silent for the keepalive timeout, {} ms",
                             timeouts_.keepalive.count())));
    return;
  } else if (!peer_is_rsocket_) {
    control_->request_ping();
  } else if (can_send()) {
    sends.post_zero_length_write();
  }
  watch_for_silence();
}

}  // namespace rdmasio::detail
