#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <mutex>
#include <optional>
#include <rdmasio/server.hpp>

#include "service/engine_work.hpp"
#include "service/listener_set.hpp"
#include "service/session.hpp"
#include "service/wait_queue.hpp"

namespace rdmasio::detail {

/// All that a server needs to know of its socket type and its options.
struct server_plan {
  listener_maker make_listener;
  bool takes_tcp = false;
  acceptor_options listening{};
  std::size_t max_connections = 0;
  std::function<bool(arrival&)> admit{};

  /// A `socket_opener` that also gets the server, which outlives the socket.
  std::function<std::unique_ptr<served_socket>(const server_core&, const asio::any_io_executor&,
                                               arrival, const connection_label&)>
      open{};
  std::function<void(const diagnostics&)> on_failure{};
};

/// Admits clients, spreads them over the executors, and stops them. It is thread-safe, and calls
/// the application outside its lock. Sessions share it, because they may outlive the `server`.
class server_core : public std::enable_shared_from_this<server_core> {
 public:
  /// Listens on the first executor. Set `need_strands` if several threads may run an executor.
  server_core(const std::vector<asio::any_io_executor>& executors, bool need_strands,
              const address_list& addresses, server_plan plan);

  void start();
  void stop(std::chrono::milliseconds grace);
  void wait();
  void wait(operation& op);

  /// Counts and logs a failure, and calls `on_failure`.
  void report(const log_event& event, const diagnostics& failure,
              const connection_label& client = {}) const noexcept;

  [[nodiscard]] bool is_stopping() const noexcept { return is_stopping_; }
  [[nodiscard]] const listener_set& listeners() const noexcept { return *listeners_; }
  [[nodiscard]] server_counters counters() const;

 private:
  struct worker {
    asio::any_io_executor executor;
    socket_account account;
    std::size_t load = 0;
  };
  struct client_entry {
    worker* host;
    asio::any_io_executor executor;
    std::weak_ptr<session> taken_by{};
  };
  using client_list = std::list<client_entry>;

  void on_listener_failure(const log_event& event, const diagnostics& failure);
  void on_arrival(arrival client);
  bool decide_on(arrival& client, const connection_label& label);
  [[nodiscard]] bool is_full() const;
  [[nodiscard]] io_engine& engine() const noexcept { return workers_.front().account.engine(); }
  void count(std::uint64_t server_counters::* what);
  void on_end(client_list::iterator place, const session_end& how);
  void on_timer();

  // These need the lock.
  void start_session(arrival client, const connection_label& label);
  worker& least_loaded();
  void tell_all(void (session::*what)());
  void finish_if_empty();

  const server_plan plan_;
  const bool need_strands_;
  const asio::any_io_executor executor_;
  const std::shared_ptr<listener_set> listeners_;

  mutable std::mutex mutex_;
  std::vector<worker> workers_;
  std::size_t next_worker_ = 0;
  client_list clients_;
  mutable server_counters counters_;

  std::optional<engine_work> work_;  // Keeps `run()` alive even while no address has a device.
  posting_timer timer_;
  posting_timer::clock::time_point deadline_ = posting_timer::clock::time_point::max();
  std::atomic<bool> is_stopping_ = false;
  bool has_stopped_ = false;
  std::condition_variable stopped_;
  no_result nothing_;
  wait_queue<no_result> waits_;

  // Held from the admission decision until the client is in `clients_`. Lock it before `mutex_`.
  std::mutex admission_;
};

}  // namespace rdmasio::detail
