#pragma once

#include <boost/asio/buffer.hpp>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <rdmasio/basic_acceptor.hpp>
#include <rdmasio/buffers.hpp>
#include <rdmasio/connected_socket.hpp>
#include <rdmasio/connection_parameters.hpp>
#include <rdmasio/detail/buffer_views.hpp>
#include <rdmasio/detail/transfer.hpp>
#include <rdmasio/memory_window.hpp>
#include <rdmasio/message.hpp>
#include <rdmasio/piece.hpp>
#include <rdmasio/protection_domain.hpp>
#include <rdmasio/shared_receive_queue.hpp>
#include <span>

namespace rdmasio {

struct channel_options {
  /// The largest message that this side receives, below 4 GiB.
  std::size_t max_message_size = std::size_t{1} << 30U;

  /// The size of the buffers that a channel starts with, 1 MiB at most. A message up to this size
  /// arrives in one. The lower of the two sides' limits holds for both. A channel locks about 24
  /// times as much.
  std::size_t eager_limit = 8192;

  /// Receive through a shared receive queue (SRQ). By default the channel has its own buffers.
  std::optional<shared_receive_queue> shared_receives{};

  socket_timeouts timeouts{};

  /// The protocol overrides `not_ready_retries`.
  connection_parameters parameters{};

  /// Where to connect from. By default the routing table decides.
  std::optional<endpoint> local{};

  /// What the buffers of each direction may grow to while they limit the speed, or while the
  /// application receives nothing. It is rounded down to a power of two, and is 256 MiB at most.
  /// Zero keeps them from growing.
  std::size_t max_buffer_size = std::size_t{8} << 20U;
};

/// Whole messages, by default up to 1 GiB, in order, with one-sided reads and writes beside them.
/// Its peer is another `channel`. Any number of operations may be pending.
///
/// As with TCP, a send completes without a receive for as long as the peer has room: up to its
/// `max_buffer_size`.
///
/// Cancelling an operation leaves the channel usable, and loses no message. If a device is using
/// the operation's registered memory, its handler waits until that has stopped, and may then report
/// success. After terminal cancellation, a second without progress towards that ends the
/// connection.
class channel : public connected_socket {
 public:
  using acceptor = basic_acceptor<channel>;
  using options_type = channel_options;

  /// Throws `invalid_option`.
  explicit channel(const executor_argument& executor, const channel_options& options = {});

  /// The server's side of `request`, ready for `async_accept`. The executor may be of another
  /// context. If this throws, as for `locked_memory_limit`, the request stays valid.
  explicit channel(connection_request&& request, const channel_options& options = {});
  channel(const executor_argument& executor, connection_request&& request,
          const channel_options& options = {});

  channel(channel&&) noexcept = default;
  channel& operator=(channel&&) noexcept = default;
  ~channel() override = default;

  using connected_socket::async_accept;
  using connected_socket::async_connect;

  /// With `private_data`, which is copied at launch and arrives at its exact length. Every
  /// transport carries 40 bytes in a connect and 180 in an accept; excess is
  /// `private_data_too_long`. All else is as in `connected_socket`.
  template <token_for<> Token = default_token>
  auto async_connect(const endpoint& server, boost::asio::const_buffer private_data,
                     Token&& token = {}) {
    return initiate_connect(server, private_data, std::forward<Token>(token));
  }
  template <token_for<> Token = default_token>
  auto async_accept(boost::asio::const_buffer private_data, Token&& token = {}) {
    return initiate_accept(private_data, std::forward<Token>(token));
  }

  /// Sends one message: any Asio buffer sequence, or registered slices, from which a large one goes
  /// without a copy. Completes with `(error_code, std::size_t)` when `buffers` are the caller's
  /// again: `message_too_long` above `peer_max_message_size()`, `foreign_buffer`, or
  /// `not_supported` for a dma-buf, which all send nothing, or `broken_pipe` once the peer has
  /// closed. Until then the memory must stay valid and unchanged. The class says how it can be
  /// cancelled.
  template <source_buffers Buffers, token_for<std::size_t> Token = default_token>
  auto async_send(Buffers buffers, Token&& token = {}) {
    return detail::initiate<std::size_t>(
        io_, std::forward<Token>(token),
        [this](sized_operation& op, const Buffers& held) {
          const auto send = [&](auto view) { this->start_send(op, view); };
          if constexpr (registered_buffers<Buffers>) {
            detail::visit_buffers(held, send);
          } else {
            detail::visit_sequence<boost::asio::const_buffer>(
                held, std::numeric_limits<std::size_t>::max(), send);
          }
        },
        std::move(buffers));
  }

  /// Completes with `(error_code, message)` when all of the next message is here. After the last it
  /// is `eof` if the peer closed, `connection_reset` if it died or aborted, and `timed_out` if it
  /// went silent. Any cancellation loses nothing.
  template <token_for<message> Token = default_token>
  auto async_receive(Token&& token = {}) {
    return detail::initiate<message>(io_, std::forward<Token>(token),
                                     [this](auto& op) { this->start_receive(op); });
  }

  /// Receives into `destination`: an Asio buffer, or a registered slice, which a large message
  /// reaches without a copy. Completes with `(error_code, std::size_t)`, the message's size. If it
  /// does not fit, the error is `message_too_long` and the message stays for the next receive.
  /// It refuses with `foreign_buffer`, `not_supported` for a dma-buf, or `invalid_option` for
  /// constant memory, and otherwise fails as the receive above does. The memory must stay valid
  /// until it completes. The class says how it can be cancelled.
  template <token_for<std::size_t> Token = default_token>
  auto async_receive(boost::asio::mutable_buffer destination, Token&& token = {}) {
    return initiate_receive(destination, memory_slice(), std::forward<Token>(token));
  }
  template <token_for<std::size_t> Token = default_token>
  auto async_receive(const memory_slice& destination, Token&& token = {}) {
    return initiate_receive(destination.buffer(), destination, std::forward<Token>(token));
  }

  /// The next message, if all of it is here already. It never reports an error.
  [[nodiscard]] std::optional<message> try_receive();

  /// Opens `range` to the peer until the result is dropped. Send it `remote()` in a message. Throws
  /// if there is no peer, and for `foreign_buffer`, `not_supported`, `locked_memory_limit`,
  /// `invalid_option` for an empty range or no access, or `exceeds_device_limit` for a window above
  /// 2 GiB.
  [[nodiscard]] memory_window grant(const memory_slice& range, remote_access access);

  /// Takes a grant back without harm to the connection. The peer stops the transfers that use it,
  /// which end with `remote_access_denied`, and refuses later ones. Completes with `(error_code)`
  /// when the range is closed and its memory can be reused, also if the connection has ended. It
  /// refuses an empty window with `wrong_state`, and another connection's with `invalid_option`.
  /// That, and any but total cancellation, closes the range at once, as `memory_window::revoke`
  /// does.
  template <token_for<> Token = default_token>
  auto async_revoke(memory_window window, Token&& token = {}) {
    return detail::initiate<>(
        io_, std::forward<Token>(token),
        [this](detail::operation& op, memory_window held) { start_revoke(op, std::move(held)); },
        std::move(window));
  }

  /// As `connection::async_read` and `connection::async_write`, on a range that the peer has
  /// granted, with any size and number of slices. They complete with `(error_code, std::size_t)`. A
  /// message that is sent after one was started arrives after it. A bad key or range is
  /// `remote_access_denied`, and ends the connection. Total cancellation stops one that has not
  /// begun; the other types stop it where it is.
  template <registered_buffers Buffers, token_for<std::size_t> Token = default_token>
  auto async_read(Buffers buffers, const remote_buffer& source, Token&& token = {}) {
    return initiate_transfer({verb::read, false, 0, source}, std::move(buffers),
                             std::forward<Token>(token));
  }
  template <source_buffers Buffers, token_for<std::size_t> Token = default_token>
  auto async_write(Buffers buffers, const remote_buffer& target, Token&& token = {}) {
    return initiate_transfer({verb::write, false, 0, target}, std::move(buffers),
                             std::forward<Token>(token));
  }

  /// Write or read every one of `pieces`, which are copied at launch, and may be in GPU memory. If
  /// one is refused, none is transferred, and `diagnostics()` says which. Completes with
  /// `(error_code, std::size_t)`: the number of pieces, from the first, that are done. Later ones
  /// may be done in part. Cancelling is as for `async_write`.
  ///
  /// Batches go in order, and messages and other transfers pass them. The `notice` is a message
  /// that the peer receives once every piece is in place, and only then. It and the pieces' memory
  /// must stay valid until the operation completes.
  template <token_for<std::size_t> Token = default_token>
  auto async_write_batch(std::span<const piece> pieces, Token&& token = {}) {
    return initiate_batch(verb::write, pieces, std::nullopt, std::forward<Token>(token));
  }
  template <token_for<std::size_t> Token = default_token>
  auto async_write_batch(std::span<const piece> pieces, boost::asio::const_buffer notice,
                         Token&& token = {}) {
    return initiate_batch(verb::write, pieces, notice, std::forward<Token>(token));
  }
  template <token_for<std::size_t> Token = default_token>
  auto async_read_batch(std::span<const piece> pieces, Token&& token = {}) {
    return initiate_batch(verb::read, pieces, std::nullopt, std::forward<Token>(token));
  }
  template <token_for<std::size_t> Token = default_token>
  auto async_read_batch(std::span<const piece> pieces, boost::asio::const_buffer notice,
                        Token&& token = {}) {
    return initiate_batch(verb::read, pieces, notice, std::forward<Token>(token));
  }

  /// Completes with `(error_code)` when the writes and batches that were started before it, and the
  /// sends that have completed, are placed in the peer's memory. On iWARP a write's own completion
  /// does not mean that. It fails as a send does. Any cancellation ends only the wait.
  template <token_for<> Token = default_token>
  auto async_flush(Token&& token = {}) {
    return detail::initiate<>(io_, std::forward<Token>(token),
                              [this](detail::operation& op) { start_flush(op); });
  }

  /// The device's default domain, and what it can do. These and the limits that the two sides have
  /// agreed throw until there is a peer.
  [[nodiscard]] protection_domain domain() const;
  [[nodiscard]] rdmasio::capabilities capabilities() const;
  [[nodiscard]] std::size_t eager_limit() const;

  /// The largest message that the peer receives.
  [[nodiscard]] std::size_t peer_max_message_size() const;

  /// The bytes of the peer's request or acceptance, valid until the next connect or `close`.
  [[nodiscard]] boost::asio::const_buffer private_data() const;

 private:
  friend acceptor;
  using verb = detail::transfer::verb;
  using sized_operation = detail::operation_for<std::size_t>;

  template <class Token>
  auto initiate_receive(boost::asio::mutable_buffer bytes, memory_slice slice, Token&& token) {
    return detail::initiate<std::size_t>(
        io_, std::forward<Token>(token),
        [this](sized_operation& op, boost::asio::mutable_buffer into, const memory_slice& held) {
          start_receive(op, into, held);
        },
        bytes, std::move(slice));
  }

  template <class Buffers, class Token>
  auto initiate_transfer(const detail::transfer& what, Buffers buffers, Token&& token) {
    return detail::initiate<std::size_t>(
        io_, std::forward<Token>(token),
        [this](sized_operation& op, const detail::transfer& asked, const Buffers& held) {
          detail::visit_buffers(held, [&](auto view) { this->start_transfer(op, asked, view); });
        },
        what, std::move(buffers));
  }

  template <class Token>
  auto initiate_batch(verb what, std::span<const piece> pieces,
                      std::optional<boost::asio::const_buffer> notice, Token&& token) {
    return detail::initiate<std::size_t>(
        io_, std::forward<Token>(token),
        [this, what](sized_operation& op, std::span<const piece> all,
                     std::optional<boost::asio::const_buffer> last) {
          start_batch(op, what, all, last);
        },
        pieces, notice);
  }

  static const detail::handshake_codec& codec() noexcept;
  [[nodiscard]] detail::socket_core* make_core(detail::io_engine& engine) const override;
  void start_send(sized_operation& op, std::span<const boost::asio::const_buffer> buffers);
  void start_send(sized_operation& op, std::span<const memory_slice> slices);
  void start_receive(detail::operation_for<message>& op);
  void start_receive(sized_operation& op, boost::asio::mutable_buffer bytes,
                     const memory_slice& slice);
  void start_transfer(sized_operation& op, const detail::transfer& what,
                      std::span<const memory_slice> slices);
  void start_transfer(sized_operation& op, const detail::transfer& what,
                      boost::asio::const_buffer unregistered);
  void start_batch(sized_operation& op, verb what, std::span<const piece> pieces,
                   std::optional<boost::asio::const_buffer> notice);
  void start_flush(detail::operation& op);
  void start_revoke(detail::operation& op, memory_window window);

  channel_options options_;
};

}  // namespace rdmasio
