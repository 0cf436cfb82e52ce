#pragma once

#include <list>
#include <memory>
#include <rdmasio/rpc/client.hpp>

#include "rpc/client_link.hpp"

namespace rdmasio::detail::calls {

/// The state of an `rpc::client`: the calls that are not sent yet, and getting a link for them.
///
/// The engine's lock guards it, but the pool must be called outside that. So it has two operations
/// of its own, whose handlers the dispatcher runs, and which keep it alive meanwhile.
class client_core final : public operation_owner,
                          private registered_object,
                          public std::enable_shared_from_this<client_core> {
 public:
  // ---- These take the lock ----

  static std::shared_ptr<client_core> make(const asio::any_io_executor& executor,
                                           const address_list& servers,
                                           const rpc::client_options& options);
  client_core(std::shared_ptr<io_engine> engine, std::string servers,
              std::chrono::milliseconds unreachable_timeout);

  void start(operation& op, const call_arguments& arguments);
  void start_connect(operation& op);
  void close() noexcept;

  /// Calls `ask` with the socket that calls go to now, or returns an empty `Result`.
  template <class Result, class Ask>
  Result ask_socket(Ask ask) const {
    const auto held = engine_->lock();
    return current_ != nullptr ? Result(std::invoke(ask, current_->socket())) : Result();
  }

  [[nodiscard]] bool is_abandoned() const noexcept { return engine_->is_abandoned(); }

  // ---- These need it ----

  void cancel(operation& op, asio::cancellation_type type) override;
  void record(const diagnostics& /*cause*/) override {}
  [[nodiscard]] diagnostics explain_wait(const operation& op) const override;

 private:
  /// Calls a member outside the lock when it completes.
  struct own_operation final : operation {
    explicit own_operation(void (client_core::*member)()) noexcept
        : operation(run), handler(member) {}
    static void run(operation& erased, disposition how);

    void (client_core::*handler)();
    std::shared_ptr<client_core> self;  ///< Set while it is under way.
  };

  void shut_down() override;
  void enqueue(operation& op, const call_arguments& arguments);
  void on_link_change();
  void wait_for_link();
  void wake();
  void on_wake();
  void on_checkout();
  void on_unreachable_timeout();
  void stop_needless_checkout();
  void fail_unsent(outgoing_call& call, const diagnostics& cause) noexcept;
  void fail_all_unsent(const diagnostics& cause) noexcept;
  [[nodiscard]] std::string step_of(const outgoing_call& call) const;
  [[nodiscard]] std::string awaited_by(const outgoing_call& call) const;

  const std::shared_ptr<io_engine> engine_;
  const std::string servers_;
  const std::chrono::steady_clock::duration unreachable_timeout_;
  std::shared_ptr<connection_pool_core> pool_;

  call_queue calls_;
  std::list<client_link> links_;  // Those that are ending, and the current one.
  client_link* current_ = nullptr;

  own_operation waking_{&client_core::on_wake};
  own_operation checkout_{&client_core::on_checkout};
  loan checked_out_;
  deadline unreachable_timer_;
  std::string connect_failure_;
  bool is_closed_ = false;
};

}  // namespace rdmasio::detail::calls
