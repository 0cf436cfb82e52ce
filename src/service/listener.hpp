#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <rdmasio/basic_acceptor.hpp>
#include <string_view>
#include <variant>

#include "core/io_engine.hpp"
#include "core/log.hpp"
#include "service/tcp_socket.hpp"

namespace rdmasio::detail {

/// A client that is neither accepted nor rejected yet. Destroying an RDMA request does not count as
/// a rejection by the application.
using arrival = std::variant<connection_request, tcp_socket>;

/// The client's address, or the wildcard address if a TCP client has already disconnected.
endpoint peer_of(const arrival& client);
connection_label label_of(const arrival& client);

/// Rejects `client` on behalf of the application, unless it is rejected already. Without a
/// `reason`, a plain `connection` could not tell this from a rejection by the stack. A TCP client
/// is only reset.
void refuse(arrival& client, std::string_view reason);

/// A blocked thread's wait for one listener's next client. It may outlive the listener. It takes
/// the engine's lock.
class client_wait {
 public:
  virtual ~client_wait() = default;

  /// Ends the wait, and returns the client if one has come. Throws if the listener has failed.
  virtual std::optional<arrival> finish() = 0;
};

/// An acceptor of any type, which listens for as long as it exists.
class listener {
 public:
  using handler = std::function<void(error_code, arrival)>;

  virtual ~listener() = default;
  virtual void async_next(handler on_arrival) = 0;
  virtual void cancel() = 0;

  /// `thread` is released when a client may have come.
  virtual std::unique_ptr<client_wait> begin_wait(io_engine& engine, blocked_thread& thread) = 0;

  /// See `request_core`.
  virtual void stop_accepting_ahead() {}
  [[nodiscard]] virtual endpoint local_endpoint() const = 0;
};

using listener_maker = std::function<std::unique_ptr<listener>(
    const asio::any_io_executor&, const endpoint&, const acceptor_options&)>;

/// These take an acceptor that listens.
std::unique_ptr<listener> make_listener(asio::ip::tcp::acceptor listening);
std::unique_ptr<listener> make_listener(acceptor listening);

template <class Socket>
std::unique_ptr<listener> make_listener(basic_acceptor<Socket> listening);

/// For a server, which decides about each request.
template <class Acceptor>
std::unique_ptr<listener> make_rdma_listener(const asio::any_io_executor& executor,
                                             const endpoint& local,
                                             const acceptor_options& options) {
  Acceptor listening(executor);
  listening.listen(local, options);
  auto made = make_listener(std::move(listening));
  made->stop_accepting_ahead();
  return made;
}

}  // namespace rdmasio::detail
