#pragma once

#include <memory>
#include <optional>

#include "cm/managed_id.hpp"
#include "cm/request_queue.hpp"
#include "core/core.hpp"
#include "core/mailbox.hpp"

namespace rdmasio::detail {

/// Turns the steps and events of a `managed_id` into the operations of a `cm_id`.
class cm_id_core final : public core, private id_observer {
 public:
  using event_operation = operation_for<cm_event>;

  cm_id_core(io_engine& engine, port_space space);
  cm_id_core(io_engine& engine, std::unique_ptr<managed_id> child);

  /// Takes the lock and calls `begin(id, continuation)`, which starts one step.
  template <class Begin>
  void start_step(operation& op, Begin&& begin) {
    start(op, [&] {
      require_no_step();
      step_ = &op;
      try {
        std::forward<Begin>(begin)(*id_, [this](const diagnostics& end) { finish_step(end); });
      } catch (...) {
        step_ = nullptr;
        throw;
      }
    });
  }

  void listen(const bound_executor& io, std::size_t max_pending, const handshake_codec* codec);

  /// Throws unless it listens.
  [[nodiscard]] request_queue& requests();

  void next_event(event_operation& op);
  void make_ready(operation& op, ibv_qp* qp, const connection_parameters& parameters);

  /// Needs the locks of both engines.
  void migrate(io_engine& other);

  void cancel(operation& op, asio::cancellation_type type) override;
  [[nodiscard]] diagnostics explain_wait(const operation& op) const override;
  void cancel_all();
  void close() override;
  void require_no_step() const;

  [[nodiscard]] managed_id& id() const noexcept { return *id_; }

 private:
  void on_later_event(const received_event& event, const diagnostics& ending) override;
  void on_request(std::unique_ptr<managed_id> child) override;
  void on_requests_lost(const diagnostics& cause) override;
  void finish_step(const diagnostics& outcome);
  void fail_waits(const error_code& cause);

  std::unique_ptr<managed_id> id_;
  operation* step_ = nullptr;
  std::optional<request_queue> requests_;
  mailbox<cm_event> events_;
};

}  // namespace rdmasio::detail
