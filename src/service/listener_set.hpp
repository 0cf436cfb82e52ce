#pragma once

#include <functional>
#include <future>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <rdmasio/address_list.hpp>
#include <vector>

#include "service/listener.hpp"
#include "service/posting_timer.hpp"
#include "service/retry_schedule.hpp"

namespace rdmasio::detail {

/// Listens on every usable address of a list, and keeps trying the others, which does not keep
/// `run()` alive. It is thread-safe, and calls its owner on the executor, outside its own lock.
class listener_set : public std::enable_shared_from_this<listener_set> {
 public:
  struct owner {
    std::function<void(arrival)> on_arrival;
    std::function<void(const log_event&, const diagnostics&)> on_failure;
  };

  /// Throws if no address works. Without `may_pass_over`, also throws if any entry has no working
  /// address.
  listener_set(const asio::any_io_executor& executor, const address_list& addresses,
               listener_maker make_rdma, const acceptor_options& options, bool may_pass_over);

  /// Takes over `tcp`, which listens, and adds RDMA at its address wherever that works.
  listener_set(asio::ip::tcp::acceptor tcp, listener_maker make_rdma,
               const acceptor_options& options);

  /// Must be called before the first `want_clients`.
  void serve(owner callbacks);

  /// Starts or stops accepting. After `false`, one more client may still arrive on each address.
  void want_clients(bool wanted);

  /// For a blocking accept: waits until a client may have come, unless `is_non_blocking`, and gives
  /// the owner those that have, on this thread. One thread at a time may call it. Throws
  /// `operation_aborted` once it is closed, and the failure of a TCP accept.
  void collect_clients(bool is_non_blocking);

  void stop_accepting_ahead();
  void close();

  [[nodiscard]] address_list local_addresses() const;
  [[nodiscard]] std::vector<diagnostics> passed_over() const;

 private:
  struct binding {
    [[nodiscard]] bool needs_retry() const noexcept {
      return is_paused || (!open && failure.code != error::malformed_address);
    }

    scheme over = scheme::rdma;
    endpoint local{};
    std::unique_ptr<listener> open{};
    diagnostics failure{};
    bool is_waiting = false;
    bool is_paused = false;  // It listens, but an accept has failed.

    // In place of `local`, until the name has been found.
    std::string name{};
    std::future<std::vector<endpoint>> lookup{};
  };
  using binding_list = std::list<binding>;

  void listen_on(const address_list::entry& entry, binding_list& opened);
  void listen(binding& where);
  void listen_beside_iwarp();
  void wait_for_clients();
  void interrupt_collecting();
  void collect(binding& where, client_wait& wait);
  void on_next(binding& where, error_code outcome, arrival client);
  diagnostics back_off(binding& where, diagnostics cause);
  void schedule_retry() noexcept;
  void on_timer();
  void try_again();
  void take_lookups();
  void survey();

  mutable std::mutex mutex_;
  asio::any_io_executor executor_;
  listener_maker make_rdma_;
  acceptor_options options_;
  owner owner_;
  binding_list bindings_;  // None is ever removed.

  // Set if the first binding is a wildcard that shares its port with TCP: whether it takes IPv4
  // too.
  std::optional<bool> wildcard_takes_both_;

  retry_schedule retries_;
  posting_timer timer_;
  bool is_timer_set_ = false;  // Until its handler runs, which needs the context.
  std::shared_ptr<io_engine> engine_ = io_engine::of(executor_);
  blocked_thread* blocked_ = nullptr;  // These two are under the engine's lock.
  bool is_interrupted_ = false;
  bool is_wanted_ = false;
  bool is_closed_ = false;
};

}  // namespace rdmasio::detail
