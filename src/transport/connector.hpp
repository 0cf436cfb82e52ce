#pragma once

#include <memory>
#include <rdmasio/connection.hpp>

#include "cm/managed_id.hpp"
#include "core/deadline.hpp"
#include "transport/connection_resources.hpp"
#include "verbs/queue_pair.hpp"

namespace rdmasio::detail {

/// Gets the result of each of a `connector`'s steps, perhaps before the step's call has returned.
class connector_observer {
 public:
  virtual ~connector_observer() = default;
  virtual void on_queues_ready() = 0;
  virtual void on_established() = 0;
  virtual void on_step_failed(const diagnostics& cause) = 0;
};

/// The I/O of setting a connection up: it owns the id, and joins a QP to it. The calls that can
/// block go to helper threads. A step throws if it cannot begin.
class connector {
 public:
  /// With `is_isolated`, each connection gets a protection domain of its own.
  struct domain_choice {
    std::shared_ptr<domain_state> domain{};
    bool is_isolated = false;
  };

  connector(queue_pair& queues, const connection_options& options, domain_choice choice,
            region_user& regions, connector_observer& observer, id_observer& later_events);

  /// Resolves the address and the route, then creates the queues.
  void resolve(const endpoint& server);

  /// Creates the queues for `request` on this thread.
  void create_queues_for(managed_id& request);

  /// Throws unless `request` is for a connection, and applies the options to it.
  void check_request(managed_id& request) const;
  void take_request(std::unique_ptr<managed_id>& request) noexcept;

  /// If locked memory is short, this waits for other connections to give their growth back.
  void create_queues();

  /// Whether creating the queues has failed for want of memory that is being recalled. If so, it
  /// can be tried again. `had_growth` is as of before the failure.
  bool may_wait_for_memory(const diagnostics& failure, bool had_growth);

  void send_request(asio::const_buffer private_data);
  void send_reply(private_bytes private_data);

  /// Ends the step that is under way, closes the id and releases the QP.
  void drop_native_objects();

  [[nodiscard]] managed_id& id() const noexcept { return *id_; }
  [[nodiscard]] const connection_options& options() const noexcept { return options_; }
  [[nodiscard]] connection_options& options() noexcept { return options_; }

  /// The domain that the application chose, if any.
  [[nodiscard]] const std::shared_ptr<domain_state>& chosen_domain() const noexcept {
    return choice_.domain;
  }

 private:
  template <void (connector::*Next)()>
  continuation then();

  void on_address_resolved();
  connection_resources reserve_queues(const managed_id& id);
  void open_queues(connection_resources& created, const managed_id& id);
  void try_to_create_queues();
  void on_queues_created(connection_resources& created, diagnostics outcome);
  void finish_creating_queues(const diagnostics& outcome);
  void on_response();
  void make_ready();
  void on_ready();
  void on_accepted() { observer_.on_established(); }

  queue_pair& queues_;
  region_user& regions_;
  connector_observer& observer_;
  id_observer& later_events_;
  connection_options options_;
  domain_choice choice_;
  std::unique_ptr<managed_id> id_;
  private_bytes reply_;       // Until the QP is ready to send it.
  blocking_call helper_job_;  // Creates the queues, or makes the QP's transitions.
  deadline memory_timer_;
  std::uint8_t waits_for_memory_ = 0;
  bool had_growth_ = false;
};

}  // namespace rdmasio::detail
