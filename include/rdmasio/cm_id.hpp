#pragma once

#include <infiniband/verbs.h>

#include <boost/asio/buffer.hpp>
#include <chrono>
#include <cstdint>
#include <optional>
#include <rdmasio/cm_event.hpp>
#include <rdmasio/connection_parameters.hpp>
#include <rdmasio/connection_request.hpp>
#include <rdmasio/detail/io_object.hpp>
#include <rdmasio/diagnostics.hpp>
#include <rdmasio/rejection.hpp>
#include <rdmasio/route.hpp>

namespace rdmasio {

namespace detail {
class cm_id_core;
class handshake_codec;
}  // namespace detail

class acceptor;

/// The options of `cm_id::set_option`.
namespace option {
struct type_of_service {  ///< Before the route is resolved, or before `listen`.
  std::uint8_t value;
};
struct ack_timeout {  ///< Before the route is resolved, or before accepting.
  std::uint8_t value;
};
struct reuse_address {  ///< Before `bind`. Shares a bound port, never a listening one.
  bool value;
};
struct family_only {  ///< Before `bind`. Keeps IPv4 clients off an IPv6 wildcard.
  bool value;
};
}  // namespace option

/// Enhanced connection establishment: a vendor's options, carried by the handshake.
struct ece_options {
  std::uint32_t vendor = 0;
  std::uint32_t options = 0;

  friend bool operator==(const ece_options&, const ece_options&) = default;
};

/// The arguments of `ibv_modify_qp` for one state.
struct queue_pair_attributes {
  ibv_qp_attr attributes{};
  int mask = 0;
};

/// The connection manager, one step at a time, for a queue pair that the caller creates with
/// `ibv_create_qp` and owns. Most programs want `connection` and `acceptor`, which are built on it.
///
/// One step may be pending at a time. A step that is refused outright changes nothing. One that
/// fails later, or gets terminal cancellation, closes the id, which can then start afresh; the
/// kernel has no other way to end a step. Waits for requests and events take every type of
/// cancellation and lose nothing. Distinct objects are thread-safe, a shared one is not.
class cm_id : public detail::io_object {
 public:
  explicit cm_id(const executor_argument& executor, port_space space = port_space::reliable);

  /// Takes over a request, on its own executor or on another; that may be of another context.
  explicit cm_id(connection_request&& request);
  cm_id(const executor_argument& executor, connection_request&& request);

  /// These open the id if need be, and throw `diagnosed_error`.
  void set_option(option::type_of_service value);
  void set_option(option::ack_timeout value);
  void set_option(option::reuse_address value);
  void set_option(option::family_only value);
  void bind(const endpoint& local);
  void bind(const endpoint& local, error_code& ec);

  /// Beyond `max_pending` clients that are waiting or have just had their reply, new ones are
  /// rejected.
  void listen(std::size_t max_pending = default_max_pending);
  void listen(std::size_t max_pending, error_code& ec);
  static constexpr std::size_t default_max_pending = 256;

  /// Completes with `(error_code, connection_request)`, as `acceptor::async_next_request` does.
  template <token_for<connection_request> Token = default_token>
  auto async_next_request(Token&& token = {}) {
    return detail::initiate<connection_request>(io_, std::forward<Token>(token),
                                                [this](auto& op) { start_next_request(op); });
  }

  /// The step that finds the device that reaches `remote`. Completes with `(error_code)`:
  /// `no_device`, `no_device_for_address`, `host_unreachable` or `network_unreachable`.
  template <token_for<> Token = default_token>
  auto async_resolve_address(const endpoint& remote, Token&& token = {}) {
    return detail::initiate<>(
        io_, std::forward<Token>(token),
        [this](auto& op, const endpoint& to) { start_resolve_address(op, to); }, remote);
  }

  /// The step that finds a path to the resolved address. Completes with `(error_code)`:
  /// `host_unreachable` if there is none.
  template <token_for<> Token = default_token>
  auto async_resolve_route(Token&& token = {}) {
    return detail::initiate<>(io_, std::forward<Token>(token),
                              [this](auto& op) { start_resolve_route(op); });
  }

  /// The same step, with a copy of `path` instead of the subnet administrator's answer. Completes
  /// with `(error_code)`: `not_supported` except on native InfiniBand.
  template <token_for<> Token = default_token>
  auto async_set_route(const ibv_sa_path_rec& path, Token&& token = {}) {
    return detail::initiate<>(
        io_, std::forward<Token>(token),
        [this](auto& op, const ibv_sa_path_rec& given) { start_set_route(op, given); }, path);
  }

  /// A step that completes with `(error_code)` when the server has answered, and fails as
  /// `connection::async_connect` does. If `state()` is then `responded`, as on InfiniBand and RoCE,
  /// take the queue pair through `async_make_ready` and call `establish`. The queue pair must be in
  /// its INIT state first. `private_data` is copied at launch.
  template <token_for<> Token = default_token>
  auto async_connect(std::uint32_t queue_pair_number, boost::asio::const_buffer private_data = {},
                     const connection_parameters& parameters = {}, Token&& token = {}) {
    return initiate_handshake(&cm_id::start_connect, queue_pair_number, private_data, parameters,
                              std::forward<Token>(token));
  }

  /// A step that completes with `(error_code)` when the client has confirmed, and fails as
  /// `connection::async_accept` does. The queue pair must be ready first. `private_data` is copied
  /// at launch. Soft-iWARP leaves what arrives during an accept unread until more follows, so a
  /// client should repeat its first message until it is answered.
  template <token_for<> Token = default_token>
  auto async_accept(std::uint32_t queue_pair_number, boost::asio::const_buffer private_data = {},
                    const connection_parameters& parameters = {}, Token&& token = {}) {
    return initiate_handshake(&cm_id::start_accept, queue_pair_number, private_data, parameters,
                              std::forward<Token>(token));
  }

  /// What `ibv_modify_qp` needs to reach INIT, RTR or RTS. On RoCE, the move to RTR can block.
  [[nodiscard]] queue_pair_attributes attributes_for(ibv_qp_state target) const;

  /// Moves `queue_pair` through INIT and RTR to RTS on a helper thread; does nothing once the id is
  /// established. Completes with `(error_code)`: the device's, `wrong_state`, `invalid_option` for
  /// a queue pair that is null or of another device, or `connection_aborted` if the peer has left.
  /// It cannot be cancelled, and the queue pair must outlive it, even past `close()`.
  template <token_for<> Token = default_token>
  auto async_make_ready(ibv_qp* queue_pair, const connection_parameters& parameters = {},
                        Token&& token = {}) {
    return detail::initiate<>(
        io_, std::forward<Token>(token),
        [this](auto& op, ibv_qp* pair, const connection_parameters& given) {
          start_make_ready(op, pair, given);
        },
        queue_pair, parameters);
  }

  /// Confirms to the server. Does nothing where the handshake needs no confirmation.
  void establish();

  /// Says that data has arrived. If the client's confirmation does not follow within 100 ms, the
  /// accept completes without it.
  void notify();

  /// Refuses the request that this id was made from, and closes the id.
  void reject(boost::asio::const_buffer private_data = {});

  /// A step that completes with `(error_code)` when the peer has answered, or the kernel has given
  /// up (`timed_out`). A peer's own disconnect is answered automatically. Neither touches the queue
  /// pair.
  template <token_for<> Token = default_token>
  auto async_disconnect(Token&& token = {}) {
    return detail::initiate<>(io_, std::forward<Token>(token),
                              [this](auto& op) { start_disconnect(op); });
  }

  /// Completes with `(error_code, cm_event)`: the next event that did not complete a step, such as
  /// the peer's disconnect or an address change. The newest 64 are kept. It is `wrong_state` once
  /// the id is closed and none is left. Any cancellation loses nothing.
  template <token_for<cm_event> Token = default_token>
  auto async_next_event(Token&& token = {}) {
    return detail::initiate<cm_event>(io_, std::forward<Token>(token),
                                      [this](auto& op) { start_next_event(op); });
  }

  /// Before connecting or accepting. Apply the peer's answer with `ibv_set_ece`.
  void set_local_ece(const ece_options& offer);
  [[nodiscard]] ece_options remote_ece() const;

  /// Moves to another executor, of any context, and loses no event. No operation may be pending,
  /// and a listener cannot move: the kernel would drop its requests.
  void migrate(const executor_argument& executor);

  /// Aborts the waits and, by closing the id, any step.
  void cancel();
  void close();

  [[nodiscard]] cm_state state() const;
  [[nodiscard]] endpoint local_endpoint() const;
  [[nodiscard]] endpoint remote_endpoint() const;

  /// These throw `wrong_state` until the id has a device, or for `route` a route.
  [[nodiscard]] rdmasio::device device() const;
  [[nodiscard]] address_info addresses() const;
  [[nodiscard]] route_info route() const;
  [[nodiscard]] private_data_limits max_private_data() const;

  /// The bytes of the peer's request or acceptance, valid until the next step.
  [[nodiscard]] boost::asio::const_buffer private_data() const;

  /// Why the last connect was refused, valid until the next step.
  [[nodiscard]] const rdmasio::rejection& rejection() const;

  /// The last failure.
  [[nodiscard]] rdmasio::diagnostics diagnostics() const;

  /// Null while closed. Its events and its `qp` field are the library's.
  [[nodiscard]] rdma_cm_id* native_handle() const;

 private:
  friend acceptor;

  using handshake_start = void (cm_id::*)(detail::operation&, std::uint32_t,
                                          boost::asio::const_buffer, const connection_parameters&);

  template <class Token>
  auto initiate_handshake(handshake_start start, std::uint32_t queue_pair_number,
                          boost::asio::const_buffer private_data,
                          const connection_parameters& parameters, Token&& token) {
    return detail::initiate<>(
        io_, std::forward<Token>(token),
        [this, start](auto& op, const auto&... args) { (this->*start)(op, args...); },
        queue_pair_number, private_data, parameters);
  }

  [[nodiscard]] detail::cm_id_core& core() const;
  void start_next_request(detail::operation_for<connection_request>& op);
  void start_resolve_address(detail::operation& op, const endpoint& remote);
  void start_resolve_route(detail::operation& op);
  void start_set_route(detail::operation& op, const ibv_sa_path_rec& path);
  void start_connect(detail::operation& op, std::uint32_t queue_pair_number,
                     boost::asio::const_buffer private_data,
                     const connection_parameters& parameters);
  void start_accept(detail::operation& op, std::uint32_t queue_pair_number,
                    boost::asio::const_buffer private_data,
                    const connection_parameters& parameters);
  void start_make_ready(detail::operation& op, ibv_qp* queue_pair,
                        const connection_parameters& parameters);
  void start_disconnect(detail::operation& op);
  void start_next_event(detail::operation_for<cm_event>& op);

  port_space space_ = port_space::reliable;
};

}  // namespace rdmasio
