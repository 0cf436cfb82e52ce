#pragma once

#include <list>
#include <optional>

#include "core/counted_core.hpp"
#include "transport/datagram_queue.hpp"
#include "transport/multicast_groups.hpp"

namespace rdmasio::detail {

/// The state of a datagram socket: its bound CM id, UD QP and multicast groups, and its pending
/// lookups, each with its own CM id.
class datagram_core final : public counted_core, private id_observer, private deferred_task {
 public:
  using lookup_operation = operation_for<lookup_result>;

  explicit datagram_core(io_engine& engine, const datagram_options& options = {});

  void bind(endpoint local);

  /// Binds to `local` if need be. Throws unless the socket is then on `device`.
  void ensure_on(const endpoint& local, const device_state& device, std::string_view step);

  void look_up(lookup_operation& op, const endpoint& remote, asio::const_buffer private_data);

  /// These throw while the socket is not bound.
  [[nodiscard]] datagram_queue& queue();
  [[nodiscard]] multicast_groups& groups();

  void cancel(operation& op, asio::cancellation_type type) override;
  [[nodiscard]] diagnostics explain_wait(const operation& op) const override;
  void cancel_all();
  void close() override;
  void add_to(socket_totals& sum) const noexcept override { sum.rdma.traffic += traffic_; }
  [[nodiscard]] const counters& traffic() const noexcept { return traffic_; }

  [[nodiscard]] bool is_open() const noexcept { return queue_.has_value(); }
  [[nodiscard]] const managed_id& id() const noexcept { return id_; }
  [[nodiscard]] const datagram_options& options() const noexcept { return options_; }

 private:
  struct lookup : wait_hook {
    explicit lookup(io_engine& engine) : id(engine, port_space::datagram) {}

    lookup_operation* op = nullptr;
    managed_id id;
    private_bytes private_data;
    deadline limit;
    std::list<lookup>::iterator position;
  };

  continuation then(lookup& pending, std::function<void()> next);
  void on_address_resolved(lookup& pending);
  void finish(lookup& pending, const diagnostics& outcome);
  void fail_lookup(lookup& pending, const error_code& cause);
  void fail_waiting(const error_code& cause);
  void release(const error_code& cause);
  void require_open() const;

  void on_later_event(const received_event& event, const diagnostics& ending) override;
  void on_fault(const diagnostics& cause);
  void run_deferred() override;

  datagram_options options_;
  counters traffic_;
  managed_id id_;
  std::optional<datagram_queue> queue_;
  std::optional<multicast_groups> groups_;
  std::list<lookup> lookups_;
  operation_queue<lookup> pending_lookups_;  // The same, indexed by their operations.
  std::list<lookup> finished_lookups_;
  diagnostics fault_;  // What closed the socket, if not the caller.
};

}  // namespace rdmasio::detail
