#pragma once

#include <memory>

#include "core/core.hpp"
#include "core/log.hpp"
#include "rpc/link.hpp"
#include "rpc/served_call.hpp"
#include "rpc/worker_pool.hpp"
#include "verbs/node_pool.hpp"

namespace rdmasio::detail::calls {

/// The server's end of a connection. It admits calls, hands them to workers, and sends the answers.
class server_link final : public core, public link {
 public:
  struct client_info {
    connected socket;
    protocol rules;
    connection_label label;
    protection_domain domain;
  };

  /// The server's hello for `options`.
  static hello hello_for(const rpc::server_options& options) noexcept;

  server_link(io_engine& engine, const std::shared_ptr<server_state>& server,
              const client_info& client);

  // ---- For the session. These take the lock ----

  /// `op` completes when `needs_worker`, or with `eof` once the link has ended. With
  /// `until_workers_end`, it completes only when there is no worker. Any cancellation ends it.
  void start_wait(operation& op, bool until_workers_end);
  [[nodiscard]] bool needs_worker();

  /// Says goodbye, and ends the link once the client's calls are answered.
  void drain();

  /// Ends the link, and cancels even the handlers that have answered.
  void cut_off() noexcept;

  // ---- For the workers. These take the lock ----

  void add_worker(worker& made);
  void remove_worker(worker& gone) noexcept;

  /// Finishes the worker's call, if it has one. Returns the next, or null if it has to idle first.
  served_call* take_next(worker& free, bool has_failed) noexcept;

  /// See `worker_pool::wait`.
  void start_idling(operation_for<bool>& op, worker& free);

  // ---- For `rpc::call`. These take the lock ----

  void start_receive(operation_for<std::size_t>& op, served_call& call,
                     const rpc::into& destination);
  void start_reply(operation& op, served_call& call, const body_view& body);
  void fail_call(served_call& call, std::int32_t code, std::string_view text);

  [[nodiscard]] const endpoint& peer() const noexcept { return label_.peer.where; }
  [[nodiscard]] const connection_label& label() const noexcept { return label_; }
  [[nodiscard]] const protection_domain& domain() const noexcept { return domain_; }

  void cancel(operation& op, asio::cancellation_type type) override;
  void close() override { end({asio::error::operation_aborted}); }

 private:
  using stage = served_call::stage;

  void on_frame(const frame& next, exchange* of, std::span<const std::byte> body) override;
  void advance(exchange& each) override;
  bool write_next() override;
  void after_run() override;
  void on_unanswered(exchange& each) noexcept override;
  void on_ended() noexcept override;
  [[nodiscard]] wait awaited(const progress& seen) const noexcept override;

  void on_call(const frame& next);
  void refuse_unknown_method(served_call& call, std::string_view name);
  void pull_requests();
  void make_ready(served_call& call);
  void start_handlers() noexcept;
  [[nodiscard]] bool lacks_worker() const noexcept;
  void wake_session() noexcept;
  void interrupt_handlers(asio::cancellation_type type);
  void end_handler(served_call& call, status unless_settled) noexcept;
  void give_up(served_call& call);
  void finish(served_call& call, status unless_settled);
  void settle(served_call& call, status verdict);
  void stop_reply(served_call& call);
  void advance_request(served_call& call);
  void advance_reply(served_call& call);
  void send_verdict(served_call& call);
  void step_or_end(served_call& call) noexcept;
  void retire(served_call& call) noexcept;

  const std::shared_ptr<server_state> server_;
  engine_methods& methods_;
  const connection_label label_;
  const protection_domain domain_;
  node_pool<served_call>& pool_;

  tagged_list<served_call> waiting_for_memory_;
  tagged_list<served_call> ready_;
  std::size_t counted_calls_ = 0;
  std::size_t pulled_bytes_ = 0;
  worker_pool workers_;

  operation* session_wait_ = nullptr;
  bool waits_for_workers_ = false;
  bool has_logged_unknown_method_ = false;
  bool is_draining_ = false;
  bool has_waited_for_goodbye_ = false;
  deadline goodbye_timer_;
};

}  // namespace rdmasio::detail::calls
