#pragma once

#include <boost/asio/buffer.hpp>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <rdmasio/acceptor.hpp>
#include <rdmasio/buffers.hpp>
#include <rdmasio/connection_parameters.hpp>
#include <rdmasio/counters.hpp>
#include <rdmasio/detail/io_object.hpp>
#include <rdmasio/detail/transfer.hpp>
#include <rdmasio/memory_window.hpp>
#include <rdmasio/protection_domain.hpp>
#include <rdmasio/queue_options.hpp>
#include <rdmasio/received.hpp>
#include <rdmasio/shared_receive_queue.hpp>
#include <span>

namespace rdmasio {

namespace detail {
class connection_core;
}

struct connection_timeouts {
  /// The longest that one resolve, connect or accept takes before it is `timed_out`.
  std::chrono::milliseconds handshake{30'000};

  /// The longest that `async_disconnect` goes on without progress.
  std::chrono::milliseconds disconnect{10'000};
};

struct connection_options {
  queue_options queues{};

  /// With a shared receive queue (SRQ), messages arrive in its buffers, and no `post_receive` is
  /// needed. A buffer returns to the SRQ when the `received` and all its slices are destroyed.
  std::optional<shared_receive_queue> shared_receives{};

  connection_timeouts timeouts{};
  connection_parameters parameters{};

  /// Where to connect from. By default the routing table decides.
  std::optional<endpoint> local{};
};

/// A reliable connection: one queue pair, to any peer that uses the RDMA connection manager.
///
/// Any number of transfers may be pending, and they reach the peer in the order that they were
/// started. A call that is refused for its arguments changes nothing. Any other failure ends the
/// connection, and every later operation reports that first cause. Distinct objects are
/// thread-safe, a shared one is not.
///
/// Cancellation: a wait, or a transfer that the device has not seen, takes every type and loses
/// nothing. A handshake, a disconnect, or a transfer that the device holds takes only the terminal
/// type, which ends the connection before the handler runs.
class connection : public detail::io_object {
 public:
  using acceptor = rdmasio::acceptor;
  using options_type = connection_options;

  /// A client. Without a `domain` it uses the default one of the device that reaches the server.
  explicit connection(const executor_argument& executor, const connection_options& options = {},
                      const protection_domain& domain = {});

  /// The server's side of `request`, ready for `post_receive` and then `async_accept`. The executor
  /// may be of another context. If this throws, the request stays valid and can be rejected.
  explicit connection(connection_request&& request, const connection_options& options = {},
                      const protection_domain& domain = {});
  connection(const executor_argument& executor, connection_request&& request,
             const connection_options& options = {}, const protection_domain& domain = {});

  /// Finds the device and route to `server` and creates the queue pair, so that memory can be
  /// allocated and receives posted before connecting. Completes with `(error_code)`: `no_device`,
  /// `no_device_for_address`, `host_unreachable`, `network_unreachable` or an option's error. It
  /// takes terminal cancellation.
  template <token_for<> Token = default_token>
  auto async_resolve(const endpoint& server, Token&& token = {}) {
    return detail::initiate<>(
        io_, std::forward<Token>(token),
        [this](auto& op, const endpoint& to) { start_resolve(op, to); }, server);
  }

  /// Resolves if need be, and connects. `private_data` is copied at launch. Completes with
  /// `(error_code)` when the server has accepted: `rejected`, `connection_refused` if nobody
  /// listens, `timed_out`, `private_data_too_long`, or as `async_resolve`. After a failure it can
  /// be called again, and posted receives stay posted. It takes terminal cancellation.
  template <token_for<> Token = default_token>
  auto async_connect(const endpoint& server, boost::asio::const_buffer private_data,
                     Token&& token = {}) {
    return detail::initiate<>(
        io_, std::forward<Token>(token),
        [this](auto& op, const endpoint& to, boost::asio::const_buffer data) {
          start_connect(op, to, data);
        },
        server, private_data);
  }
  template <token_for<> Token = default_token>
  auto async_connect(const endpoint& server, Token&& token = {}) {
    return async_connect(server, boost::asio::const_buffer(), std::forward<Token>(token));
  }

  /// Accepts the request. `private_data` is copied at launch. Completes with `(error_code)` when
  /// the connection is up: `connection_aborted` if the client has left, `timed_out` or
  /// `private_data_too_long`. It takes terminal cancellation.
  template <token_for<> Token = default_token>
  auto async_accept(boost::asio::const_buffer private_data, Token&& token = {}) {
    return detail::initiate<>(
        io_, std::forward<Token>(token),
        [this](auto& op, boost::asio::const_buffer data) { start_accept(op, data); }, private_data);
  }
  template <token_for<> Token = default_token>
  auto async_accept(Token&& token = {}) {
    return async_accept(boost::asio::const_buffer(), std::forward<Token>(token));
  }

  /// Posts a receive buffer for one message. The memory is in use until `async_receive` returns it
  /// or the connection ends. Post before the peer can send: on iWARP a message without a buffer
  /// ends the connection. Throws `foreign_buffer`, `too_many_slices`, `invalid_option` for
  /// read-only memory, or `not_supported` for device memory that the provider would copy into. With
  /// `shared_receives`, or once the connection has ended, it does nothing.
  void post_receive(memory_slice slice);
  void post_receive(std::span<const memory_slice> scattered);

  /// Completes with `(error_code, received)`: the next filled slice, or, once all that arrived has
  /// been taken, why the connection ended. That is `eof` after a disconnect. Any cancellation loses
  /// nothing.
  template <token_for<received> Token = default_token>
  auto async_receive(Token&& token = {}) {
    return detail::initiate<received>(io_, std::forward<Token>(token),
                                      [this](auto& op) { this->start_receive(op); });
  }

  /// The next filled slice, if the library has it already. Under load, calling this between awaits
  /// saves one operation per message. It never reports an error: `async_receive` does.
  [[nodiscard]] std::optional<received> try_receive();

  /// Sends one message. Completes with `(error_code, std::size_t)` when `buffers` are the caller's
  /// again, which for a small message is before the device has it. Until then the memory must stay
  /// unchanged; slices keep their region alive. It refuses with `not_connected`, `foreign_buffer`,
  /// `unregistered_buffer`, `too_many_slices`, `exceeds_device_limit`, or `not_supported` for
  /// immediate data that the device lacks. After a disconnect the error is `broken_pipe`. The class
  /// says how it can be cancelled.
  template <source_buffers Buffers, token_for<std::size_t> Token = default_token>
  auto async_send(Buffers buffers, Token&& token = {}) {
    return initiate_transfer({}, std::move(buffers), std::forward<Token>(token));
  }
  template <source_buffers Buffers, token_for<std::size_t> Token = default_token>
  auto async_send(Buffers buffers, immediate data, Token&& token = {}) {
    return initiate_transfer({verb::send, true, data.value}, std::move(buffers),
                             std::forward<Token>(token));
  }

  /// Writes to the start of `target`. With `immediate` data it also fills one of the peer's
  /// receives. It completes with `(error_code, std::size_t)` as `async_send` does, and is
  /// `out_of_range` if `target` is too small. A bad key is `remote_access_denied`, here or for a
  /// later operation.
  template <source_buffers Buffers, token_for<std::size_t> Token = default_token>
  auto async_write(Buffers buffers, const remote_buffer& target, Token&& token = {}) {
    return initiate_transfer({verb::write, false, 0, target}, std::move(buffers),
                             std::forward<Token>(token));
  }
  template <source_buffers Buffers, token_for<std::size_t> Token = default_token>
  auto async_write(Buffers buffers, const remote_buffer& target, immediate data,
                   Token&& token = {}) {
    return initiate_transfer({verb::write, true, data.value, target}, std::move(buffers),
                             std::forward<Token>(token));
  }

  /// Reads from the start of `source` as much as both it and `buffers` hold. Completes with
  /// `(error_code, std::size_t)` when the bytes are there; until then `buffers` are the device's.
  /// Errors and cancellation are as for `async_send`, and a bad key is `remote_access_denied`. It
  /// is `not_supported` unless `capabilities().reads`, and `invalid_option` into read-only memory.
  template <registered_buffers Buffers, token_for<std::size_t> Token = default_token>
  auto async_read(Buffers buffers, const remote_buffer& source, Token&& token = {}) {
    return initiate_transfer({verb::read, false, 0, source}, std::move(buffers),
                             std::forward<Token>(token));
  }

  /// Change the first 8 bytes of `target`, and complete with `(error_code, std::uint64_t)`: the
  /// value that was there. They fail as `async_read` does, or with `misaligned`, `out_of_range`, or
  /// `not_supported` unless `capabilities().atomics`, and are cancelled like any transfer.
  template <token_for<std::uint64_t> Token = default_token>
  auto async_fetch_add(const remote_buffer& target, std::uint64_t amount, Token&& token = {}) {
    return initiate_atomic({detail::atomic_transfer::verb::fetch_add, target, amount},
                           std::forward<Token>(token));
  }
  template <token_for<std::uint64_t> Token = default_token>
  auto async_compare_swap(const remote_buffer& target, std::uint64_t expected,
                          std::uint64_t desired, Token&& token = {}) {
    return initiate_atomic({detail::atomic_transfer::verb::compare_swap, target, expected, desired},
                           std::forward<Token>(token));
  }

  /// Opens `range` to the peer until the result is dropped; `remote()` works once a later send has
  /// brought it. Throws `not_connected`, `foreign_buffer`, `not_supported`, `locked_memory_limit`,
  /// `invalid_option` for an empty range or no access, or `exceeds_device_limit` for a window above
  /// 2 GiB.
  [[nodiscard]] memory_window grant(const memory_slice& range, remote_access access);

  /// Start a transfer without waiting for it; `async_flush` collects the outcome. Registered
  /// buffers are the device's until then, and unregistered ones are copied at once. They throw
  /// for refused input, and before the connection is established.
  template <source_buffers Buffers>
  void post_send(const Buffers& buffers, std::optional<immediate> data = {}) {
    post({verb::send, data.has_value(), data.value_or(immediate()).value}, buffers);
  }
  template <source_buffers Buffers>
  void post_write(const Buffers& buffers, const remote_buffer& target,
                  std::optional<immediate> data = {}) {
    post({verb::write, data.has_value(), data.value_or(immediate()).value, target}, buffers);
  }
  template <registered_buffers Buffers>
  void post_read(const Buffers& buffers, const remote_buffer& source) {
    post({verb::read, false, 0, source}, buffers);
  }

  /// Completes with `(error_code)` when the device has finished every transfer started before. On
  /// InfiniBand and RoCE they have then arrived; Soft-iWARP has only handed them to TCP. It fails
  /// with `undelivered`, or the fault that ended the connection. Any cancellation ends only the
  /// wait.
  template <token_for<> Token = default_token>
  auto async_flush(Token&& token = {}) {
    return initiate_simple(&connection::start_flush, std::forward<Token>(token));
  }

  /// Finishes every transfer, then disconnects, unless that stalls for `timeouts.disconnect`.
  /// Completes with
  /// `(error_code)`: `undelivered` unless delivery is proven, `timed_out` if only the peer's answer
  /// is missing, or the fault that had ended the connection. Messages that arrived can still be
  /// received. Terminal cancellation ends the connection at once.
  template <token_for<> Token = default_token>
  auto async_disconnect(Token&& token = {}) {
    return initiate_simple(&connection::start_disconnect, std::forward<Token>(token));
  }

  /// Completes with `(error_code)` when the connection has ended: clear after a disconnect by
  /// either side, otherwise the fault. Any cancellation loses nothing.
  template <token_for<> Token = default_token>
  auto async_wait_disconnect(Token&& token = {}) {
    return initiate_simple(&connection::start_wait_disconnect, std::forward<Token>(token));
  }

  /// Gives every pending operation terminal cancellation.
  void cancel();

  /// Ends the connection at once, as destruction does, and resets the object to its initial state.
  /// The device then touches none of the caller's memory. Sends may be lost: `async_disconnect`
  /// first.
  void close();

  /// From the end of the handshake until the connection ends.
  [[nodiscard]] bool is_connected() const;

  /// These throw `wrong_state` before `async_resolve` or a connect has found the device.
  [[nodiscard]] protection_domain domain() const;
  [[nodiscard]] rdmasio::capabilities capabilities() const;
  [[nodiscard]] private_data_limits max_private_data() const;
  [[nodiscard]] address_info addresses() const;
  [[nodiscard]] route_info route() const;

  [[nodiscard]] endpoint local_endpoint() const;
  [[nodiscard]] endpoint remote_endpoint() const;

  /// The bytes of the peer's request or acceptance. InfiniBand and RoCE pad them with zeros. Valid,
  /// like `rejection`, until the next resolve, connect or `close`.
  [[nodiscard]] boost::asio::const_buffer private_data() const;
  [[nodiscard]] const rdmasio::rejection& rejection() const;

  /// What ended the connection; until then, the last failure.
  [[nodiscard]] rdmasio::diagnostics diagnostics() const;
  [[nodiscard]] rdmasio::counters counters() const;

  /// Null while there is none. Query them, but leave posting and state changes to the library.
  [[nodiscard]] rdma_cm_id* native_handle() const;
  [[nodiscard]] ibv_qp* native_queue_pair() const;

 private:
  friend detail::internals;

  using verb = detail::transfer::verb;
  using transfer_operation = detail::operation_for<std::size_t>;

  template <class Buffers, class Token>
  auto initiate_transfer(const detail::transfer& what, Buffers buffers, Token&& token) {
    return detail::initiate<std::size_t>(
        io_, std::forward<Token>(token),
        [this](transfer_operation& op, const detail::transfer& asked, const Buffers& held) {
          detail::visit_buffers(held, [&](auto view) { this->start_transfer(op, asked, view); });
        },
        what, std::move(buffers));
  }

  template <class Token>
  auto initiate_atomic(const detail::atomic_transfer& what, Token&& token) {
    return detail::initiate<std::uint64_t>(
        io_, std::forward<Token>(token),
        [this](auto& op, const detail::atomic_transfer& asked) { start_atomic(op, asked); }, what);
  }

  template <class Token>
  auto initiate_simple(void (connection::*start)(detail::operation&), Token&& token) {
    return detail::initiate<>(io_, std::forward<Token>(token),
                              [this, start](auto& op) { (this->*start)(op); });
  }

  template <class Buffers>
  void post(const detail::transfer& what, const Buffers& buffers) {
    detail::visit_buffers(buffers, [&](auto view) { this->post_transfer(what, view); });
  }

  [[nodiscard]] detail::connection_core& core() const;
  void start_resolve(detail::operation& op, const endpoint& server);
  void start_connect(detail::operation& op, const endpoint& server,
                     boost::asio::const_buffer private_data);
  void start_accept(detail::operation& op, boost::asio::const_buffer private_data);
  void start_receive(detail::operation_for<received>& op);
  void start_transfer(transfer_operation& op, const detail::transfer& what,
                      std::span<const memory_slice> slices);
  void start_transfer(transfer_operation& op, const detail::transfer& what,
                      boost::asio::const_buffer unregistered);
  void post_transfer(const detail::transfer& what, std::span<const memory_slice> slices);
  void post_transfer(const detail::transfer& what, boost::asio::const_buffer unregistered);
  void start_atomic(detail::operation_for<std::uint64_t>& op, const detail::atomic_transfer& what);
  void start_flush(detail::operation& op);
  void start_disconnect(detail::operation& op);
  void start_wait_disconnect(detail::operation& op);
};

}  // namespace rdmasio
