#pragma once

#include <boost/circular_buffer.hpp>
#include <functional>
#include <memory>
#include <optional>
#include <rdmasio/datagram_socket.hpp>
#include <rdmasio/memory_region.hpp>
#include <span>
#include <vector>

#include "cm/managed_id.hpp"
#include "transport/address_cache.hpp"
#include "verbs/completion_queue.hpp"
#include "verbs/node_pool.hpp"

namespace rdmasio::detail {

/// A UD QP, with a registered buffer slot for each work request. Sends finish in the order that
/// they were posted, so one completion stands for the unsignalled sends before it.
class datagram_queue final : private completion_sink,
                             private device_listener,
                             private deferred_task {
 public:
  using size_operation = operation_for<std::size_t>;

  /// Neither callback may destroy the queue: leave that to a deferred task.
  struct reports {
    std::function<void(const diagnostics&)> on_failed_operation;
    std::function<void(const diagnostics&)> on_fault;
  };

  datagram_queue(io_engine& engine, const managed_id& id, const datagram_options& options,
                 counters& traffic, reports report);
  datagram_queue(const datagram_queue&) = delete;
  datagram_queue& operator=(const datagram_queue&) = delete;
  ~datagram_queue() override;

  void send(size_operation& op, std::span<const asio::const_buffer> buffers,
            const datagram_peer& peer, std::optional<immediate> data);
  void receive(size_operation& op, std::span<const asio::mutable_buffer> buffers,
               datagram_peer& sender);

  /// Posts the sends that have gathered, as far as the queue has room.
  void post_sends();

  /// Aborts `op` if it is a receive, or a send that is not posted yet.
  void cancel(operation& op);

  /// Fails the receives, and the sends that are not posted yet.
  void fail_waiting(const error_code& cause);

  /// Destroys the queue pair, and fails every operation.
  void fail_all(const error_code& cause);

  [[nodiscard]] const datagram_home& home() const noexcept { return home_; }
  [[nodiscard]] std::size_t max_size() const noexcept { return max_size_; }
  [[nodiscard]] const std::shared_ptr<ibv_qp>& native() const noexcept { return native_; }

 private:
  struct request : queue_hook, wait_hook {
    /// Of a send.
    [[nodiscard]] std::size_t size() const noexcept { return std::get<0>(op->results); }

    size_operation* op = nullptr;
    std::vector<asio::const_buffer> source;
    datagram_peer peer;
    std::optional<immediate> data;
    std::shared_ptr<ibv_ah> route;  // The device may read it until the send has finished.
    ibv_send_wr native{};
    ibv_sge element{};
    std::vector<asio::mutable_buffer> destination;
    datagram_peer* sender = nullptr;
  };

  std::size_t on_completions(std::span<const ibv_wc> completions) override;
  void on_notice(const device_notice& notice) override;
  void on_route(const peer_access::route_key& key, const std::shared_ptr<ibv_ah>& route,
                const diagnostics& outcome);
  void run_deferred() override;
  bool may_use_buffers();
  [[nodiscard]] bool can_post_next() const noexcept;
  ibv_send_wr& stage_next();
  void post_chain();
  [[nodiscard]] std::uint64_t sends_before(const ibv_wc& completion) const noexcept;
  void finish_sends(std::uint64_t count);
  int post_receive(std::uint32_t slot);
  void deliver();
  void finish(request& done, const error_code& outcome, std::size_t size = 0);
  void report_fault(const diagnostics& fault);
  [[nodiscard]] std::uint32_t half_depth() const noexcept { return (options_.send_depth + 1) / 2; }
  [[nodiscard]] memory_slice slot_at(std::size_t index) const;
  [[nodiscard]] const std::string& device_name() const { return domain_->device()->name(); }

  io_engine& engine_;
  datagram_options options_;
  counters& traffic_;
  reports report_;
  node_pool<request>& pool_;
  std::shared_ptr<domain_state> domain_;
  datagram_home home_;
  std::size_t max_size_;
  object_serial serial_ = next_serial();
  memory_region slots_;  // The receive slots, then the send slots.
  completion_queue::reservation reservation_;
  address_cache routes_;
  std::shared_ptr<ibv_qp> native_;

  operation_queue<request> need_route_;
  operation_queue<request> need_slot_;
  operation_queue<request> posted_;
  std::uint64_t sends_posted_ = 0;
  std::uint64_t sends_finished_ = 0;
  std::uint64_t sends_gathered_ = 0;  // Started since the last post.
  std::uint64_t last_post_burst_ = 0;
  operation_queue<request> receivers_;
  boost::circular_buffer<ibv_wc> arrived_;
  bool faulted_ = false;
};

}  // namespace rdmasio::detail
