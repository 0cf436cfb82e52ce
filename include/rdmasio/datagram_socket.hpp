#pragma once

#include <boost/asio/buffer.hpp>
#include <boost/container/small_vector.hpp>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <rdmasio/buffers.hpp>
#include <rdmasio/connection_request.hpp>
#include <rdmasio/counters.hpp>
#include <rdmasio/datagram_peer.hpp>
#include <rdmasio/detail/io_object.hpp>
#include <rdmasio/diagnostics.hpp>
#include <rdmasio/endpoint.hpp>
#include <span>

namespace rdmasio {

namespace detail {
class datagram_core;
}

struct datagram_options {
  /// Each slot takes a little over 4 KiB of locked memory. A datagram that finds every receive slot
  /// full is dropped by the device.
  std::uint32_t send_depth = 16;
  std::uint32_t receive_depth = 64;

  /// Bits of `ibv_qp_create_flags`. One that the device refuses is `not_supported`.
  std::uint32_t creation_flags = 0;

  /// Address handles that are kept; the least recently used goes first.
  std::size_t cached_addresses = 1024;

  /// The longest that a lookup or a join takes before it is `timed_out`.
  std::chrono::milliseconds lookup_timeout{30'000};
};

enum class membership : std::uint8_t { send_and_receive, send_only };

/// Unreliable datagrams, on InfiniBand and RoCE. Like a UDP socket it takes plain buffers, which it
/// copies, and it may lose a datagram silently.
///
/// It has no port. Peers find it through an `acceptor` in `port_space::datagram`, whose requests
/// it `accept`s. Every operation takes every type of cancellation, except a send that the device
/// holds, which completes by itself. Distinct objects are thread-safe, a shared one is not.
class datagram_socket : public detail::io_object {
 public:
  /// The first lookup or `accept` binds it, unless `bind` has.
  explicit datagram_socket(const executor_argument& executor, const datagram_options& options = {});
  datagram_socket(const executor_argument& executor, const endpoint& local,
                  const datagram_options& options = {});

  /// Synchronous. Puts the socket on the device of this address, whose port is ignored. Fails with
  /// `no_device_for_address`, `not_supported` without `capabilities().datagrams`,
  /// `locked_memory_limit` or `already_open`.
  void bind(const endpoint& local);
  void bind(const endpoint& local, error_code& ec);

  /// Asks the acceptor at `remote` for its socket. `private_data` is copied at launch. Completes
  /// with `(error_code, lookup_result)`, and fails as `connection::async_connect` does.
  template <token_for<lookup_result> Token = default_token>
  auto async_lookup(const endpoint& remote, boost::asio::const_buffer private_data = {},
                    Token&& token = {}) {
    return detail::initiate<lookup_result>(
        io_, std::forward<Token>(token),
        [this](auto& op, const endpoint& to, boost::asio::const_buffer data) {
          start_lookup(op, to, data);
        },
        remote, private_data);
  }

  /// Answers a lookup with this socket. It does not block. If it throws, the request is still open.
  void accept(connection_request&& request, boost::asio::const_buffer private_data = {});

  /// Completes with `(error_code, std::size_t)` when the device has sent the datagram, or with
  /// `message_size` if it is above `max_datagram_size()`, `wrong_state` unless the socket is bound,
  /// or `invalid_option` for a peer that is empty or of another device. Those to one peer leave in
  /// order, and those that are started back to back are posted together. The memory must stay valid
  /// until it completes.
  template <class ConstBuffers, token_for<std::size_t> Token = default_token>
    requires boost::asio::is_const_buffer_sequence<ConstBuffers>::value
  auto async_send_to(ConstBuffers buffers, const datagram_peer& peer, Token&& token = {}) {
    return initiate_send(std::move(buffers), peer, std::nullopt, std::forward<Token>(token));
  }

  /// For a peer that reads `data` from its work completion. `async_receive_from` does not report
  /// it.
  template <class ConstBuffers, token_for<std::size_t> Token = default_token>
    requires boost::asio::is_const_buffer_sequence<ConstBuffers>::value
  auto async_send_to(ConstBuffers buffers, const datagram_peer& peer, immediate data,
                     Token&& token = {}) {
    return initiate_send(std::move(buffers), peer, data, std::forward<Token>(token));
  }

  /// Completes with `(error_code, std::size_t)`, having set `sender`, to which one can reply. A
  /// datagram that does not fit is cut short, and the error is `message_size`. The memory and
  /// `sender` must stay valid until then. It is `wrong_state` unless the socket is bound.
  template <class MutableBuffers, token_for<std::size_t> Token = default_token>
    requires boost::asio::is_mutable_buffer_sequence<MutableBuffers>::value
  auto async_receive_from(MutableBuffers buffers, datagram_peer& sender, Token&& token = {}) {
    return detail::initiate<std::size_t>(
        io_, std::forward<Token>(token),
        [this, &sender](auto& op, const MutableBuffers& held) {
          const auto list = listed<boost::asio::mutable_buffer>(held);
          start_receive(op, {list.data(), list.size()}, sender);
        },
        std::move(buffers));
  }

  /// Joins a multicast group; its port is ignored. Completes with `(error_code, datagram_peer)`:
  /// the group, to send to. It fails with `wrong_state` unless the socket is bound,
  /// `malformed_address`, `address_in_use` if it has joined, `not_supported` for IPv6 on RoCE,
  /// `timed_out`, or the kernel's error. If the fabric drops the membership, it joins again.
  template <token_for<datagram_peer> Token = default_token>
  auto async_join(const endpoint& group, membership kind = membership::send_and_receive,
                  Token&& token = {}) {
    return detail::initiate<datagram_peer>(
        io_, std::forward<Token>(token),
        [this, kind](auto& op, const endpoint& which) { start_join(op, which, kind); }, group);
  }

  /// Throws `wrong_state` for a group that was not joined.
  void leave(const endpoint& group);

  /// Gives every pending operation terminal cancellation.
  void cancel();

  /// Leaves every group, aborts every operation, and resets the object to its initial state.
  void close();

  [[nodiscard]] bool is_open() const;

  /// These throw `wrong_state` while the socket is not bound.
  [[nodiscard]] std::size_t max_datagram_size() const;
  [[nodiscard]] rdmasio::device device() const;
  [[nodiscard]] endpoint local_endpoint() const;

  /// The last failure.
  [[nodiscard]] rdmasio::diagnostics diagnostics() const;
  [[nodiscard]] rdmasio::counters counters() const;

  /// Null while there is none. Query them, but leave posting and state changes to the library.
  [[nodiscard]] rdma_cm_id* native_handle() const;
  [[nodiscard]] ibv_qp* native_queue_pair() const;

 private:
  template <class Buffer, class Sequence>
  static boost::container::small_vector<Buffer, 8> listed(const Sequence& buffers) {
    return {boost::asio::buffer_sequence_begin(buffers), boost::asio::buffer_sequence_end(buffers)};
  }

  template <class ConstBuffers, class Token>
  auto initiate_send(ConstBuffers buffers, const datagram_peer& peer, std::optional<immediate> data,
                     Token&& token) {
    return detail::initiate<std::size_t>(
        io_, std::forward<Token>(token),
        [this, data](auto& op, const ConstBuffers& held, const datagram_peer& to) {
          const auto list = listed<boost::asio::const_buffer>(held);
          start_send(op, {list.data(), list.size()}, to, data);
        },
        std::move(buffers), peer);
  }

  [[nodiscard]] detail::datagram_core& core() const;
  void start_lookup(detail::operation_for<lookup_result>& op, const endpoint& remote,
                    boost::asio::const_buffer private_data);
  void start_send(detail::operation_for<std::size_t>& op,
                  std::span<const boost::asio::const_buffer> buffers, const datagram_peer& peer,
                  std::optional<immediate> data);
  void start_receive(detail::operation_for<std::size_t>& op,
                     std::span<const boost::asio::mutable_buffer> buffers, datagram_peer& sender);
  void start_join(detail::operation_for<datagram_peer>& op, const endpoint& group, membership kind);
};

}  // namespace rdmasio
