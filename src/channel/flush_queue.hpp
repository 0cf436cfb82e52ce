#pragma once

#include "channel/transfer_queue.hpp"

namespace rdmasio::detail {

/// The pending `async_flush` operations of a channel. Each waits until the transfers before it are
/// posted, and then for proof that they were placed: their completion on InfiniBand and RoCE, and
/// on iWARP the peer's answer to a frame.
class flush_queue {
 public:
  flush_queue(channel_link& link, const transfer_queue& transfers)
      : link_(link), transfers_(transfers), pool_(link.engine().service<node_pool<entry>>()) {}

  void add(operation& op) {
    entry& added = pool_.take();
    added.op = &op;
    added.number = transfers_.started();
    waiting_.push(added);
  }

  /// Every send that has completed must have left.
  void serve() {
    const channel_protocol::request_count& frames = link_.protocol.own_flushes();
    while (!asked_.empty() &&
           frames.is_answered(static_cast<std::uint32_t>(asked_.front().number))) {
      finish(asked_, asked_.front(), {});
    }
    for (bool has_asked = false;
         !waiting_.empty() && transfers_.has_posted(waiting_.front().number) && link_.is_up();) {
      if (link_.queues.traits().completion_proves_delivery) {
        link_.queues.flush(*waiting_.front().op);
        pool_.give_back(waiting_.pop());
        continue;
      }
      if (!has_asked && !link_.may_send()) {
        return;
      }
      if (!std::exchange(has_asked, true)) {
        link_.send(link_.protocol.flush());
      }
      waiting_.front().number = frames.made;
      asked_.push(waiting_.pop());
    }
  }

  bool cancel(operation& op) {
    const auto [from, found] = find_among({&waiting_, &asked_}, op);
    if (found != nullptr) {
      finish(*from, *found, asio::error::operation_aborted);
    }
    return found != nullptr;
  }

  void fail_all(const error_code& cause) {
    for (queue* const each : {&asked_, &waiting_}) {
      while (!each->empty()) {
        const bool is_answered =
            each == &asked_ && link_.protocol.own_flushes().is_answered(
                                   static_cast<std::uint32_t>(each->front().number));
        finish(*each, each->front(), is_answered ? error_code() : cause);
      }
    }
  }

  [[nodiscard]] bool is_idle() const noexcept { return waiting_.empty() && asked_.empty(); }

 private:
  struct entry : queue_hook, wait_hook {
    operation* op = nullptr;
    std::uint64_t number = 0;  // Of the transfers before it, and then of its frame.
  };
  using queue = operation_queue<entry>;

  void finish(queue& from, entry& done, const error_code& outcome) {
    from.erase(done);
    link_.engine().complete(*done.op, outcome);
    pool_.give_back(done);
  }

  channel_link& link_;
  const transfer_queue& transfers_;
  node_pool<entry>& pool_;
  queue waiting_;
  queue asked_;
};

}  // namespace rdmasio::detail
