#pragma once

#include <cstddef>
#include <optional>
#include <rdmasio/cm_id.hpp>
#include <rdmasio/connection_request.hpp>
#include <rdmasio/endpoint.hpp>

namespace rdmasio {

namespace detail {
class socket_listener;
struct internals;
}  // namespace detail

struct acceptor_options {
  /// Beyond this many clients that are waiting or have just had their reply, new ones are rejected.
  std::size_t max_pending = cm_id::default_max_pending;

  /// Use `port_space::datagram` to answer lookups of datagram sockets instead of connects.
  port_space space = port_space::reliable;
};

/// Listens, and hands out requests. Each is then accepted on its own, so a slow client delays no
/// other. Distinct objects are thread-safe, a shared one is not.
///
/// A wildcard address serves every device, later ones too; `::` takes IPv4 clients as well, except
/// on Soft-iWARP. A loopback address stands for this machine's first RDMA address, and admits only
/// clients of this machine.
class acceptor {
 public:
  using executor_type = cm_id::executor_type;

  explicit acceptor(const executor_argument& executor) : id_(executor) {}

  /// Listens at once; see `listen`.
  acceptor(const executor_argument& executor, const endpoint& local,
           const acceptor_options& options = {})
      : id_(executor) {
    listen(local, options);
  }

  /// Synchronous. Fails with `address_in_use`, `no_device`, `no_device_for_address` or
  /// `already_open`, and can then be tried again. Port 0 picks a free port.
  void listen(const endpoint& local, const acceptor_options& options = {});
  void listen(const endpoint& local, const acceptor_options& options, error_code& ec);

  /// Completes with `(error_code, connection_request)` when a client asks: `bad_descriptor` unless
  /// it listens, or `device_removed`. Any cancellation loses nothing.
  template <token_for<connection_request> Token = default_token>
  auto async_next_request(Token&& token = {}) {
    return id_.async_next_request(std::forward<Token>(token));
  }

  /// Aborts the pending waits. The acceptor keeps listening.
  void cancel() { id_.cancel(); }

  /// Also rejects the clients that were not handed out yet.
  void close() { id_.close(); }

  [[nodiscard]] bool is_open() const { return id_.state() == cm_state::listening; }
  [[nodiscard]] endpoint local_endpoint() const { return id_.local_endpoint(); }
  [[nodiscard]] rdmasio::diagnostics diagnostics() const { return id_.diagnostics(); }
  [[nodiscard]] executor_type get_executor() const noexcept { return id_.get_executor(); }
  [[nodiscard]] rdma_cm_id* native_handle() const { return id_.native_handle(); }

 private:
  friend detail::internals;
  friend detail::socket_listener;

  acceptor(const executor_argument& executor, const detail::handshake_codec& codec)
      : id_(executor), codec_(&codec) {}

  /// The two halves of `listen`. A failure of either closes the id.
  void bind(const endpoint& local, port_space space);
  void listen_as_bound(std::size_t max_pending);

  [[nodiscard]] detail::cm_id_core& core() const { return id_.core(); }
  void note_refusal(const rdmasio::diagnostics& cause, bool is_counted);

  cm_id id_;
  const detail::handshake_codec* codec_ = nullptr;
  std::optional<bool> is_v6_only_;
};

}  // namespace rdmasio
