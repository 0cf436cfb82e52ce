#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
#include <rdmasio/rpc/counters.hpp>
#include <rdmasio/rpc/service.hpp>
#include <rdmasio/server.hpp>

namespace rdmasio::detail::calls {
struct server_state;
}

namespace rdmasio::rpc {

struct server_options {
  /// Below 4 GiB, and at most `max_bytes`.
  std::size_t max_request_size = std::size_t{64} << 20U;

  /// Up to 65,535. A client's further calls wait at the client.
  std::size_t max_calls_per_client = 256;

  /// The requests of one client that are in the server's memory. Further large ones wait at the
  /// client. One at a time is let in whatever its size.
  std::size_t max_bytes_per_client = std::size_t{64} << 20U;

  /// The same for all clients together. A call beyond them is `overloaded`. The last eighth of
  /// each is kept for clients that have no other call in progress.
  std::size_t max_calls = 65'536;
  std::size_t max_bytes = std::size_t{1} << 30U;

  /// These three are as for a `server<any_stream>`. A handler's exception is a failure too.
  std::size_t max_connections = std::numeric_limits<std::size_t>::max();
  std::function<bool(const endpoint& client)> admit{};
  std::function<void(const diagnostics&)> on_failure{};

  /// Its `timeouts` apply to TCP too. The protocol overrides `max_message_size`.
  channel_options rdma{};
  acceptor_options listening{};
};

/// Answers calls on every address of a list that this machine can serve, over RDMA and TCP.
///
/// After `stop` its clients go elsewhere, and the calls that they have sent are still answered.
class server : public server_base {
 public:
  /// Serves on threads of its own; each client's calls run on one of them. It throws as a
  /// `server<any_stream>` does.
  server(const server_threads& threads, const address_list& addresses, const service& methods,
         const server_options& options = {});

  /// The same on the application's context, which any number of threads may run: each call gets a
  /// strand. If `executor` is a strand, no two handlers run at once.
  server(const executor_argument& executor, const address_list& addresses, const service& methods,
         const server_options& options = {});

  /// Those of every `server`, and those of each method. It is thread-safe.
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): it returns more of the same
  [[nodiscard]] server_counters counters() const;

 private:
  void start(const address_list& addresses, const service& methods, const server_options& options);

  std::shared_ptr<detail::calls::server_state> state_;
};

}  // namespace rdmasio::rpc
