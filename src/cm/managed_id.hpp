#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <rdmasio/cm_id.hpp>
#include <string>
#include <vector>

#include "cm/connection_info.hpp"
#include "cm/event_channel.hpp"
#include "core/blocking_call.hpp"
#include "core/deadline.hpp"

namespace rdmasio::detail {

class managed_id;

/// Receives the events that do not complete a step. It may close the id, but must not destroy it.
class id_observer {
 public:
  virtual ~id_observer() = default;

  /// `ending.code` is set if the event has ended the connection or closed the id.
  virtual void on_later_event(const received_event& event, const diagnostics& ending) = 0;
  virtual void on_request(std::unique_ptr<managed_id> /*child*/) {}

  /// The kernel has refused clients, and the id goes on listening.
  virtual void on_requests_lost(const diagnostics& /*cause*/) {}
};

/// One `rdma_cm_id` and its handshake: what `cm_id` and every kind of connection are built on.
///
/// A step that throws has changed nothing. Otherwise its continuation is called later, unless the
/// id is closed first; if the step failed, the id has been closed.
class managed_id final : private event_sink {
 public:
  managed_id(io_engine& engine, port_space space);

  /// The child of a connect request.
  managed_id(io_engine& engine, port_space space, received_event request);

  managed_id(const managed_id&) = delete;
  managed_id& operator=(const managed_id&) = delete;
  ~managed_id() override { close(); }

  void observe(id_observer* observer) noexcept { observer_ = observer; }

  void set_option(int name, std::uint8_t value);
  void set_option(int name, bool value);
  void bind(const endpoint& local);
  void listen();

  /// For a listener without options: listens again when a bond moves its address to another device.
  /// The kernel would otherwise match requests only on the first device.
  void follow_address() noexcept { follows_address_ = true; }

  /// Binds to `local` first, if given.
  void resolve_address(const endpoint& server, const std::optional<endpoint>& local,
                       continuation then);

  /// The kernel waits only briefly for the subnet administrator. An owner with its own deadline can
  /// have the query repeated until it closes the id.
  enum class route_tries : std::uint8_t { one, until_closed };
  void resolve_route(route_tries tries, continuation then);
  void set_route(const ibv_sa_path_rec& path, continuation then);

  /// `qp_owner` is held for as long as the kernel may be using the QP.
  void connect(std::uint32_t qp_number, asio::const_buffer data,
               const connection_parameters& parameters, std::shared_ptr<void> qp_owner,
               continuation then);
  void accept(std::uint32_t qp_number, asio::const_buffer data,
              const connection_parameters& parameters, std::shared_ptr<void> qp_owner,
              continuation then);
  void answer_lookup(std::uint32_t qp_number, asio::const_buffer data);
  void establish();

  /// Called when data has arrived on the QP. If the client's confirmation (RTU) does not follow
  /// soon, `rdma_notify` establishes the connection without it.
  void notify() noexcept;
  void reject(asio::const_buffer data);
  void disconnect(continuation then);

  /// Dispatches the pending CM events now, including those of other ids.
  void poll_now() { channel().read(); }

  /// Needs the locks of both engines.
  void migrate(io_engine& other);

  /// Never blocks. `info()` stays valid until the id is next used.
  void close() noexcept;
  void forget_info() { info_ = {.space = info_.space}; }

  void use_shared_queue(bool is_used) noexcept { info_.has_shared_queue = is_used; }
  void set_codec(const handshake_codec& codec) noexcept { info_.codec = &codec; }

  /// Holds `token` until the handshake is over or the client has stalled in it, so that a listener
  /// can count its pending clients.
  void hold_during_handshake(std::shared_ptr<void> token) { pending_token_ = std::move(token); }

  /// Throws unless the id is in one of the `allowed` states.
  void require(std::initializer_list<cm_state> allowed, const step_name& step) const;

  [[nodiscard]] cm_state state() const noexcept { return state_; }
  [[nodiscard]] const connection_info& info() const noexcept { return info_; }
  [[nodiscard]] const shared_id& native() const noexcept { return id_; }

  /// What a step that has run out of time was waiting for.
  [[nodiscard]] std::string_view missing_answer() const noexcept;

  /// The same for an operation that is cancelled, as "the server's answer".
  [[nodiscard]] std::string_view awaited() const noexcept;
  [[nodiscard]] const step_name& step() const noexcept { return step_; }

  /// What has closed the id, if that was not its owner or a failed step.
  [[nodiscard]] const diagnostics* loss() const noexcept { return loss_.get(); }

  /// Makes sure that this thread can use the id; see `event_channel`.
  void follow_credentials() { channel().follow_credentials(); }

  /// The same for all ids with one remote host, so that their helper jobs share a limit on threads.
  /// Hosts that collide only share their threads. The key is short enough to need no allocation.
  [[nodiscard]] std::uint32_t host_hash() const noexcept;
  [[nodiscard]] std::string concurrency_key() const { return std::to_string(host_hash()); }

 private:
  event_channel& channel() { return engine_->service<event_channel>(); }
  void prepare(std::initializer_list<cm_state> allowed, const step_name& step);
  void check_call(int status, const step_name& step) const;
  void open();
  void set_native_option(int level, int name, void* value, std::size_t size);
  void start_resolving(const endpoint& remote, const std::optional<endpoint>& local);
  void listen_anew(const endpoint& local, bool is_first_try);
  void ask_for_route();
  bool ask_for_route_again();
  void begin_step(cm_state state, const step_name& name, continuation then);
  void call_on_helper(std::function<int(rdma_cm_id*)> call);
  void start_handshake(int (*call)(rdma_cm_id*, rdma_conn_param*), std::uint32_t qp_number,
                       asio::const_buffer data, const connection_parameters& parameters);
  [[nodiscard]] bool may_block_in_destruction() const noexcept;

  void on_event(received_event event) override;
  [[nodiscard]] const shared_id* movable_id() const noexcept override {
    return call_.is_running() ? nullptr : &id_;
  }
  [[nodiscard]] bool is_listening() const noexcept override {
    return state_ == cm_state::listening;
  }
  void on_lost(diagnostics cause) override;
  void on_requests_lost() override;
  [[nodiscard]] diagnostics explain_failed_step(const received_event& event);
  void on_call_returned(const diagnostics& outcome);
  void update_info(const received_event& event);
  void finish_step(const received_event& event, cm_state next);
  void fail_step(diagnostics cause);
  void end_connection(const received_event& event);
  void admit(received_event request);
  void on_device_removed();
  void end_by(diagnostics cause);
  void tell_observer(const received_event& event, const diagnostics& ending);

  io_engine* engine_;
  id_observer* observer_ = nullptr;
  shared_id id_;
  cm_state state_ = cm_state::closed;
  connection_info info_;
  bool local_clients_only_ = false;
  bool has_data_arrived_ = false;
  bool skipped_confirmation_ = false;
  bool follows_address_ = false;
  route_tries route_tries_ = route_tries::one;

  step_name step_;
  continuation then_;
  blocking_call call_;
  // Times a retry, the wait for a late confirmation, or the deferred report of a failed call.
  deadline step_timer_;
  std::vector<received_event> held_events_;  // Events that arrived while `call_` was running.
  std::shared_ptr<void> qp_owner_;
  std::shared_ptr<void> pending_token_;
  std::unique_ptr<const diagnostics> loss_;
};

}  // namespace rdmasio::detail
