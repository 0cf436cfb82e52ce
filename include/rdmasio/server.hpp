#pragma once

#include <boost/asio/awaitable.hpp>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <rdmasio/address_list.hpp>
#include <rdmasio/context.hpp>
#include <rdmasio/detail/service_socket.hpp>
#include <type_traits>
#include <utility>
#include <vector>

namespace rdmasio {

/// The threads of a server that runs its own, each with an `io_context`.
struct server_threads {
  /// Up to 1024. Zero means one for each processor that the calling thread may use.
  std::size_t count = 0;

  /// Keeps each thread on one of those processors, taking them in order.
  bool pinned = false;

  context_options context{};
};

template <detail::service_socket Socket>
struct server_options {
  /// TCP has no request, so for an `any_stream` it is the client's address.
  using client_type =
      std::conditional_t<detail::takes_tcp<Socket>, const endpoint, connection_request>;

  typename Socket::options_type socket{};
  acceptor_options listening{};

  /// Clients beyond this are rejected with the reason "too many connections".
  std::size_t max_connections = std::numeric_limits<std::size_t>::max();

  /// Returns whether to take a client, before anything is allocated for it. It may `reject` a
  /// request with data of its own. Calls never overlap, and must not block.
  std::function<bool(client_type&)> admit{};

  /// Called for each failure of a client or a listening address, which is also logged. Calls come
  /// from any of the server's threads, and may overlap.
  std::function<void(const diagnostics&)> on_failure{};
};

struct server_counters {
  std::size_t open = 0;  ///< Admitted, and not yet closed.
  std::uint64_t admitted = 0;
  std::uint64_t refused = 0;  ///< By `admit`, or for `max_connections`.
  std::uint64_t failed = 0;   ///< By an exception, an undelivered reply, or a shortage.
  std::uint64_t cut_off = 0;  ///< At the deadline of a `stop`.
  connection_totals rdma{};
  connection_totals tcp{};
  failure_counts failures{};  ///< All that `on_failure` gets.
};

namespace detail {
class server_core;
class thread_group;
struct server_plan;
}  // namespace detail

/// What every `server` can do. All members but destruction are thread-safe.
class server_base {
 public:
  using executor_type = boost::asio::any_io_executor;

  server_base(const server_base&) = delete;
  server_base& operator=(const server_base&) = delete;

  /// Begins to stop, and returns. Listening ends, and each handler gets partial cancellation, which
  /// a coroutine ignores unless it has asked for it. After `grace`, the connections that are left
  /// are aborted and their handlers get terminal cancellation. A later call can only shorten the
  /// time.
  void stop(std::chrono::milliseconds grace);

  [[nodiscard]] bool is_stopping() const noexcept;

  /// Completes with `(error_code)` when the server has stopped and every handler has returned. Any
  /// cancellation ends only the wait.
  template <token_for<> Token = default_token>
  auto async_wait(Token&& token = {}) {
    return detail::initiate<>(io_, std::forward<Token>(token),
                              [this](auto& op) { start_wait(op); });
  }

  /// Blocks until then. Throws `wrong_state` on a thread that runs the server.
  void wait();

  /// The numeric addresses that it listens on now, with the ports that were picked for port 0.
  [[nodiscard]] address_list local_addresses() const;

  /// The failure of each address that it does not listen on.
  [[nodiscard]] std::vector<diagnostics> passed_over() const;

  /// The totals of all its threads. It takes time in proportion to their connections.
  [[nodiscard]] server_counters counters() const;

  /// The application's executor, or that of the first of its own threads, for which `counters_of`
  /// gives the totals of them all.
  [[nodiscard]] executor_type get_executor() const noexcept { return io_.executor; }

 protected:
  explicit server_base(const server_threads& threads);
  explicit server_base(const executor_type& executor);

  /// Stops with no grace. With threads of its own it waits for them, so it must not run on one.
  ~server_base();

  /// Listens, and starts its threads.
  void serve(const address_list& addresses, detail::server_plan&& plan);

  std::unique_ptr<detail::thread_group> threads_;
  detail::bound_executor io_;
  std::shared_ptr<detail::server_core> core_;

 private:
  void start_wait(detail::operation& op);
};

/// Listens, and runs a coroutine for each client, on a `stream`, `channel`, `connection` or
/// `any_stream`. It keeps trying the addresses on which it cannot listen.
template <detail::service_socket Socket>
class server : public server_base {
 public:
  using options_type = server_options<Socket>;

  /// Called for each client, from several threads at once. The socket is ready for use, except that
  /// for a `connection` the handler calls `post_receive` and then `async_accept`. When the handler
  /// returns, or throws because the client has closed or the server is stopping, the socket is
  /// closed gracefully, and a reply that does not arrive is reported. Any other exception aborts
  /// that one connection, and is reported.
  using handler_type = std::function<boost::asio::awaitable<void>(Socket&)>;

  /// Serves on threads of its own; each client goes to the one that has the fewest. It looks names
  /// up and listens before it returns. Throws `invalid_option`, `malformed_address`, or why it
  /// cannot listen on an entry; for an `any_stream`, only if it can on none.
  server(const server_threads& threads, const address_list& addresses, handler_type handler,
         const options_type& options = {});

  /// The same on the application's context, which any number of threads may run: each client gets a
  /// strand. It keeps `run()` alive until it has stopped.
  server(const executor_argument& executor, const address_list& addresses, handler_type handler,
         const options_type& options = {});

 private:
  void start(const address_list& addresses, handler_type handler, const options_type& options);
};

extern template class server<stream>;
extern template class server<channel>;
extern template class server<connection>;
extern template class server<any_stream>;

}  // namespace rdmasio
