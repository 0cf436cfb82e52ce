#pragma once

#include <cstdint>
#include <rdmasio/received.hpp>
#include <span>
#include <vector>

#include "verbs/node_pool.hpp"
#include "verbs/queue_link.hpp"

namespace rdmasio::detail {

/// Lent buffers on their way to the device and back, and the operations that wait for them.
class receive_queue final : private chore {
 public:
  using receive_operation = operation_for<received>;

  explicit receive_queue(queue_link& link);
  receive_queue(const receive_queue&) = delete;
  receive_queue& operator=(const receive_queue&) = delete;
  ~receive_queue() override;

  /// `rest` continues `first`. Throws if they cannot be used; before `open`, that waits until then.
  void lend(memory_slice&& first, std::span<const memory_slice> rest);

  /// Completes `op` if a message is there already.
  bool try_receive(receive_operation& op);
  void wait(receive_operation& op);
  bool cancel(operation& op) { return link_.where.abort_if_in(waiting_, op); }
  void fail_waiting(const error_code& cause) { link_.where.complete_all(waiting_, cause); }

  /// The queue pair exists: checks and posts what was lent so far.
  void open(std::uint32_t depth);

  /// The handshake is over. Until now messages were kept back, so that no handler could see one and
  /// then fail to answer it.
  void start_delivering();

  /// The queue pair has gone, and with it the device's hold on every buffer.
  void release_lent();
  void take_all_back();
  void discard_messages();

  void post_lent() {
    if (!lent_.empty()) {
      post_chain();
    }
  }
  void on_completion(const ibv_wc& completion);

  [[nodiscard]] bool has_messages() const noexcept { return !filled_.empty(); }
  [[nodiscard]] std::size_t next_capacity() const noexcept;

 private:
  struct entry : queue_hook {
    received message;
    std::vector<memory_slice> rest;
    ibv_sge first_element{};
    std::vector<ibv_sge> elements;  // Only if there is a rest.
    ibv_recv_wr request{};
  };

  void do_chore() override { post_lent(); }
  void check_usable(const memory_slice& first, std::span<const memory_slice> rest) const;
  void describe(entry& lent) const;
  void post_chain();
  void deliver(receive_operation& op);
  void deliver_to_waiting();
  void recycle(fifo<entry>& entries) noexcept;

  queue_link& link_;
  node_pool<entry>& pool_;
  fifo<entry> lent_;
  fifo<entry> posted_;
  fifo<entry> filled_;
  fifo<operation> waiting_;
  std::size_t lent_count_ = 0;
  std::uint32_t posted_count_ = 0;
  std::uint32_t depth_ = 0;
  bool delivering_ = false;
};

}  // namespace rdmasio::detail
