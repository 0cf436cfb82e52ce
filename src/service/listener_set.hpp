#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <rdmasio/address_list.hpp>
#include <vector>

#include "service/listener.hpp"
#include "service/posting_timer.hpp"

namespace rdmasio::detail {

/// Listens on every usable address of a list, and listens again when a removed device returns. It
/// is thread-safe, and calls its owner on the executor, outside its own lock.
class listener_set : public std::enable_shared_from_this<listener_set> {
 public:
  struct owner {
    std::function<void(arrival)> on_arrival;
    std::function<void(const diagnostics&)> on_failure;
  };

  /// Throws if no address works. Without `may_pass_over`, also throws if any entry has no working
  /// address.
  listener_set(const asio::any_io_executor& executor, const address_list& addresses,
               listener_maker make_rdma, const acceptor_options& options, bool may_pass_over);

  /// Takes over `tcp`, which listens, and adds RDMA at its address wherever that works.
  listener_set(asio::ip::tcp::acceptor tcp, listener_maker make_rdma,
               const acceptor_options& options);

  /// Must be called before the first `want_clients`.
  void serve(owner callbacks) { owner_ = std::move(callbacks); }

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
    scheme over = scheme::rdma;
    endpoint local{};
    std::unique_ptr<listener> open{};
    diagnostics failure{};
    bool is_waiting = false;
    bool is_backing_off = false;  // From a failure until the retry timer expires.
  };

  void listen_on(const address_list::entry& entry, std::vector<binding>& opened);
  void listen(binding& where);
  void listen_beside_iwarp(const endpoint& wildcard, bool is_v6_only);
  void wait_for_clients();
  void interrupt_collecting();
  void collect(binding& where, client_wait& wait);
  void on_next(binding& where, error_code outcome, arrival client);
  diagnostics back_off(binding& where, error_code cause);
  void try_again();

  mutable std::mutex mutex_;
  asio::any_io_executor executor_;
  listener_maker make_rdma_;
  acceptor_options options_;
  owner owner_;
  std::vector<binding> bindings_;  // Fixed after construction.
  posting_timer timer_;
  std::shared_ptr<io_engine> engine_ = io_engine::of(executor_);
  blocked_thread* blocked_ = nullptr;  // These two are under the engine's lock.
  bool is_interrupted_ = false;
  bool is_wanted_ = false;
  bool is_closed_ = false;
};

}  // namespace rdmasio::detail
