#pragma once

#include <boost/asio/awaitable.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/system/system_error.hpp>
#include <cstddef>
#include <rdmasio/channel.hpp>
#include <span>
#include <vector>

#include "harness/workload.hpp"

namespace rdmasio::bench {

/// Keeps a number of bytes queued on a channel as write batches: each that ends is started again.
/// It must outlive the run of the channel's context, out of which a failure is thrown.
class standing_load {
 public:
  explicit standing_load(channel& link)
      : link_(link), replaced_(link.get_executor(), boost::asio::steady_timer::time_point::max()) {}

  /// Every batch writes the first few of `pages`, so that little is missing while one is replaced.
  void start(std::span<const piece> pages, std::size_t bytes) {
    const std::span<const piece> few = pages.first(pages_per_turn);
    batch_.assign(few.begin(), few.end());
    is_running_ = true;
    for (std::size_t queued = 0; queued < bytes; queued += pages_per_turn * page_length) {
      queue_batch();
    }
  }

  /// If it was started, this cancels all that is pending on the channel.
  void stop() {
    if (is_running_) {
      is_running_ = false;
      link_.cancel();
    }
  }

  /// Waits until a batch has been replaced, and any that ended with it. On one processor they end
  /// in bursts, and a message that is sent before their handlers have run finds nothing ahead of
  /// it.
  boost::asio::awaitable<void> until_topped_up() {
    error_code cancelled;
    co_await replaced_.async_wait(
        boost::asio::redirect_error(boost::asio::use_awaitable, cancelled));
    for (std::size_t seen = 0; seen != batches_done_;) {
      seen = batches_done_;
      co_await boost::asio::post(link_.get_executor(), boost::asio::use_awaitable);
    }
  }

 private:
  static constexpr std::size_t pages_per_turn = 8;

  void queue_batch() {
    link_.async_write_batch(batch_, [this](error_code ec, std::size_t /*pieces_done*/) {
      if (!is_running_) {
        return;
      }
      if (ec) {
        throw boost::system::system_error(ec, "a batch of the load");
      }
      ++batches_done_;
      queue_batch();
      replaced_.cancel();
    });
  }

  channel& link_;
  boost::asio::steady_timer replaced_;  ///< Never expires; cancelling it is the signal.
  std::vector<piece> batch_;
  std::size_t batches_done_ = 0;
  bool is_running_ = false;
};

}  // namespace rdmasio::bench
